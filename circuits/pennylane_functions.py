"""A PennyLane function as a Qiskit circuit.

The function is called with Qiskit parameters in place of numbers. The result is then checked
against PennyLane's own state, so a function that this cannot follow is refused.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import autoray
import numpy as np
import pennylane as qml
from qiskit.circuit import (
    Parameter,
    ParameterExpression,
    ParameterVector,
    ParameterVectorElement,
    QuantumCircuit,
)
from qiskit.quantum_info import SparsePauliOp, Statevector

from qrmm.circuits.layers import single_qubit_paulis
from qrmm.circuits.simulator.walk import MAX_QUBITS
from qrmm.core.errors import InputError

INPUTS, WEIGHTS = "x", "weights"
# PennyLane's gates that Qiskit has with the same angles. Others go through their decompositions.
_GATES = {
    **{name: name.lower() for name in ("RX", "RY", "RZ", "CRX", "CRY", "CRZ", "CY", "CZ")},
    **{name: name.lower() for name in ("S", "T", "SX", "SWAP")},
    **{"PauliX": "x", "PauliY": "y", "PauliZ": "z", "Hadamard": "h", "CNOT": "cx", "U3": "u"},
    **{"PhaseShift": "p", "ControlledPhaseShift": "cp", "Toffoli": "ccx"},
    **{"IsingXX": "rxx", "IsingYY": "ryy", "IsingZZ": "rzz"},
}
_NO_EFFECT = ("Identity", "Barrier", "GlobalPhase", "Snapshot", "WireCut")

for _symbol in (Parameter, ParameterExpression, ParameterVectorElement):
    autoray.register_backend(_symbol, "numpy")


def traced(
    function: Callable[..., Any], n_inputs: int, weight_shape: tuple[int, ...] | None
) -> tuple[QuantumCircuit, list[SparsePauliOp]]:
    """The circuit of `function(inputs)` or `function(inputs, weights)`, and what it measures."""
    function = getattr(function, "func", function) if isinstance(function, qml.QNode) else function
    name = getattr(function, "__name__", "circuit")
    shapes = {INPUTS: (n_inputs,)} | ({} if weight_shape is None else {WEIGHTS: weight_shape})
    try:
        inspect.signature(function).bind(*shapes)
    except TypeError:
        raise InputError(
            f"The PennyLane function {name} must take (inputs, weights), with a weight_shape such "
            "as (3, 4), or (inputs) alone."
        ) from None
    symbols = [
        np.array(list(ParameterVector(vector, int(np.prod(shape)))), object).reshape(shape)
        for vector, shape in shapes.items()
    ]
    try:
        tape = qml.tape.make_qscript(function)(*symbols)
        wires = _ordered(tape.wires)
        circuit = QuantumCircuit(len(wires), name=name)
        for gate in _known_gates(tape.operations):
            qubits = [wires.index(wire) for wire in gate.wires]
            getattr(circuit, _GATES[gate.name])(*map(_angle, gate.data), *qubits)
    except Exception as error:
        raise InputError(
            f"The PennyLane function {name} could not be followed with symbolic angles "
            f"({type(error).__name__}: {error}). Its angles must be arithmetic or NumPy functions "
            "of its arguments. For AmplitudeEmbedding, use encoding='amplitude'."
        ) from error
    if len(wires) > MAX_QUBITS:
        raise InputError(
            f"A PennyLane function has at most {MAX_QUBITS} wires, as its translation is checked "
            f"on the whole state: {name} has {len(wires)}. Give a Qiskit circuit."
        )
    _require_same_state(function, circuit, symbols, wires)
    return circuit, [found for one in tape.measurements for found in _observables(one, wires)]


def _ordered(wires: Sequence[Any]) -> list[Any]:
    """Wire n is qubit n. Wires with other labels are numbered as they appear."""
    if all(isinstance(wire, int | np.integer) for wire in wires):
        return list(range(max(wires) + 1))
    return list(wires)


def _known_gates(operations: Sequence[Any]) -> Iterator[Any]:
    for operation in operations:
        if operation.name in _GATES:
            yield operation
        elif operation.name not in _NO_EFFECT:
            yield from _known_gates(operation.decomposition())


def _angle(value: Any) -> Any:
    value = np.asarray(value).item()
    return value if isinstance(value, ParameterExpression) else float(np.real(value))


def _observables(measurement: Any, wires: list[Any]) -> list[SparsePauliOp]:
    """Probabilities or samples of some wires count as Z on each of them."""
    if measurement.obs is None:
        return [single_qubit_paulis(len(wires))[wires.index(wire)] for wire in measurement.wires]
    sentence = measurement.obs.pauli_rep
    if not isinstance(measurement, qml.measurements.ExpectationMP) or sentence is None:
        raise InputError(f"qrmm reads out expectations of Pauli operators, not {measurement}.")
    terms = [
        ("".join(word.values()), [wires.index(wire) for wire in word], coefficient)
        for word, coefficient in sentence.items()
    ]
    return [SparsePauliOp.from_sparse_list(terms, len(wires))]


def _require_same_state(
    function: Callable[..., Any], circuit: QuantumCircuit, symbols: list[np.ndarray], wires: list
) -> None:
    rng = np.random.default_rng(0)
    numbers = [rng.uniform(0.05, 0.95, array.shape) for array in symbols]
    operations = qml.tape.make_qscript(function)(*numbers).operations
    device = qml.device("default.qubit", wires=wires[::-1])  # Qiskit's first qubit is the last
    (theirs,) = qml.execute([qml.tape.QuantumScript(operations, [qml.state()])], device)
    values = {
        s: v
        for own, given in zip(symbols, numbers, strict=True)
        for s, v in zip(own.flat, given.flat, strict=True)
    }
    ours = Statevector(circuit.assign_parameters(values, strict=False)).data
    if not abs(np.vdot(ours, theirs)) > 1 - 1e-6:
        raise InputError(
            f"The PennyLane function {circuit.name} gives another state with numbers than with "
            "symbols. It must not draw random numbers, or choose its gates by its arguments."
        )
