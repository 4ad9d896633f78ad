"""A user's circuit, from Qiskit, a file or PennyLane, and which of its parameters are inputs."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from qiskit import QuantumCircuit, qpy
from qiskit.circuit import Parameter
from qiskit.converters import circuit_to_dag
from qiskit.quantum_info import SparsePauliOp

from qrmm.circuits.arguments import check_observables
from qrmm.circuits.layers import single_qubit_paulis
from qrmm.core.errors import InputError
from qrmm.core.files import find_files, reading


@dataclass(frozen=True, eq=False)
class UserCircuit:
    circuit: QuantumCircuit  # without measurements
    inputs: tuple[str, ...] | None  # the names of the parameters that take the features, in order
    readout: tuple[SparsePauliOp, ...]

    def measured_qubits(self) -> tuple[int, ...]:
        """Those on which the readout acts."""
        used = np.any([(o.paulis.x | o.paulis.z).any(axis=0) for o in self.readout], axis=0)
        return tuple(np.flatnonzero(used).tolist())

    def wiring(self) -> np.ndarray:
        """Inputs × parameters: 1 where the parameter is that input."""
        names = np.array([parameter.name for parameter in self.circuit.parameters], str)
        return (np.array(self.inputs or (), str)[:, None] == names).astype(np.float32)


def user_circuit(
    source: Any, inputs: Any, readout: Any, n_features: int, weight_shape: tuple[int, ...] | None
) -> UserCircuit:
    """`n_features` and `weight_shape` are the sizes of a PennyLane function's arguments."""
    if isinstance(source, str | os.PathLike):
        source = read_circuit(find_files(source)[0])
    measured: Iterable[SparsePauliOp] = ()
    if isinstance(source, QuantumCircuit):
        circuit, measured = _without_measurements(source)
    elif callable(source):
        from qrmm.circuits.pennylane_functions import INPUTS, traced

        if not isinstance(inputs, int | None):
            raise InputError("A PennyLane function's inputs are its first argument.")
        circuit, measured = traced(source, inputs or n_features, weight_shape)
        names = tuple(f"{INPUTS}[{n}]" for n in range(inputs or n_features))
        return UserCircuit(circuit, names, _readout(circuit, readout or measured))
    else:
        raise InputError(
            "A circuit is a Qiskit QuantumCircuit, a QPY or OpenQASM 3 file, or a PennyLane "
            f"function: got {type(source).__name__}."
        )
    names = None if inputs is None else _input_names(circuit, inputs)  # type: ignore[assignment]
    return UserCircuit(circuit, names, _readout(circuit, readout or measured))


def read_circuit(path: Path) -> QuantumCircuit:
    from qrmm.circuits.qasm import circuit_from_qasm3

    with path.open("rb") as file:
        if file.read(6) == b"QISKIT":
            file.seek(0)
            with reading(path):
                circuits = qpy.load(file)
            if len(circuits) != 1:
                raise InputError(f"{path} holds {len(circuits)} circuits. Store one in a file.")
            return circuits[0]
    try:
        return circuit_from_qasm3(path.read_text("utf-8-sig"))
    except Exception as error:  # the parser has errors of several kinds
        detail = " ".join(str(error).split())[:200] or "its syntax is wrong"
        raise InputError(
            f"{path} is neither QPY nor valid OpenQASM 3 ({detail}). If Qiskit wrote it, "
            "call decompose() on the circuit first, or store it as QPY."
        ) from error


def _without_measurements(circuit: QuantumCircuit) -> tuple[QuantumCircuit, list[SparsePauliOp]]:
    """Also Z on each qubit that was measured at the end."""
    final = [node for node in circuit_to_dag(circuit).op_nodes() if node.name == "measure"]
    qubits = sorted({circuit.find_bit(node.qargs[0]).index for node in final})
    plain = QuantumCircuit(circuit.num_qubits, name=circuit.name)
    unmeasured = circuit.remove_final_measurements(inplace=False)
    if any(instruction.clbits for instruction in unmeasured.data):
        raise InputError("The circuit measures or branches before its end. qrmm runs unitary ones.")
    for instruction in unmeasured.data:
        plain.append(
            instruction.operation, [unmeasured.find_bit(q).index for q in instruction.qubits]
        )
    return plain, [single_qubit_paulis(circuit.num_qubits)[qubit] for qubit in qubits]


def _input_names(circuit: QuantumCircuit, inputs: Any) -> tuple[str, ...]:
    """From parameters, their names, or the name of a whole vector."""
    known = [parameter.name for parameter in circuit.parameters]
    if isinstance(inputs, str | Parameter):
        inputs = [inputs]
    if not isinstance(inputs, Iterable):
        raise InputError(f"inputs are parameters of the circuit, or their names: got {inputs!r}.")
    names: list[str] = []
    for name in (str(getattr(item, "name", item)) for item in inputs):
        if not (found := [name] if name in known else _elements(known, name)):
            shown = ", ".join(known[:8]) + (", ..." if len(known) > 8 else "")
            raise InputError(
                f"The circuit has no parameter {name!r} for an input. It has: {shown}."
            )
        names += found
    if not names or len(set(names)) < len(names):
        raise InputError("inputs must name one parameter or more, and each only once.")
    return tuple(names)


def _elements(known: list[str], vector: str) -> list[str]:
    """x[0], x[1] and so on. OpenQASM has no vectors, and Qiskit writes these as _x_0_ there."""
    numbered = {}
    for name in known:
        stem = name.strip("_]")
        if stem.startswith(vector) and (index := stem.removeprefix(vector).lstrip("_[")).isdigit():
            numbered[int(index)] = name
    return [numbered[index] for index in sorted(numbered)]


def _readout(circuit: QuantumCircuit, given: Any) -> tuple[SparsePauliOp, ...]:
    """By default, Z on every qubit."""
    if not given:
        return single_qubit_paulis(circuit.num_qubits)
    listed = [given] if isinstance(given, str | SparsePauliOp) else given
    try:
        operators = [SparsePauliOp(item) for item in listed]
    except Exception as error:
        raise InputError(f'A readout is a list of Pauli strings, such as "IIZ": {error}') from error
    return tuple(check_observables(operators, circuit.num_qubits))
