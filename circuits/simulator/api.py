"""The simulator's interface: torch tensors in and out, with adjoint gradients."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import scipy.sparse
import torch
from qiskit import QuantumCircuit
from qiskit.quantum_info import SparsePauliOp

from qrmm.circuits.arguments import (
    as_values,
    check_observables,
    check_qubits,
    pauli_sums,
    require_finite,
)
from qrmm.circuits.simulator import kernels
from qrmm.circuits.simulator.angles import Inputs
from qrmm.circuits.simulator.gates import Load, simulated_gates
from qrmm.circuits.simulator.program import (
    Program,
    outcomes_program,
    paulis_program,
    states_program,
)
from qrmm.circuits.simulator.walk import MAX_QUBITS
from qrmm.core.errors import InputError

MAX_RESULT_BYTES = 2**33
_CACHED_PROGRAMS = 16


class Simulator:
    """Runs one parameterised circuit on many events at once, in single precision.

    `values` is always (batch, parameters), with columns in `circuit.parameters` order. Results
    follow Qiskit's qubit order and are differentiable in `values`. The circuit may start
    with qiskit-machine-learning's `raw_feature_vector`, whose amplitudes are then loaded directly.

    >>> from qiskit.circuit import Parameter
    >>> circuit = QuantumCircuit(1)
    >>> _ = circuit.ry(Parameter("x"), 0)
    >>> Simulator(circuit).expectation(torch.tensor([[0.0], [1.0]]), [SparsePauliOp("Z")])
    tensor([[1.0000],
            [0.5403]])
    """

    def __init__(self, circuit: QuantumCircuit) -> None:
        if not isinstance(circuit, QuantumCircuit):
            raise InputError(f"Expected a qiskit.QuantumCircuit, got {type(circuit).__name__}.")
        if not 1 <= circuit.num_qubits <= MAX_QUBITS:
            raise InputError(
                f"The simulator takes 1 to {MAX_QUBITS} qubits, but the circuit has "
                f"{circuit.num_qubits}."
            )
        self.n_qubits = circuit.num_qubits
        self._inputs = Inputs(circuit.parameters)
        self._gates = simulated_gates(circuit, self._inputs)
        self._programs: dict[Hashable, tuple[Program, Any]] = {}

    def states(self, values: torch.Tensor) -> torch.Tensor:
        """Complex amplitudes: (batch, 2 ** qubits)."""
        values = as_values(values, self._inputs.n_parameters)
        _check_size(len(values), 8 << self.n_qubits)
        parts = self._run(values, None, lambda: (states_program(self._gates, self.n_qubits), None))
        return torch.view_as_complex(parts.view(len(values), 1 << self.n_qubits, 2))

    def probabilities(
        self, values: torch.Tensor, qubits: Sequence[int] | None = None
    ) -> torch.Tensor:
        """Outcome probabilities of `qubits` (default: all). The first is the lowest bit."""
        values = as_values(values, self._inputs.n_parameters)
        listed = check_qubits(range(self.n_qubits) if qubits is None else qubits, self.n_qubits)
        _check_size(len(values), values.element_size() << len(listed))
        sums = self._run(
            values, tuple(listed), lambda: (outcomes_program(self._gates, listed), None)
        )
        if sums.shape[1] > 1 << len(listed):
            sums = sums.unflatten(1, (-1, 1 << len(listed))).sum(1)
        return sums.to(values.dtype)

    def expectation(
        self, values: torch.Tensor, observables: Sequence[SparsePauliOp] | SparsePauliOp
    ) -> torch.Tensor:
        """Expectation values of Hermitian Pauli sums: (batch, observables)."""
        listed = check_observables(observables, self.n_qubits)
        key = tuple(
            (o.paulis.x.tobytes(), o.paulis.z.tobytes(), o.coeffs.tobytes()) for o in listed
        )
        values = as_values(values, self._inputs.n_parameters)
        return self._run(values, key, lambda: self._compile_sums(listed)).to(values.dtype)

    def _run(
        self, values: torch.Tensor, key: Hashable, build: Callable[[], tuple[Program, Any]]
    ) -> torch.Tensor:
        compiled = self._programs.get(key)
        if compiled is None:
            if len(self._programs) >= _CACHED_PROGRAMS:
                self._programs.clear()
            compiled = self._programs[key] = build()
        columns = self._inputs.extend(values)
        if columns.requires_grad and torch.is_grad_enabled():
            results = _Differentiable.apply(columns, compiled)
        else:
            results = _forward(columns, *compiled, kernels.NOT_KEPT)[0]
        if isinstance(self._gates[0], Load) and not np.isfinite(results.numpy(force=True)).all():
            raise InputError("A row's amplitudes are all zero, or too large to be normalised.")
        return results

    def _compile_sums(self, observables: Sequence[SparsePauliOp]) -> tuple[Program, Any]:
        """The program, and the matrix that takes its Pauli strings to the observables."""
        sums = pauli_sums(observables)
        paulis = dict.fromkeys(pauli for terms in sums for pauli in terms)
        program, order = paulis_program(self._gates, list(paulis))
        position = {pauli: column for column, pauli in enumerate(order)}
        matrix = scipy.sparse.dok_array((len(sums), len(order)), dtype=np.float32)
        for row, terms in enumerate(sums):
            for pauli, coefficient in terms.items():
                # The kernel returns a part of ⟨X^x Z^z⟩, and each Y is iXZ.
                sign = (1, -1, -1, 1)[(pauli.x_mask & pauli.z_mask).bit_count() % 4]
                matrix[row, position[pauli]] = sign * coefficient
        return program, matrix.toarray() if len(sums) * len(order) <= 256 else matrix.tocsr()


def _forward(
    columns: torch.Tensor, program: Program, sums: Any, kept: np.ndarray
) -> tuple[torch.Tensor, np.ndarray]:
    """The results, and a copy of the columns as the kernels take them."""
    given = columns.numpy(force=True)
    require_finite(given)
    values = given.astype(np.float64, order="C")
    results = np.empty((len(values), program.n_results), np.float32)
    kernels.execute(program, kernels.Job(values, results, kept, kernels.NO_GRADIENT))
    if sums is not None:
        results = np.ascontiguousarray(results @ sums.T)
    return _tensor(results, columns), values


def _tensor(array: np.ndarray, like: torch.Tensor) -> torch.Tensor:
    tensor = torch.from_numpy(array)
    return tensor if like.is_cpu else tensor.to(like.device)


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, columns: torch.Tensor, compiled: tuple[Program, Any]) -> torch.Tensor:
        kept = kernels.room_for_states(compiled[0], len(columns))
        results, values = _forward(columns, *compiled, kept)
        context.run = *compiled, kept, values
        return results

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, upstream: torch.Tensor) -> tuple[torch.Tensor, None]:
        program, sums, kept, values = context.run
        seeds = upstream.numpy(force=True)
        seeds = np.ascontiguousarray(seeds if sums is None else seeds @ sums)
        gradient = np.zeros(values.shape, np.float32)  # torch converts it to the columns' type
        if gradient.size:
            kernels.execute(program, kernels.Job(values, seeds, kept, gradient))
        return _tensor(gradient, upstream), None


def _check_size(batch: int, row_bytes: int) -> None:
    if batch * row_bytes > MAX_RESULT_BYTES:
        raise InputError(
            f"The result would take {batch * row_bytes / 2**30:.0f} GiB, over the limit of "
            f"{MAX_RESULT_BYTES >> 30}. Pass {MAX_RESULT_BYTES // row_bytes} rows at a time."
        )
