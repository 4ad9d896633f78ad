"""Circuit building blocks. Two-qubit gates join neighbours only, so circuits fit a line."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.quantum_info import SparsePauliOp

Edges = tuple[tuple[int, int], ...]


class Slot(NamedTuple):
    """One rotation of a layered circuit."""

    layer: int
    axis: str
    qubit: int


def slots(n_qubits: int, n_layers: int) -> Iterator[Slot]:
    """In the order of the circuit's parameters. An RZ on |0⟩ would do nothing, so none is there."""
    for layer in range(n_layers):
        for axis in "zy" if layer else "y":
            yield from (Slot(layer, axis, qubit) for qubit in range(n_qubits))


def line(n_qubits: int) -> Edges:
    """Even pairs first, so that the gates take two steps."""
    firsts = *range(0, n_qubits - 1, 2), *range(1, n_qubits - 1, 2)
    return tuple((first, first + 1) for first in firsts)


@cache
def layered_circuit(
    n_qubits: int, n_layers: int, entangle: bool = True, edges: Edges | None = None
) -> QuantumCircuit:
    """RZ and RY on every qubit in each layer, and CZ on neighbours between layers.

    The neighbours are `edges`, or else those on a line::

        q0: ─RY──■─────RZ──RY──■─────RZ──RY─
        q1: ─RY──■──■──RZ──RY──■──■──RZ──RY─
        q2: ─RY─────■──RZ──RY─────■──RZ──RY─
    """
    rotations = list(slots(n_qubits, n_layers))
    circuit = QuantumCircuit(n_qubits)
    for slot, angle in zip(rotations, ParameterVector("θ", len(rotations)), strict=True):
        if entangle and slot.axis == "z" and slot.qubit == 0:
            for pair in line(n_qubits) if edges is None else edges:
                circuit.cz(*pair)
        (circuit.rz if slot.axis == "z" else circuit.ry)(angle, slot.qubit)
    return circuit


def in_sequence(*circuits: QuantumCircuit) -> QuantumCircuit:
    """The circuits one after another. Its parameters are theirs, in that order."""
    angles = ParameterVector("θ", sum(circuit.num_parameters for circuit in circuits))
    joined, start = QuantumCircuit(circuits[0].num_qubits), 0
    for circuit in circuits:
        stop = start + circuit.num_parameters
        fresh = ParameterVector("renaming", circuit.num_parameters)
        joined.compose(
            circuit.assign_parameters(fresh).assign_parameters(angles[start:stop]), inplace=True
        )
        start = stop
    return joined


@cache
def single_qubit_paulis(n_qubits: int, letters: str = "Z") -> tuple[SparsePauliOp, ...]:
    return tuple(
        SparsePauliOp.from_sparse_list([(letter, [qubit], 1)], n_qubits)
        for letter in letters
        for qubit in range(n_qubits)
    )
