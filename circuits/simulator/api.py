"""The simulator's interface: torch tensors in and out, with adjoint gradients."""

from collections.abc import Sequence
from functools import cached_property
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
from qrmm.circuits.simulator.gates import decompose, light_cone
from qrmm.circuits.simulator.program import Pauli, Program, compile_program
from qrmm.circuits.simulator.walk import MAX_QUBITS
from qrmm.core.errors import InputError

MAX_RESULT_BYTES = 2**33
_CHUNK_BYTES = 2**24
_FEW_QUBITS = 6  # up to here, probabilities come from Z strings, and no state leaves the kernel
_CACHED_READOUTS = 16


class Simulator:
    """Runs one parameterised circuit on many events at once, in single precision.

    `values` is always (batch, parameters), with columns in `circuit.parameters` order. Results
    follow Qiskit's qubit order and are differentiable in `values`.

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
        self._primitives = list(decompose(circuit, self._inputs))
        self._readouts: dict[tuple, tuple[Program, Any]] = {}

    def states(self, values: torch.Tensor) -> torch.Tensor:
        """Complex amplitudes: (batch, 2 ** qubits)."""
        values = as_values(values, self._inputs.n_parameters)
        _check_size(len(values), 8 << self.n_qubits)
        return _Run.apply(self._inputs.extend(values), self._state_program, None)

    def probabilities(
        self, values: torch.Tensor, qubits: Sequence[int] | None = None
    ) -> torch.Tensor:
        """Outcome probabilities of `qubits` (default: all). The first is the lowest bit."""
        values = as_values(values, self._inputs.n_parameters)
        qubits = check_qubits(range(self.n_qubits) if qubits is None else qubits, self.n_qubits)
        _check_size(len(values), values.element_size() << len(qubits))
        if len(qubits) <= _FEW_QUBITS:
            return self._measure(values, tuple(qubits), _outcome_terms, qubits).clamp(min=0)

        axes = [self.n_qubits - qubit for qubit in reversed(qubits)]
        others = [axis for axis in range(1, self.n_qubits + 1) if axis not in axes]
        parts = []
        for chunk in values.split(max(kernels.LANES * 2, _CHUNK_BYTES >> 3 + self.n_qubits)):
            states = self.states(chunk)
            full = (states.real.square() + states.imag.square()).view(-1, *[2] * self.n_qubits)
            shape = len(chunk), 1 << len(qubits), 1 << len(others)
            parts.append(full.permute(0, *axes, *others).reshape(shape).sum(2))
        return torch.cat(parts).to(values.dtype)

    def expectation(
        self, values: torch.Tensor, observables: Sequence[SparsePauliOp] | SparsePauliOp
    ) -> torch.Tensor:
        """Expectation values of Hermitian Pauli sums: (batch, observables)."""
        listed = check_observables(observables, self.n_qubits)
        key = tuple(
            (o.paulis.x.tobytes(), o.paulis.z.tobytes(), o.coeffs.tobytes()) for o in listed
        )
        return self._measure(as_values(values, self._inputs.n_parameters), key, pauli_sums, listed)

    @cached_property
    def _state_program(self) -> Program:
        return compile_program(self._primitives, self.n_qubits)[0]

    def _measure(self, values: torch.Tensor, key: tuple, terms: Any, argument: Any) -> torch.Tensor:
        readout = self._readouts.get(key)
        if readout is None:
            if len(self._readouts) >= _CACHED_READOUTS:
                self._readouts.clear()
            readout = self._readouts[key] = self._compile_readout(terms(argument))
        return _Run.apply(self._inputs.extend(values), *readout).to(values.dtype)

    def _compile_readout(self, sums: list[dict[Pauli, float]]) -> tuple[Program, Any]:
        """The program, and the matrix that takes its Pauli strings to the sums."""
        paulis = dict.fromkeys(pauli for terms in sums for pauli in terms)
        x_mask, z_mask = np.bitwise_or.reduce(list(paulis)).tolist()
        gates = light_cone(self._primitives, x_mask, z_mask)
        program, order = compile_program(gates, self.n_qubits, paulis)
        position = {pauli: column for column, pauli in enumerate(order)}
        matrix = scipy.sparse.dok_array((len(sums), len(order)), dtype=np.float32)
        for row, terms in enumerate(sums):
            for pauli, coefficient in terms.items():
                # The kernel returns a part of ⟨X^x Z^z⟩, and each Y is iXZ.
                sign = (1, -1, -1, 1)[(pauli.x_mask & pauli.z_mask).bit_count() % 4]
                matrix[row, position[pauli]] = sign * coefficient
        return program, matrix.toarray() if len(sums) * len(order) <= 256 else matrix.tocsr()


class _Run(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, columns: torch.Tensor, program: Program, sums: Any) -> torch.Tensor:
        given = columns.numpy(force=True)
        require_finite(given)
        values = np.array(given, np.float64, order="C")
        width = 2 * program.size if sums is None else len(program.readout_masks)
        results = np.empty((len(values), width), np.float32)
        kept = kernels.NOT_KEPT
        if context.needs_input_grad[0]:
            kept = kernels.room_for_states(program, len(values))
            context.run = program, sums, kept, values, given.dtype
        kernels.execute(program, kernels.Job(values, results, kept, kernels.NO_GRADIENT))
        results = results.view(np.complex64) if sums is None else results @ sums.T
        return torch.from_numpy(np.ascontiguousarray(results)).to(columns.device)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, upstream: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        program, sums, kept, values, dtype = context.run
        seeds = upstream.numpy(force=True)
        seeds = np.ascontiguousarray(seeds if sums is None else seeds @ sums)
        gradient = np.zeros(values.shape)
        if gradient.size:
            kernels.execute(program, kernels.Job(values, seeds.view(np.float32), kept, gradient))
        return torch.from_numpy(gradient.astype(dtype, copy=False)).to(upstream.device), None, None


def _check_size(batch: int, row_bytes: int) -> None:
    if batch * row_bytes > MAX_RESULT_BYTES:
        raise InputError(
            f"The result would take {batch * row_bytes / 2**30:.0f} GiB, over the limit of "
            f"{MAX_RESULT_BYTES >> 30}. Pass {MAX_RESULT_BYTES // row_bytes} rows at a time."
        )


def _outcome_terms(qubits: Sequence[int]) -> list[dict[Pauli, float]]:
    """Each outcome's projector, as a sum of Z strings."""
    outcomes = range(1 << len(qubits))
    strings = [sum((s >> i & 1) << qubit for i, qubit in enumerate(qubits)) for s in outcomes]
    return [
        {Pauli(0, strings[s]): (-1) ** (s & outcome).bit_count() / len(outcomes) for s in outcomes}
        for outcome in outcomes
    ]
