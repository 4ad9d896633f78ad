"""Compile primitives and observables to the tables that the kernels interpret.

Gates are scheduled into alternating layers. An odd layer holds real Y rotations, applied a few
qubits to a pass. An even layer holds all phases and CNOTs between two of those, applied as one
walk. The tables are data, so a new circuit needs no new machine code.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from qrmm.circuits.simulator.angles import Angle
from qrmm.circuits.simulator.gates import Cnot, Phase, Primitive, Rotation
from qrmm.circuits.simulator.walk import MAX_QUBITS, Factor, factor_pairs, walk_steps

QUBITS_PER_PASS = 3

PASS = np.dtype(
    [
        ("rotations", "i8"),  # how many qubits it rotates; zero for a walk
        ("amplitudes", "i8"),  # all later ones are still zero
        ("start", "i8"),  # its slots; a walk's second factor begins at "middle"
        ("middle", "i8"),
        ("stop", "i8"),
        ("first_size", "i8"),  # of a walk's tables
        ("second_size", "i8"),
        ("permutes", "i8"),
        ("flip", "i8"),  # a readout's X mask
        ("imaginary", "i8"),  # whether a readout's Paulis hold an odd number of Ys
        ("steps", "i8", MAX_QUBITS + 1),
    ]
)


class Program(NamedTuple):
    """A slot is one angle of one pass, or one Pauli string of a readout."""

    size: int  # amplitudes
    passes: np.ndarray
    masks: np.ndarray  # per slot: the qubit's bit, or the Z string in its factor's basis
    constants: np.ndarray  # per slot
    term_slots: np.ndarray  # per linear term of an angle
    term_columns: np.ndarray
    term_coefficients: np.ndarray
    readouts: np.ndarray
    readout_masks: np.ndarray


class Pauli(NamedTuple):
    x_mask: int
    z_mask: int


def compile_program(
    primitives: Iterable[Primitive], n_qubits: int, paulis: Iterable[Pauli] = ()
) -> tuple[Program, list[Pauli]]:
    """The program, and the order in which it returns the Pauli strings."""
    gates = _Passes()
    angles: list[Angle] = []
    width = 0
    layers, global_phase = _schedule(primitives, n_qubits)
    for depth in range(1, max(layers, default=0) + 2):
        if depth % 2:
            width = _add_rotations(gates, angles, layers[depth], width)
        else:
            width = _add_walks(gates, angles, layers[depth], width, global_phase)
            global_phase = Angle()
    _add_walks(gates, angles, [], width, global_phase)

    readouts, order = _readouts(paulis, n_qubits)
    terms = [(slot, *term) for slot, a in enumerate(angles) for term in a.coefficients.items()]
    slots, columns, coefficients = np.array(terms, float).reshape(-1, 3).T.copy()
    program = Program(
        1 << n_qubits,
        *gates.tables(),
        np.array([angle.constant for angle in angles], float),
        slots.astype(np.int64),
        columns.astype(np.int64),
        coefficients,
        *readouts.tables(),
    )
    return program, order


class _Passes:
    def __init__(self) -> None:
        self._rows: list[np.ndarray] = []
        self._masks: list[int] = []

    def add(self, width: int, masks: Sequence[int], **fields: object) -> None:
        row = np.zeros((), PASS)
        row["amplitudes"], row["start"] = 1 << width, len(self._masks)
        self._masks += masks
        for name, value in {"stop": len(self._masks), **fields}.items():
            row[name] = value
        self._rows.append(row)

    def add_walk(
        self, width: int, pair: tuple[Factor, Factor], outputs: Sequence[int], **fields: object
    ) -> list[int]:
        """Returns the Z strings in slot order."""
        first, second = pair
        self.add(
            width,
            [factor.span[mask] for factor in pair for mask in factor.members],
            middle=len(self._masks) + len(first.members),
            first_size=len(first.span),
            second_size=len(second.span),
            steps=walk_steps(width, first, second, outputs),
            **fields,
        )
        return first.members + second.members

    def tables(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(self._rows, PASS), np.array(self._masks, np.int64)


def _schedule(primitives: Iterable[Primitive], n_qubits: int) -> tuple[dict[int, list], Angle]:
    """Put each gate in the earliest layer of its kind. Layer 0 acts on |0...0⟩ as a phase."""
    layers: dict[int, list] = defaultdict(list)
    reached = [0] * n_qubits
    global_phase = Angle()
    for gate in primitives:
        if not isinstance(gate, Cnot) and not gate.angle:
            continue
        qubits = (
            gate if isinstance(gate, Cnot) else gate[0] if isinstance(gate, Phase) else gate[:1]
        )
        depth = max((reached[qubit] for qubit in qubits), default=0)
        depth += (depth + isinstance(gate, Rotation)) % 2
        if depth:
            layers[depth].append(gate)
        elif isinstance(gate, Phase):
            global_phase += gate.angle
        for qubit in qubits:
            reached[qubit] = depth
    return layers, global_phase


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
    reached = (1 << width) - 1
    for gate in layer:
        if isinstance(gate, Cnot):
            outputs[gate.target] ^= outputs[gate.control]
            width = max(width, gate.control + 1, gate.target + 1)
        else:
            mask = 0
            for qubit in gate.qubits:
                mask ^= outputs[qubit]
            phases[mask & reached] += gate.angle

    pairs = factor_pairs((mask for mask, angle in phases.items() if angle), width)
    if outputs != identity and not pairs:
        pairs = [(Factor(), Factor())]
    for position, pair in enumerate(pairs, start=1):
        permutes = position == len(pairs) and outputs != identity
        masks = passes.add_walk(width, pair, outputs if permutes else identity, permutes=permutes)
        angles += [phases[mask] for mask in masks]
    return width


def _readouts(paulis: Iterable[Pauli], n_qubits: int) -> tuple[_Passes, list[Pauli]]:
    groups: dict[tuple[int, int], list[int]] = defaultdict(list)
    for x_mask, z_mask in paulis:
        groups[x_mask, (x_mask & z_mask).bit_count() % 2].append(z_mask)
    passes, order = _Passes(), []
    for (x_mask, imaginary), z_masks in groups.items():
        for pair in factor_pairs(z_masks, n_qubits):
            masks = passes.add_walk(n_qubits, pair, (), flip=x_mask, imaginary=imaginary)
            order += [Pauli(x_mask, z_mask) for z_mask in masks]
    return passes, order
