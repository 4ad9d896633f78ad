"""A circuit's twin whose qubits never become entangled."""

from collections.abc import Iterator, Sequence

from qiskit import QuantumCircuit
from qiskit.circuit import ControlledGate, Instruction

from qrmm.circuits.free_angles import is_variable
from qrmm.core.errors import InputError


def without_entanglement(circuit: QuantumCircuit) -> QuantumCircuit:
    """Single-qubit gates alone, with every parameter still in use.

    Fixed gates on several qubits go. A controlled rotation loses its control, and any other gate
    keeps the single-qubit gates of its definition, so that RZZ(θ) becomes RZ(θ).
    """
    twin = QuantumCircuit(circuit.num_qubits, name=circuit.name)
    for operation, qubit in _local_gates(circuit, range(circuit.num_qubits)):
        twin.append(operation, [qubit])
    return twin


def entangles(circuit: QuantumCircuit) -> bool:
    """Whether any gate acts on several qubits, other than one that only wraps single-qubit ones."""
    for instruction in circuit.data:
        if len(instruction.qubits) > 1 and not instruction.is_directive():
            definition = getattr(instruction.operation, "definition", None)
            if instruction.is_standard_gate() or definition is None or entangles(definition):
                return True
    return False


def _local_gates(
    circuit: QuantumCircuit, wires: Sequence[int]
) -> Iterator[tuple[Instruction, int]]:
    wire_of = dict(zip(circuit.qubits, wires, strict=True))
    for instruction in circuit.data:
        operation, qubits = instruction.operation, [wire_of[q] for q in instruction.qubits]
        is_fixed = not is_variable(instruction.params)
        if instruction.is_directive() or not qubits:
            continue
        if len(qubits) == 1:
            yield operation, qubits[0]
        elif is_fixed and (instruction.is_standard_gate() or isinstance(operation, ControlledGate)):
            continue
        elif isinstance(operation, ControlledGate) and _takes_all_angles(operation):
            base = operation.base_gate.copy()
            base.params = operation.params
            yield base, qubits[-1]
        elif getattr(operation, "definition", None) is not None:
            yield from _local_gates(operation.definition, qubits)
        elif not is_fixed:
            raise InputError(f"The gate {operation.name!r} has no form without entanglement.")


def _takes_all_angles(gate: ControlledGate) -> bool:
    return gate.base_gate.num_qubits == 1 and len(gate.base_gate.params) == len(gate.params)
