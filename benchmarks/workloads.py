"""The benchmark circuits, written once for every library, and how each library runs them.

A circuit is an encoding, if any, then layers of RY and RZ on each qubit and entangling gates.
Every event has its own angles, and the gradient is taken in all of them and in the features.

The mean Z is a sum of local terms, so in a shallow chain each depends on only some qubits.
The parity, Z on all qubits at once, depends on every qubit.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

Calls = dict[str, Callable[[], np.ndarray]]
Gate = tuple[str, tuple[int, ...], Any]  # the name, the qubits, and the angle or None
Terms = list[tuple[list[int], float]]  # of an observable: the qubits that hold Z, and a weight

LAYERS = 5
FEW_EVENTS = 8  # for libraries that take one event at a time, so that a batch is just a multiple


@dataclass(frozen=True)
class Workload:
    qubits: int = 10
    batch: int = 256
    entangler: str = "CZ chain"  # or "CX ring"
    encoding: str | None = None  # or "ZZ map", "amplitude encoding"

    def __str__(self) -> str:
        return f"{self.qubits} qubits, batch {self.batch:,}, {self.encoding or self.entangler}"

    @property
    def n_features(self) -> int:
        return {None: 0, "ZZ map": self.qubits}.get(self.encoding, 2**self.qubits)

    @property
    def has_amplitudes(self) -> bool:
        return self.encoding == "amplitude encoding"

    def values(self) -> np.ndarray:
        """Each event's features, then the angles of its layers."""
        shape = self.batch, self.n_features + 2 * self.qubits * LAYERS
        return np.random.default_rng(0).uniform(-3, 3, shape).astype("f4")

    def swap_bit_order(self, rows: np.ndarray) -> np.ndarray:
        """Between Qiskit's order of the amplitudes and that of TensorCircuit and PennyLane."""
        order = np.arange(rows.shape[1])
        if self.has_amplitudes:
            order[: self.n_features] = order[: self.n_features].reshape([2] * self.qubits).T.ravel()
        return rows[:, order]

    def gates(self, features: Any, angles: Any) -> Iterator[Gate]:
        """All but the amplitude encoding, which each library has its own way to do."""
        qubits = range(self.qubits)
        for _ in range(2 if self.encoding == "ZZ map" else 0):
            for q in qubits:
                yield from [("h", (q,), None), ("rz", (q,), 2 * features[q])]
            for a, b in pairwise(qubits):
                yield "rzz", (a, b), 2 * (np.pi - features[a]) * (np.pi - features[b])
        for layer in range(LAYERS):
            for q in qubits:
                first = 2 * (layer * self.qubits + q)
                yield from [("ry", (q,), angles[first]), ("rz", (q,), angles[first + 1])]
            if self.entangler == "CZ chain":
                yield from (("cz", pair, None) for pair in pairwise(qubits))
            else:
                yield from (("cx", pair, None) for pair in pairwise([*qubits, 0]))

    def calls(self, prepare: Callable[[Terms], Calls]) -> Calls:
        """The forward and gradient calls for each observable."""
        qubits = list(range(self.qubits))
        observables = {"mean Z": [([q], 1 / self.qubits) for q in qubits], "parity": [(qubits, 1)]}
        return {
            f"{name}: {direction}": call
            for name, terms in observables.items()
            for direction, call in prepare(terms).items()
        }


def with_qrmm(work: Workload) -> Calls:
    import torch
    from qiskit.circuit import ParameterVector, QuantumCircuit
    from qiskit.quantum_info import SparsePauliOp

    from qrmm.circuits import Simulator

    values, n = torch.from_numpy(work.values()), work.n_features
    circuit, symbols = QuantumCircuit(work.qubits), ParameterVector("a", values.shape[1])
    if work.has_amplitudes:
        from qiskit_machine_learning.circuit.library import raw_feature_vector

        circuit = raw_feature_vector(n).assign_parameters(symbols[:n])
    for name, qubits, angle in work.gates(symbols[:n], symbols[n:]):
        getattr(circuit, name)(*([] if angle is None else [angle]), *qubits)
    simulator, ones = Simulator(circuit), torch.ones(work.batch, 1)

    def prepare(terms: Terms) -> Calls:
        listed = [("Z" * len(qubits), qubits, weight) for qubits, weight in terms]
        observables = [SparsePauliOp.from_sparse_list(listed, work.qubits)]

        def gradient() -> np.ndarray:
            leaf = values.detach().requires_grad_()
            results = simulator.expectation(leaf, observables)
            return torch.autograd.grad(results, leaf, ones)[0].numpy()

        return {
            "forward": lambda: simulator.expectation(values, observables).numpy()[:, 0],
            "gradient": gradient,
        }

    return work.calls(prepare)


def tensorcircuit_probabilities(
    n_qubits: int, gates: Iterable[Gate], start: Any = None, plain: bool = False
) -> Any:
    """Qubit 0 is the highest bit.

    One pass over these beats `expectation`, with or without its light cones. On the CZ chain,
    the plain contractor and a `scan` over the layers are slower too.
    """
    import tensorcircuit as tc

    tc.set_backend("jax")
    if plain:
        tc.set_contractor("plain-experimental")
    else:
        tc.set_contractor("greedy", preprocessing=True)
    circuit = tc.Circuit(n_qubits, inputs=start)
    for name, qubits, angle in gates:
        getattr(circuit, name)(*qubits, **({} if angle is None else {"theta": angle}))
    state = circuit.state()
    return state.real**2 + state.imag**2


def z_signs(n_qubits: int) -> np.ndarray:
    """(outcomes, qubits), with qubit 0 as the highest bit."""
    return 1 - 2 * (np.arange(2**n_qubits)[:, None] >> np.arange(n_qubits)[::-1] & 1).astype("f4")


def with_tensorcircuit(work: Workload, plain: bool = False) -> Calls:
    return _jax_calls(work, partial(tensorcircuit_probabilities, work.qubits, plain=plain))


def with_pennylane_jax(work: Workload) -> Calls:
    import pennylane as qml

    @qml.qnode(qml.device("default.qubit", work.qubits), interface="jax", diff_method="backprop")
    def probabilities(gates: Any, start: Any) -> Any:
        _queue_in_pennylane(work.qubits, gates, start)
        return qml.probs()

    return _jax_calls(work, lambda gates, start: probabilities(list(gates), start))


def _jax_calls(work: Workload, probabilities: Callable[[Iterator[Gate], Any], Any]) -> Calls:
    import jax

    @jax.jit  # so that forward and gradient share one trace
    def one_event(row: Any, diagonal: Any) -> Any:
        features, angles = row[: work.n_features], row[work.n_features :]
        start = features / jax.numpy.linalg.norm(features) if work.has_amplitudes else None
        return probabilities(work.gates(features, angles), start) @ diagonal

    values, signs = jax.numpy.asarray(work.swap_bit_order(work.values())), z_signs(work.qubits)
    forward, gradient = (jax.jit(jax.vmap(f, (0, None))) for f in (one_event, jax.grad(one_event)))

    def prepare(terms: Terms) -> Calls:
        diagonal = jax.numpy.asarray(sum(w * signs[:, qubits].prod(1) for qubits, w in terms))
        return {
            "forward": lambda: np.asarray(forward(values, diagonal)),
            "gradient": lambda: np.asarray(gradient(values, diagonal)),
        }

    return work.calls(prepare)


def _queue_in_pennylane(n_qubits: int, gates: Any, start: Any) -> None:
    import pennylane as qml

    names = {"h": "H", "ry": "RY", "rz": "RZ", "rzz": "IsingZZ", "cz": "CZ", "cx": "CNOT"}
    if start is not None:
        qml.StatePrep(start, range(n_qubits), validate_norm=False)
    for name, qubits, angle in gates:
        getattr(qml, names[name])(*([] if angle is None else [angle]), wires=qubits)


def with_lightning(work: Workload) -> Calls:
    """The gradient is in the layers' angles alone, which can only save it time."""
    import pennylane as qml

    device = qml.device("lightning.qubit", work.qubits, c_dtype=np.complex64)

    def prepare(terms: Terms) -> Calls:
        words = {qml.pauli.PauliWord(dict.fromkeys(qubits, "Z")): w for qubits, w in terms}
        observable = qml.pauli.PauliSentence(words).operation()

        @qml.qnode(device, diff_method="adjoint")
        def run(features: np.ndarray, angles: Any) -> Any:
            start = features / np.linalg.norm(features) if work.has_amplitudes else None
            _queue_in_pennylane(work.qubits, work.gates(features, angles), start)
            return qml.expval(observable)

        rows = work.swap_bit_order(work.values()[:FEW_EVENTS])
        return _event_by_event(work, rows, run, qml.grad(run, argnums=1))

    return work.calls(prepare)


def with_qulacs(work: Workload) -> Calls:
    """The gradient is in the layers' angles alone, which can only save it time."""
    import qulacs

    circuit, state = qulacs.ParametricQuantumCircuit(work.qubits), qulacs.QuantumState(work.qubits)
    fixed = {"h": circuit.add_H_gate, "cz": circuit.add_CZ_gate, "cx": circuit.add_CNOT_gate}
    turning = {"ry": circuit.add_parametric_RY_gate, "rz": circuit.add_parametric_RZ_gate}
    turning["rzz"] = lambda a, b, angle: circuit.add_parametric_multi_Pauli_rotation_gate(
        [a, b], [3, 3], angle
    )
    rows, n = work.values()[:FEW_EVENTS], work.n_features
    for name, qubits, angle in work.gates(rows[0, :n], rows[0, n:]):
        fixed[name](*qubits) if angle is None else turning[name](*qubits, 0)

    def bind(features: np.ndarray, angles: np.ndarray) -> None:
        if work.encoding == "ZZ map":
            angles = np.array([a for *_, a in work.gates(features, angles) if a is not None])
        for index, angle in enumerate((-angles).tolist()):  # Qulacs turns the other way
            circuit.set_parameter(index, angle)

    def prepare(terms: Terms) -> Calls:
        observable = qulacs.Observable(work.qubits)
        for qubits, weight in terms:
            observable.add_operator(weight, " ".join(f"Z {qubit}" for qubit in qubits))

        def forward(features: np.ndarray, angles: np.ndarray) -> float:
            bind(features, angles)
            if work.has_amplitudes:
                state.load(features / np.linalg.norm(features))
            else:
                state.set_zero_state()
            circuit.update_quantum_state(state)
            return observable.get_expectation_value(state)

        def gradient(features: np.ndarray, angles: np.ndarray) -> np.ndarray:
            bind(features, angles)
            return -np.array(circuit.backprop(observable))[-len(angles) :]

        calls = _event_by_event(work, rows, forward, gradient)
        if work.has_amplitudes:
            del calls["gradient"]  # `backprop` always starts from |0...0⟩
        return calls

    return work.calls(prepare)


def _event_by_event(
    work: Workload, rows: np.ndarray, forward: Callable, gradient: Callable
) -> Calls:
    events = [np.split(row, [work.n_features]) for row in rows.astype(float)]
    return {
        "forward": lambda: np.array([forward(*event) for event in events]),
        "gradient": lambda: np.array([gradient(*event) for event in events]),
    }
