"""Passes over the state of one block of events, forward and adjoint.

Amplitude i is `state[2i] + 1j * state[2i + 1]`, with one event in each SIMD lane. Going back,
`adjoint` holds the derivative of the loss with respect to each of those numbers. Each pass adds
up its angles' derivatives and undoes its gates on both vectors, so nothing is stored on the way.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from qrmm.circuits.simulator.lanes import (
    Lanes,
    Pointer,
    advance,
    parity,
    registers,
    small_lanes,
    splat,
)
from qrmm.circuits.simulator.walk import (
    DESTINATION_SHIFT,
    FIRST_SHIFT,
    MAX_QUBITS,
    MAX_TABLE_BITS,
    SECOND_SHIFT,
)

TABLE = 1 << MAX_TABLE_BITS
_POSITION = (1 << MAX_QUBITS) - 1
_SMALLEST_SCALE = 1e-8  # one more pass from here still fits in float32
_PARTIAL_SUM = 1024  # terms; longer sums in float32 lose accuracy, so they are taken in parts

# No wrappers: these run only inside the kernels, and compile faster without.
inner = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy")


class Workspace(NamedTuple):
    cos: Pointer  # per slot
    sin: Pointer
    derivatives: Pointer
    factors: Pointer  # a walk's two complex tables
    sums: Pointer  # a walk's two real tables


@inner
def rescale(source: Pointer, target: Pointer, count: int, scale: Lanes) -> None:
    for i in range(count):
        target[i] = source[i] * scale


def _rotation_pass(count: int, backward: bool) -> Callable[..., Lanes]:
    """Y rotations on `count` qubits. The loops have constant bounds, so they unroll.

    (a, b) → (a - tan × b, b + tan × a) is one fused operation for each number and qubit. The
    cosines are left out: the true vectors are `scale` times the stored ones, and the pass returns
    the new scale. The next walk multiplies it in at no cost.
    """
    size = 1 << count

    @inner
    def rotate(
        state: Pointer, adjoint: Pointer, scale: Lanes, row: Any, masks: np.ndarray, work: Workspace
    ) -> Lanes:
        last = row.stop - 1
        strides = (2 * masks[row.start], 2 * masks[min(row.start + 1, last)], 2 * masks[last])
        held, tan, derivative = registers(size), registers(count), registers(count)
        totals = advance(work.derivatives, row.start)

        def place(member: int) -> int:
            offset = 0
            for q in range(count):
                offset += strides[q] * (member >> q & 1)
            return offset

        def turn(vector: Pointer) -> None:
            for q in range(count):
                for pair in range(size // 2):
                    low = pair + (pair >> q << q)
                    a, b = held[low], held[low + (1 << q)]
                    held[low], held[low + (1 << q)] = a - tan[q] * b, b + tan[q] * a
            for member in range(size):
                vector[place(member)] = held[member]

        cosines = splat(1)
        for q in range(count):
            cos, sin = work.cos[row.start + q], work.sin[row.start + q]
            tan[q] = (splat(0) - sin if backward else sin) / cos
            cosines *= cos
            totals[q] = splat(0)

        rotated_bits, base, numbers = place(size - 1), 0, 2 * row.amplitudes
        for _ in range(0, numbers, _PARTIAL_SUM):
            for q in range(count):
                derivative[q] = splat(0)
            for _ in range(min(numbers, _PARTIAL_SUM) // size):
                psi, lam = advance(state, base), advance(adjoint, base)
                for member in range(size):
                    held[member] = psi[place(member)]
                if backward:
                    for member in range(size):
                        value = lam[place(member)]
                        for q in range(count):
                            if member >> q & 1:
                                derivative[q] += value * held[member ^ 1 << q]
                            else:
                                derivative[q] -= value * held[member ^ 1 << q]
                turn(psi)
                if backward:
                    for member in range(size):
                        held[member] = lam[place(member)]
                    turn(lam)
                base = (base | rotated_bits) + 1 & ~rotated_bits
            for q in range(count):
                totals[q] += derivative[q] * scale * scale
        return scale * cosines

    return rotate


def _rotations(backward: bool) -> Callable[..., Lanes]:
    one, two, three = (_rotation_pass(count, backward) for count in (1, 2, 3))

    @inner
    def rotate(
        state: Pointer, adjoint: Pointer, scale: Lanes, row: Any, masks: np.ndarray, work: Workspace
    ) -> Lanes:
        if row.rotations == 3:
            scale = three(state, adjoint, scale, row, masks, work)
        elif row.rotations == 2:
            scale = two(state, adjoint, scale, row, masks, work)
        else:
            scale = one(state, adjoint, scale, row, masks, work)
        near_overflow, factor = small_lanes(scale, splat(_SMALLEST_SCALE))
        if near_overflow:
            rescale(state, state, 2 * row.amplitudes, factor)
            if backward:
                rescale(adjoint, adjoint, 2 * row.amplitudes, factor)
        return scale / factor

    return rotate


rotate, unrotate = _rotations(backward=False), _rotations(backward=True)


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
def clear(vector: Pointer, count: int) -> None:
    for i in range(count):
        vector[i] = splat(0)


@inner
def _build_factor(
    table: Pointer, scale: Lanes, start: int, stop: int, masks: np.ndarray, work: Workspace
) -> None:
    """Multiply the slots' phases into a table, which doubles at each new basis string."""
    _store(table, 0, (scale, splat(0)))
    size = 1
    for slot in range(start, stop):
        cos, sin, mask = work.cos[slot], work.sin[slot], masks[slot]
        if mask == size:
            for i in range(size):
                entry = _load(table, i)
                _store(table, i, _times((cos, sin), entry))
                _store(table, i + size, _conjugate_times((cos, sin), entry))
            size *= 2
        else:
            for i in range(size):
                signed = sin * splat(1 - 2 * parity(i & mask))
                _store(table, i, _times((cos, signed), _load(table, i)))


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
    return min(row.amplitudes, max(_PARTIAL_SUM, 32 * min(row.first_size, row.second_size))) - 1


@inner
def walk(
    state: Pointer, result: Pointer, scale: Lanes, row: Any, masks: np.ndarray, work: Workspace
) -> None:
    _build_factors(scale, row, masks, work)
    steps, indices = row.steps, 0
    for counter in range(1, row.amplitudes + 1):
        position, destination, first, second = _unpack(indices)
        phase = _times(_load(work.factors, first), _load(work.factors, second))
        _store(result, destination, _times(phase, _load(state, position)))
        indices ^= steps[np.uint64(trailing_zeros(counter))]


@inner
def unwalk(
    vectors: tuple[Pointer, Pointer],
    results: tuple[Pointer, Pointer],
    scale: Lanes,
    row: Any,
    masks: np.ndarray,
    work: Workspace,
) -> None:
    """Undo a walk on the state and the adjoint."""
    _build_factors(scale, row, masks, work)
    part_mask = _start_sums(row, work.sums, work.derivatives)
    steps, indices = row.steps, 0
    for counter in range(1, row.amplitudes + 1):
        position, destination, first, second = _unpack(indices)
        psi, lam = _load(vectors[0], destination), _load(vectors[1], destination)
        phase = _times(_load(work.factors, first), _load(work.factors, second))
        derivative = _conjugate_times(psi, lam)[1]
        work.sums[first] += derivative
        work.sums[second] += derivative
        _store(results[0], position, _conjugate_times(phase, psi))
        _store(results[1], position, _conjugate_times(phase, lam))
        indices ^= steps[np.uint64(trailing_zeros(counter))]
        if not counter & part_mask:
            _sums_to_slots(row, masks, work.sums, work.derivatives)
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
