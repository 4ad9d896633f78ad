"""Which gates and qubits can affect which. Sets of qubits are bit masks."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from qrmm.circuits.simulator.gates import Cnot, Gate, Phase, Rotation, qubits_of
from qrmm.circuits.simulator.walk import MAX_QUBITS


class Pauli(NamedTuple):
    x_mask: int
    z_mask: int

    def on_bits(self, bit_of: Mapping[int, int]) -> "Pauli":
        return Pauli(*(union(1 << bit_of[qubit] for qubit in members(mask)) for mask in self))


class Needs(NamedTuple):
    """The qubits in the past light cone of each gate, and of a final X or Z on each qubit."""

    gates: list[int]
    x: list[int]
    z: list[int]


def union(masks: Iterable[int]) -> int:
    return reduce(or_, masks, 0)


def members(mask: int) -> list[int]:
    found = []
    while mask:
        lowest = mask & -mask
        found.append(lowest.bit_length() - 1)
        mask ^= lowest
    return found


def light_cone(gates: Sequence[Gate], x_mask: int, z_mask: int) -> list[Gate]:
    """Drop what cannot affect observables that hold X or Y on `x_mask` and Z or Y on `z_mask`."""
    kept = []
    for gate in reversed(gates):
        bits = sum(1 << qubit for qubit in qubits_of(gate))
        if isinstance(gate, Phase):
            matters = x_mask & bits
            z_mask |= bits if matters else 0
        elif isinstance(gate, Cnot):
            spreads_x, spreads_z = x_mask >> gate.control & 1, z_mask >> gate.target & 1
            matters = spreads_x | spreads_z
            x_mask |= spreads_x << gate.target
            z_mask |= spreads_z << gate.control
        else:
            matters = (x_mask | z_mask) & bits
            x_mask, z_mask = x_mask | matters, z_mask | matters
        if matters:
            kept.append(gate)
    return kept[::-1]


def needs(gates: Sequence[Gate], measured: int = 0) -> Needs:
    """A gate commutes with every earlier one that needs a qubit which it does not."""
    highest = max((qubit for gate in gates for qubit in qubits_of(gate)), default=0)
    n_qubits = max(highest + 1, measured.bit_length())
    x, z = ([1 << qubit for qubit in range(n_qubits)] for _ in "xz")
    found = []
    for gate in gates:
        if isinstance(gate, Rotation):
            mask = z[gate.qubit] = x[gate.qubit]
        elif isinstance(gate, Cnot):
            mask = x[gate.target] = z[gate.target] = z[gate.control] | x[gate.target]
            x[gate.control] |= mask
        else:
            mask = union(z[qubit] for qubit in gate.qubits)
            for qubit in gate.qubits:
                x[qubit] |= mask
                z[qubit] |= 0 if isinstance(gate, Phase) else mask
        found.append(mask)
    return Needs(found, x, z)


def cones_of(gates: Sequence[Gate], paulis: Sequence[Pauli]) -> dict[Pauli, int]:
    """The qubits in each string's past light cone."""
    _, x, z = needs(gates, union(pauli.x_mask | pauli.z_mask for pauli in paulis))
    return {
        pauli: union([*(x[q] for q in members(pauli[0])), *(z[q] for q in members(pauli[1]))])
        for pauli in paulis
    }


def narrower_groups(gates: Sequence[Gate], paulis: Sequence[Pauli]) -> list[list[Pauli]]:
    """The strings grouped by light cone, if those states together are no larger than the whole."""
    cones = cones_of(gates, paulis)
    groups: dict[int, list[Pauli]] = {}
    room = 1 << union(cones.values()).bit_count()
    for pauli, cone in sorted(cones.items(), key=lambda item: -item[1].bit_count()):
        home = next((wider for wider in groups if cone | wider == wider), cone)
        if home not in groups:
            room -= 1 << cone.bit_count()
            if room < 0 or len(groups) == 2 * MAX_QUBITS:
                return []
        groups.setdefault(home, []).append(pauli)
    return list(groups.values())


def joining_order(gates: Sequence[Gate], measured: int) -> list[int]:
    """The qubits in use, ordered so that the later ones are needed by the fewest gates."""
    counts = Counter(needs(gates).gates)
    left, order = members(union(counts) | measured)[::-1], []
    while left:
        last = min(left, key=lambda q: sum(n for mask, n in counts.items() if mask >> q & 1))
        counts = Counter({mask: n for mask, n in counts.items() if not mask >> last & 1})
        left.remove(last)
        order.append(last)
    return order[::-1]
