"""Compile gates and observables to the tables that the kernels interpret.

A layer of rotations is applied a few qubits to a pass, and a layer of phases and CNOTs as one
walk. The tables are data, so a new circuit needs no new machine code.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from qrmm.circuits.simulator.angles import Angle
from qrmm.circuits.simulator.cones import (
    Pauli,
    joining_order,
    light_cone,
    members,
    narrower_groups,
    union,
)
from qrmm.circuits.simulator.gates import Cnot, Gate, Load, Phase, Rotation, on_bits
from qrmm.circuits.simulator.schedule import QUBITS_PER_PASS, Schedule, schedule
from qrmm.circuits.simulator.walk import IDLE_BITS, MAX_QUBITS, Factor, factor_pairs, walk_steps

_LONGEST_SUM_BITS = 10  # longer sums in float32 lose accuracy

PASS = np.dtype(
    [
        ("rotations", "i8"),  # how many qubits it rotates; zero for a walk
        ("loads", "i8"),  # whether it sets the amplitudes
        ("amplitudes", "i8"),  # all later ones are still zero
        ("start", "i8"),  # its slots; a walk's second factor begins at "middle"
        ("middle", "i8"),
        ("stop", "i8"),
        ("first_size", "i8"),  # of a walk's tables
        ("second_size", "i8"),
        ("permutes", "i8"),
        ("idle", "i8", IDLE_BITS),  # masks of the qubits that a walk leaves alone, or zeros
        ("outcomes", "i8"),  # how many probabilities a readout gives; zero for Pauli strings
        ("flip", "i8"),  # a readout's X mask
        ("imaginary", "i8"),  # whether a readout's Paulis hold an odd number of Ys
        ("steps", "i8", MAX_QUBITS + 1),
    ]
)
# One state, from |0...0⟩ to its readouts. The first three are where its rows of passes lie.
PART = np.dtype([(name, "i8") for name in ("start", "readouts", "stop", "amplitudes")])


class Program(NamedTuple):
    """A slot is one angle or loaded amplitude of one pass, or one Pauli string of a readout."""

    size: int  # amplitudes in the largest part
    total_size: int
    n_results: int  # float32 numbers for each event
    cost: float
    parts: np.ndarray
    passes: np.ndarray
    # Per slot: the qubit's bit, the amplitude's index, or the Z string in its factor's basis.
    masks: np.ndarray
    constants: np.ndarray  # per slot
    term_slots: np.ndarray  # per linear term of an angle
    term_columns: np.ndarray
    term_coefficients: np.ndarray
    readout_masks: np.ndarray


def states_program(gates: Sequence[Gate], n_qubits: int) -> Program:
    """Gives the real and imaginary part of each amplitude."""
    builder = _Builder()
    builder.add_part(schedule(gates, n_qubits))
    return builder.program(2 << n_qubits)


def outcomes_program(gates: Sequence[Gate], qubits: Sequence[int]) -> Program:
    """Gives partial sums: result i counts towards the outcome i modulo 2 ** len(qubits)."""
    plan, bit_of = _within_cone(gates, [Pauli(0, 1 << qubit) for qubit in qubits])
    bits = [bit_of[qubit] for qubit in qubits]
    bits += [bit for bit in range(plan.width) if bit not in bits][_LONGEST_SUM_BITS:]
    builder = _Builder()
    builder.add_part(plan)
    outputs = [1 << bit for bit in bits]
    builder.readouts.add_walk(plan.width, (Factor(), Factor()), outputs, outcomes=1 << len(bits))
    return builder.program(1 << len(bits))


def paulis_program(gates: Sequence[Gate], paulis: Sequence[Pauli]) -> tuple[Program, list[Pauli]]:
    """The program, and the order in which it returns the Pauli strings."""
    options = [[paulis]]
    if len(groups := narrower_groups(gates, paulis)) > 1:
        options.append(list(groups))
    parts = min(
        ([(group, *_within_cone(gates, group)) for group in option] for option in options),
        key=lambda parts: sum(plan.cost for _, plan, _ in parts),
    )
    builder, order = _Builder(), []
    for group, plan, bit_of in parts:
        moved = {pauli.on_bits(bit_of): pauli for pauli in group}
        builder.add_part(plan)
        order += [moved[pauli] for pauli in _add_readouts(builder.readouts, moved, plan.width)]
    return builder.program(len(order)), order


def _within_cone(gates: Sequence[Gate], paulis: Sequence[Pauli]) -> tuple[Schedule, dict[int, int]]:
    """A schedule for the strings' light cone, and the bit that it gives each qubit."""
    x_mask, z_mask = map(union, zip(*paulis, strict=True))
    gates = light_cone(gates, x_mask, z_mask)
    bit_of = {qubit: bit for bit, qubit in enumerate(joining_order(gates, x_mask | z_mask))}
    return schedule([on_bits(gate, bit_of) for gate in gates], len(bit_of)), bit_of


class _Passes:
    """Adds to `rows`, with slots of its own."""

    def __init__(self, rows: list[np.ndarray]) -> None:
        self._rows = rows
        self.masks: list[int] = []

    def add(self, width: int, masks: Sequence[int], **fields: object) -> None:
        row = np.zeros((), PASS)
        row["amplitudes"], row["start"] = 1 << width, len(self.masks)
        self.masks += masks
        for name, value in {"stop": len(self.masks), **fields}.items():
            row[name] = value
        self._rows.append(row)

    def add_walk(
        self,
        width: int,
        pair: tuple[Factor, Factor],
        outputs: Sequence[int],
        idle: Sequence[int] = (),
        **fields: object,
    ) -> list[int]:
        """Returns the Z strings in slot order."""
        first, second = pair
        self.add(
            width,
            [factor.span[mask] for factor in pair for mask in factor.members],
            middle=len(self.masks) + len(first.members),
            first_size=len(first.span),
            second_size=len(second.span),
            idle=[1 << bit for bit in idle] or 0,
            steps=walk_steps([b for b in range(width) if b not in idle], first, second, outputs),
            **fields,
        )
        return first.members + second.members


class _Builder:
    def __init__(self) -> None:
        self._rows: list[np.ndarray] = []
        self._parts: list[tuple[int, int, Schedule]] = []
        self._angles: list[Angle] = []
        self._gates, self.readouts = _Passes(self._rows), _Passes(self._rows)

    def add_part(self, plan: Schedule) -> None:
        """The readouts that are added next belong to it."""
        start, width, overall = len(self._rows), 0, Angle()
        for gate in plan.layers[0]:
            if isinstance(gate, Load):
                width = _add_load(self._gates, self._angles, gate)
            else:
                overall += gate.angle
        for depth in range(1, max(plan.layers) + 1):
            if depth % 2:
                width = _add_rotations(self._gates, self._angles, plan.layers[depth], width)
            else:
                width = _add_walks(self._gates, self._angles, plan.layers[depth], width, overall)
                overall = Angle()
        _add_walks(self._gates, self._angles, [], width, overall)
        self._parts.append((start, len(self._rows), plan))

    def program(self, n_results: int) -> Program:
        starts, readouts, plans = zip(*self._parts, strict=True)
        sizes = [1 << plan.width for plan in plans]
        terms = [(slot, *t) for slot, a in enumerate(self._angles) for t in a.coefficients.items()]
        slots, columns, coefficients = np.array(terms, float).reshape(-1, 3).T.copy()
        stops = *starts[1:], len(self._rows)
        return Program(
            max(sizes),
            sum(sizes),
            n_results,
            sum(plan.cost for plan in plans),
            np.array(list(zip(starts, readouts, stops, sizes, strict=True)), PART),
            np.array(self._rows, PASS),
            np.array(self._gates.masks, np.int64),
            np.array([angle.constant for angle in self._angles], float),
            slots.astype(np.int64),
            columns.astype(np.int64),
            coefficients,
            np.array(self.readouts.masks, np.int64),
        )


def _add_load(passes: _Passes, angles: list[Angle], load: Load) -> int:
    indices = [0]
    for qubit in load.qubits:
        indices += [index | 1 << qubit for index in indices]
    passes.add(max(load.qubits) + 1, indices, loads=True)
    angles += load.amplitudes
    return max(load.qubits) + 1


def _add_rotations(passes: _Passes, angles: list[Angle], layer: list[Rotation], width: int) -> int:
    merged: dict[int, Angle] = defaultdict(Angle)
    for qubit, angle in layer:
        merged[qubit] += angle
    qubits = sorted(qubit for qubit, angle in merged.items() if angle)
    # The short group goes first: in the first layer, early passes cover few amplitudes.
    for stop in reversed(range(len(qubits), 0, -QUBITS_PER_PASS)):
        group = qubits[max(stop - QUBITS_PER_PASS, 0) : stop]
        width = max(width, group[-1] + 1)
        passes.add(width, [1 << qubit for qubit in group], rotations=len(group))
        angles += [merged[qubit] for qubit in group]
    return width


def _add_walks(
    passes: _Passes, angles: list[Angle], layer: list[Phase | Cnot], width: int, overall: Angle
) -> int:
    """Rewrite the layer as phases that depend on the incoming index, then one permutation."""
    identity = [1 << qubit for qubit in range(MAX_QUBITS)]
    outputs = identity.copy()
    phases: dict[int, Angle] = defaultdict(Angle, {0: overall})
    reached, busy = (1 << width) - 1, 0
    for gate in layer:
        if isinstance(gate, Cnot):
            outputs[gate.target] ^= outputs[gate.control]
            width = max(width, gate.control + 1, gate.target + 1)
            busy |= 1 << gate.control | 1 << gate.target
        else:
            mask = 0
            for qubit in gate.qubits:
                mask ^= outputs[qubit]
            phases[mask & reached] += gate.angle

    pairs = factor_pairs((mask for mask, angle in phases.items() if angle), width)
    if outputs != identity and not pairs:
        pairs = [(Factor(), Factor())]
    idle = members((1 << width) - 1 & ~union([busy, *phases]))[:IDLE_BITS]
    idle = idle if len(idle) == IDLE_BITS else []
    for position, pair in enumerate(pairs, start=1):
        permutes = position == len(pairs) and outputs != identity
        moves = outputs if permutes else identity
        masks = passes.add_walk(width, pair, moves[:width], idle, permutes=permutes)
        angles += [phases[mask] for mask in masks]
    return width


def _add_readouts(passes: _Passes, paulis: Iterable[Pauli], width: int) -> list[Pauli]:
    """Returns the strings in slot order."""
    groups: dict[tuple[int, int], list[int]] = defaultdict(list)
    for x_mask, z_mask in paulis:
        groups[x_mask, (x_mask & z_mask).bit_count() % 2].append(z_mask)
    order = []
    for (x_mask, imaginary), z_masks in groups.items():
        for pair in factor_pairs(z_masks, width):
            masks = passes.add_walk(width, pair, (), flip=x_mask, imaginary=imaginary)
            order += [Pauli(x_mask, z_mask) for z_mask in masks]
    return order
