"""Passes that walk over the amplitudes: phases with a permutation, and readouts."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from qrmm.circuits.simulator.lanes import (
    Lanes,
    Pointer,
    advance,
    parity,
    registers,
    splat,
)
from qrmm.circuits.simulator.walk import (
    DESTINATION_SHIFT,
    FIRST_SHIFT,
    IDLE_BITS,
    MAX_QUBITS,
    SECOND_SHIFT,
)
from qrmm.circuits.simulator.workspace import (
    PARTIAL_SUM,
    TABLE,
    Pair,
    Workspace,
    clear,
    inner,
)

_POSITION = (1 << MAX_QUBITS) - 1


@inner
def _load(vector: Pointer, index: int) -> tuple[Lanes, Lanes]:
    return vector[2 * index], vector[2 * index + 1]


@inner
def _store(vector: Pointer, index: int, value: tuple[Lanes, Lanes]) -> None:
    vector[2 * index], vector[2 * index + 1] = value


@inner
def _times(a: tuple[Lanes, Lanes], b: tuple[Lanes, Lanes]) -> tuple[Lanes, Lanes]:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


@inner
def _conjugate_times(a: tuple[Lanes, Lanes], b: tuple[Lanes, Lanes]) -> tuple[Lanes, Lanes]:
    return a[0] * b[0] + a[1] * b[1], a[0] * b[1] - a[1] * b[0]


@inner
def _unpack(indices: int) -> tuple[int, int, int, int]:
    """Position, destination, and the index into each table. The second follows the first."""
    return (
        indices & _POSITION,
        indices >> DESTINATION_SHIFT & _POSITION,
        indices >> FIRST_SHIFT & TABLE - 1,
        (indices >> SECOND_SHIFT) + TABLE,
    )


@inner
def _build_factor(
    table: Pointer, scale: Lanes, start: int, stop: int, masks: np.ndarray, work: Workspace
) -> None:
    """Multiply the slots' phases into a table, which doubles at each new basis string."""
    _store(table, 0, (scale, splat(0)))
    size, signed = 1, registers(2)
    for slot in range(start, stop):
        cos, sin, mask = work.cos[slot], work.sin[slot], masks[slot]
        if mask == size:
            for i in range(size):
                entry = _load(table, i)
                _store(table, i, _times((cos, sin), entry))
                _store(table, i + size, _conjugate_times((cos, sin), entry))
            size *= 2
        else:
            signed[0], signed[1] = sin, splat(0) - sin
            for i in range(size):
                _store(table, i, _times((cos, signed[parity(i & mask)]), _load(table, i)))


@inner
def _build_factors(scale: Lanes, row: Any, masks: np.ndarray, work: Workspace) -> None:
    _build_factor(work.factors, scale, row.start, row.middle, masks, work)
    _build_factor(advance(work.factors, 2 * TABLE), splat(1), row.middle, row.stop, masks, work)


@inner
def _walsh_transform(table: Pointer, size: int) -> None:
    """table[m] becomes Σ table[i] × (-1)^parity(i & m)."""
    half = 1
    while half < size:
        low = 0
        while low < size:
            a, b = table[low], table[low + half]
            table[low], table[low + half] = a + b, a - b
            low = (low | half) + 1 & ~half
        half *= 2


@inner
def _clear_tables(row: Any, tables: Pointer) -> None:
    clear(tables, row.first_size)
    clear(advance(tables, TABLE), row.second_size)


@inner
def _transform_tables(row: Any, tables: Pointer) -> None:
    _walsh_transform(tables, row.first_size)
    _walsh_transform(advance(tables, TABLE), row.second_size)


@inner
def _table_index(row: Any, masks: np.ndarray, slot: int) -> int:
    return masks[slot] + (TABLE if slot >= row.middle else 0)


@inner
def _sums_to_slots(row: Any, masks: np.ndarray, sums: Pointer, slots: Pointer) -> None:
    """Add each slot's signed sum over the table, and start the table afresh."""
    _transform_tables(row, sums)
    for slot in range(row.start, row.stop):
        slots[slot] += sums[_table_index(row, masks, slot)]
    _clear_tables(row, sums)


@inner
def _start_sums(row: Any, sums: Pointer, slots: Pointer) -> int:
    """Returns a mask that is zero for the counters at which a partial sum is complete."""
    _clear_tables(row, sums)
    clear(advance(slots, row.start), row.stop - row.start)
    return min(row.amplitudes, max(PARTIAL_SUM, 32 * min(row.first_size, row.second_size))) - 1


def _walk_passes(idle_bits: int) -> tuple[Callable[..., None], Callable[..., None]]:
    """Phases, then a permutation. A step serves the amplitudes that differ only in idle qubits."""
    size = 1 << idle_bits

    @inner
    def place(idle: tuple[int, int], member: int) -> int:
        return idle[0] * (member & 1) + idle[1] * (member >> 1)

    @inner
    def forward(state: Pointer, result: Pointer, row: Any, work: Workspace) -> None:
        steps, indices, idle = row.steps, 0, (row.idle[0], row.idle[1])
        for counter in range(1, (row.amplitudes >> idle_bits) + 1):
            position, destination, first, second = _unpack(indices)
            phase = _times(_load(work.factors, first), _load(work.factors, second))
            for member in range(size):
                at = place(idle, member)
                _store(result, destination + at, _times(phase, _load(state, position + at)))
            indices ^= steps[np.uint64(trailing_zeros(counter))]

    @inner
    def backward(
        vectors: Pair, results: Pair, row: Any, masks: np.ndarray, work: Workspace
    ) -> None:
        part_mask = _start_sums(row, work.sums, work.derivatives) >> idle_bits
        steps, indices, idle = row.steps, 0, (row.idle[0], row.idle[1])
        for counter in range(1, (row.amplitudes >> idle_bits) + 1):
            position, destination, first, second = _unpack(indices)
            phase = _times(_load(work.factors, first), _load(work.factors, second))
            derivative = splat(0)
            for member in range(size):
                at = place(idle, member)
                psi, lam = _load(vectors[0], destination + at), _load(vectors[1], destination + at)
                derivative = derivative + psi[0] * lam[1] - psi[1] * lam[0]
                _store(results[0], position + at, _conjugate_times(phase, psi))
                _store(results[1], position + at, _conjugate_times(phase, lam))
            work.sums[first] += derivative
            work.sums[second] += derivative
            indices ^= steps[np.uint64(trailing_zeros(counter))]
            if not counter & part_mask:
                _sums_to_slots(row, masks, work.sums, work.derivatives)

    return forward, backward


(_walk_singly, _unwalk_singly), (_walk_shared, _unwalk_shared) = map(_walk_passes, (0, IDLE_BITS))


@inner
def walk(
    state: Pointer, result: Pointer, scale: Lanes, row: Any, masks: np.ndarray, work: Workspace
) -> None:
    _build_factors(scale, row, masks, work)
    if row.idle[0]:
        _walk_shared(state, result, row, work)
    else:
        _walk_singly(state, result, row, work)


@inner
def unwalk(
    vectors: Pair, results: Pair, scale: Lanes, row: Any, masks: np.ndarray, work: Workspace
) -> None:
    """Undo a walk on the state and the adjoint."""
    _build_factors(scale, row, masks, work)
    if row.idle[0]:
        _unwalk_shared(vectors, results, row, masks, work)
    else:
        _unwalk_singly(vectors, results, row, masks, work)
    for slot in range(row.start, row.stop):
        work.derivatives[slot] *= scale * scale


@inner
def read_out(state: Pointer, row: Any, masks: np.ndarray, sums: Pointer, results: Pointer) -> None:
    """The real or imaginary part of ⟨ψ| X^flip Z^mask |ψ⟩, for each slot."""
    part_mask = _start_sums(row, sums, results)
    steps, indices, flip, imaginary = row.steps, 0, row.flip, row.imaginary
    for counter in range(1, row.amplitudes + 1):
        position, _, first, second = _unpack(indices)
        product = _conjugate_times(_load(state, position ^ flip), _load(state, position))
        part = product[1] if imaginary else product[0]
        sums[first] += part
        sums[second] += part
        indices ^= steps[np.uint64(trailing_zeros(counter))]
        if not counter & part_mask:
            _sums_to_slots(row, masks, sums, results)


@inner
def seed_adjoint(
    state: Pointer, adjoint: Pointer, row: Any, masks: np.ndarray, sums: Pointer, upstream: Pointer
) -> None:
    """Add the derivative of Σ upstream[slot] × `read_out`'s result to the adjoint."""
    _clear_tables(row, sums)
    for slot in range(row.start, row.stop):
        sums[_table_index(row, masks, slot)] = splat(2) * upstream[slot]
    _transform_tables(row, sums)
    steps, indices, flip, imaginary = row.steps, 0, row.flip, row.imaginary
    for counter in range(1, row.amplitudes + 1):
        position, _, first, second = _unpack(indices)
        weight = sums[first] + sums[second]
        psi, lam = _load(state, position ^ flip), _load(adjoint, position)
        if imaginary:
            _store(adjoint, position, (lam[0] - weight * psi[1], lam[1] + weight * psi[0]))
        else:
            _store(adjoint, position, (lam[0] + weight * psi[0], lam[1] + weight * psi[1]))
        indices ^= steps[np.uint64(trailing_zeros(counter))]


@inner
def read_outcomes(state: Pointer, row: Any, results: Pointer) -> None:
    """Add each amplitude's probability to the outcome that is its destination."""
    clear(results, row.outcomes)
    steps, indices = row.steps, 0
    for counter in range(1, row.amplitudes + 1):
        position, outcome, _, _ = _unpack(indices)
        real, imaginary = _load(state, position)
        results[outcome] += real * real + imaginary * imaginary
        indices ^= steps[np.uint64(trailing_zeros(counter))]


@inner
def seed_from_outcomes(state: Pointer, adjoint: Pointer, row: Any, upstream: Pointer) -> None:
    steps, indices = row.steps, 0
    for counter in range(1, row.amplitudes + 1):
        position, outcome, _, _ = _unpack(indices)
        psi, weight = _load(state, position), splat(2) * upstream[outcome]
        _store(adjoint, position, (weight * psi[0], weight * psi[1]))
        indices ^= steps[np.uint64(trailing_zeros(counter))]
