"""Any circuit as three primitives: Y rotations, Z-string phases and CNOTs."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from qiskit import QuantumCircuit

from qrmm.circuits.simulator.angles import Angle, Inputs
from qrmm.core.errors import InputError


class Rotation(NamedTuple):
    """exp(-i angle Y)."""

    qubit: int
    angle: Angle


class Phase(NamedTuple):
    """exp(i angle Z⊗...⊗Z). On no qubits it is a global phase."""

    qubits: tuple[int, ...]
    angle: Angle


class Cnot(NamedTuple):
    control: int
    target: int


Primitive = Rotation | Phase | Cnot
_PI = Angle(math.pi)


def _phase(q: int, theta: Angle) -> list[Primitive]:
    return [Phase((), theta * 0.5), Phase((q,), theta * -0.5)]


def _controlled_phase(a: int, b: int, theta: Angle) -> list[Primitive]:
    return [*_phase(a, theta * 0.5), Phase((b,), theta * -0.25), Phase((a, b), theta * 0.25)]


# Each takes the qubits, then the angles. Other gates go through Qiskit's definitions.
GATES: dict[str, Callable[..., list[Primitive]]] = {
    "id": lambda q: [],
    "p": _phase,
    "rz": lambda q, theta: [Phase((q,), theta * -0.5)],
    "ry": lambda q, theta: [Rotation(q, theta * 0.5)],
    "u": lambda q, theta, phi, lam: [*_phase(q, lam), Rotation(q, theta * 0.5), *_phase(q, phi)],
    "cx": lambda control, target: [Cnot(control, target)],
    "cz": lambda a, b: _controlled_phase(a, b, _PI),
    "cp": _controlled_phase,
    "rzz": lambda a, b, theta: [Phase((a, b), theta * -0.5)],
}
_IGNORED = {"barrier", "delay"}


def decompose(
    circuit: QuantumCircuit, inputs: Inputs, wires: Sequence[int] | None = None
) -> Iterator[Primitive]:
    """The circuit's primitives in order, global phase included."""
    wire_of = dict(zip(circuit.qubits, wires or range(circuit.num_qubits), strict=True))
    yield Phase((), inputs.angle(circuit.global_phase))
    for instruction in circuit.data:
        qubits = [wire_of[qubit] for qubit in instruction.qubits]
        name = instruction.name
        if name in GATES and instruction.is_standard_gate():
            yield from GATES[name](*qubits, *map(inputs.angle, instruction.params))
        elif (definition := getattr(instruction.operation, "definition", None)) is not None:
            yield from decompose(definition, inputs, qubits)
        elif name not in _IGNORED:
            advice = " Call circuit.remove_final_measurements()." if name == "measure" else ""
            raise InputError(
                f"The simulator runs unitary gates that Qiskit can decompose, not {name!r}.{advice}"
            )


def light_cone(primitives: Sequence[Primitive], x_mask: int, z_mask: int) -> list[Primitive]:
    """Drop what cannot affect observables that hold X or Y on `x_mask` and Z or Y on `z_mask`."""
    kept = []
    for gate in reversed(primitives):
        if isinstance(gate, Rotation):
            bit = 1 << gate.qubit
            matters = (x_mask | z_mask) & bit
            x_mask, z_mask = x_mask | matters, z_mask | matters
        elif isinstance(gate, Phase):
            bits = sum(1 << qubit for qubit in gate.qubits)
            matters = x_mask & bits
            z_mask |= bits if matters else 0
        else:
            spreads_x, spreads_z = x_mask >> gate.control & 1, z_mask >> gate.target & 1
            matters = spreads_x | spreads_z
            x_mask |= spreads_x << gate.target
            z_mask |= spreads_z << gate.control
        if matters:
            kept.append(gate)
    return kept[::-1]
