"""The benchmark circuits, written once for every library, and how each library runs them.

A circuit is an encoding, if any, then layers of RY and RZ on each qubit and entangling gates.
The result is the mean Z. Every event has its own angles, and the gradient is taken in all of them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

Calls = dict[str, Callable[[], np.ndarray]]
Gate = tuple[str, tuple[int, ...], Any]  # the name, the qubits, and the angle or None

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


def with_qrmm(work: Workload) -> Calls:
    import torch
    from qiskit.circuit import ParameterVector, QuantumCircuit
    from qiskit.quantum_info import SparsePauliOp

    from qrmm.circuits import Simulator
    from qrmm.circuits.amplitudes import rotation_tree, tree_angles
    from qrmm.circuits.layers import in_sequence

    values, n = torch.from_numpy(work.values()), work.n_features
    circuit, symbols = QuantumCircuit(work.qubits), ParameterVector("a", values.shape[1])
    for name, qubits, angle in work.gates(symbols[:n], symbols[n:]):
        getattr(circuit, name)(*([] if angle is None else [angle]), *qubits)
    if work.has_amplitudes:
        circuit = in_sequence(rotation_tree(work.qubits), circuit)
    terms = [("Z", [qubit], 1 / work.qubits) for qubit in range(work.qubits)]
    mean_z = [SparsePauliOp.from_sparse_list(terms, work.qubits)]
    simulator = Simulator(circuit)

    def run(rows: torch.Tensor) -> torch.Tensor:
        if work.has_amplitudes:
            rows = torch.cat([tree_angles(rows[:, :n]), rows[:, n:]], dim=1)
        return simulator.expectation(rows, mean_z)

    ones = torch.ones(work.batch, 1)

    def gradient() -> np.ndarray:
        leaf = values.detach().requires_grad_()
        return torch.autograd.grad(run(leaf), leaf, ones)[0].numpy()

    return {"forward": lambda: run(values).numpy()[:, 0], "gradient": gradient}


def tensorcircuit(contractor: str) -> Any:
    import tensorcircuit as tc

    tc.set_backend("jax")
    tc.set_contractor(contractor, **({"preprocessing": True} if contractor == "greedy" else {}))
    return tc


def tensorcircuit_probabilities(tc: Any, n_qubits: int, gates: Any, start: Any = None) -> Any:
    """Qubit 0 is the highest bit. One pass over these beats a call for each expectation."""
    circuit = tc.Circuit(n_qubits, inputs=start)
    for name, qubits, angle in gates:
        getattr(circuit, name)(*qubits, **({} if angle is None else {"theta": angle}))
    state = circuit.state()
    return state.real**2 + state.imag**2


def with_tensorcircuit(contractor: str, work: Workload) -> Calls:
    tc = tensorcircuit(contractor)
    return _jax_calls(work, lambda *event: tensorcircuit_probabilities(tc, work.qubits, *event))


def with_pennylane_jax(work: Workload) -> Calls:
    import pennylane as qml

    @qml.qnode(qml.device("default.qubit", work.qubits), interface="jax", diff_method="backprop")
    def probabilities(gates: Any, start: Any) -> Any:
        _queue_in_pennylane(work.qubits, gates, start)
        return qml.probs()

    return _jax_calls(work, lambda gates, start: probabilities(list(gates), start))


def _jax_calls(work: Workload, probabilities: Callable[[Iterator[Gate], Any], Any]) -> Calls:
    import jax

    mean_z = 1 - 2 * np.bitwise_count(np.arange(2**work.qubits)).astype("f4") / work.qubits

    def one_event(row: Any) -> Any:
        features, angles = row[: work.n_features], row[work.n_features :]
        start = features / jax.numpy.linalg.norm(features) if work.has_amplitudes else None
        return probabilities(work.gates(features, angles), start) @ mean_z

    values = jax.numpy.asarray(work.swap_bit_order(work.values()))
    forward, gradient = jax.jit(jax.vmap(one_event)), jax.jit(jax.vmap(jax.grad(one_event)))
    return {
        "forward": lambda: np.asarray(forward(values)),
        "gradient": lambda: np.asarray(gradient(values)),
    }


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

    mean_z = qml.dot([1 / work.qubits] * work.qubits, [qml.Z(q) for q in range(work.qubits)])
    device = qml.device("lightning.qubit", work.qubits, c_dtype=np.complex64)

    @qml.qnode(device, diff_method="adjoint")
    def run(features: np.ndarray, angles: Any) -> Any:
        start = features / np.linalg.norm(features) if work.has_amplitudes else None
        _queue_in_pennylane(work.qubits, work.gates(features, angles), start)
        return qml.expval(mean_z)

    return _event_by_event(work, run, qml.grad(run, argnums=1))


def with_qulacs(work: Workload) -> Calls:
    """The gradient is in the layers' angles alone, which can only save it time."""
    import qulacs

    circuit, state = qulacs.ParametricQuantumCircuit(work.qubits), qulacs.QuantumState(work.qubits)
    fixed = {"h": circuit.add_H_gate, "cz": circuit.add_CZ_gate, "cx": circuit.add_CNOT_gate}
    turning = {"ry": circuit.add_parametric_RY_gate, "rz": circuit.add_parametric_RZ_gate}
    turning["rzz"] = lambda a, b, angle: circuit.add_parametric_multi_Pauli_rotation_gate(
        [a, b], [3, 3], angle
    )
    row, n = work.values()[0], work.n_features
    for name, qubits, angle in work.gates(row[:n], row[n:]):
        fixed[name](*qubits) if angle is None else turning[name](*qubits, 0)
    mean_z = qulacs.Observable(work.qubits)
    for qubit in range(work.qubits):
        mean_z.add_operator(1 / work.qubits, f"Z {qubit}")

    def bind(features: np.ndarray, angles: np.ndarray) -> None:
        if work.encoding == "ZZ map":
            angles = np.array([a for *_, a in work.gates(features, angles) if a is not None])
        for index, angle in enumerate((-angles).tolist()):  # Qulacs turns the other way
            circuit.set_parameter(index, angle)

    def forward(features: np.ndarray, angles: np.ndarray) -> float:
        bind(features, angles)
        if work.has_amplitudes:
            state.load(features / np.linalg.norm(features))
        else:
            state.set_zero_state()
        circuit.update_quantum_state(state)
        return mean_z.get_expectation_value(state)

    def gradient(features: np.ndarray, angles: np.ndarray) -> np.ndarray:
        bind(features, angles)
        return -np.array(circuit.backprop(mean_z))[-len(angles) :]

    calls = _event_by_event(work, forward, gradient)
    if work.has_amplitudes:
        del calls["gradient"]  # `backprop` always starts from |0...0⟩
    return calls


def _event_by_event(work: Workload, forward: Callable, gradient: Callable) -> Calls:
    rows, n = work.values()[:FEW_EVENTS].astype(float), work.n_features
    return {
        "forward": lambda: np.array([forward(row[:n], row[n:]) for row in rows]),
        "gradient": lambda: np.array([gradient(row[:n], row[n:]) for row in rows]),
    }
