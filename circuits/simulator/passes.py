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
    square_root,
)
from qrmm.circuits.simulator.walk import (
    DESTINATION_SHIFT,
    FIRST_SHIFT,
    IDLE_BITS,
    MAX_QUBITS,
    MAX_TABLE_BITS,
    SECOND_SHIFT,
)

TABLE = 1 << MAX_TABLE_BITS
_POSITION = (1 << MAX_QUBITS) - 1
_SMALLEST_SCALE = 1e-8  # one more pass from here still fits in float32
_PARTIAL_SUM = 1024  # terms; longer sums in float32 lose accuracy, so they are taken in parts

# These run only inside the kernels. They compile faster without wrappers, and run faster without
# counting references to arrays.
INNER = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
inner = numba.njit(**INNER, error_model="numpy")
_inlined = numba.njit(**INNER, error_model="numpy", forceinline=True)

Strides = tuple[int, int, int]  # of the qubits in one pass
Pair = tuple[Pointer, Pointer]  # the state and the adjoint


class Workspace(NamedTuple):
    values: Pointer  # per slot
    cos: Pointer
    sin: Pointer
    derivatives: Pointer
    factors: Pointer  # a walk's two complex tables
    sums: Pointer  # a walk's two real tables


@inner
def rescale(source: Pointer, target: Pointer, count: int, scale: Lanes) -> None:
    for i in range(count):
        target[i] = source[i] * scale


@_inlined
def _place(strides: Strides, member: int) -> int:
    return strides[0] * (member & 1) + strides[1] * (member >> 1 & 1) + strides[2] * (member >> 2)


def _rotation_passes(count: int) -> tuple[Callable[..., Lanes], Callable[..., Lanes]]:
    """Y rotations on `count` qubits, forward and back. Loops with constant bounds unroll.

    (a, b) → (a - tan × b, b + tan × a) is one fused operation for each number and qubit. The
    cosines are left out: the true vectors are `scale` times the stored ones, and the pass returns
    the new scale. The next walk multiplies it in at no cost.
    """
    size = 1 << count

    @_inlined
    def turn(vector: Pointer, strides: Strides, tan: Pointer) -> None:
        held = registers(size)
        for member in range(size):
            held[member] = vector[_place(strides, member)]
        for q in range(count):
            for pair in range(size // 2):
                low = pair + (pair >> q << q)
                a, b = held[low], held[low + (1 << q)]
                held[low], held[low + (1 << q)] = a - tan[q] * b, b + tan[q] * a
        for member in range(size):
            vector[_place(strides, member)] = held[member]

    @_inlined
    def prepare(
        row: Any, masks: np.ndarray, work: Workspace, sign: Lanes, tan: Pointer
    ) -> tuple[Strides, Lanes]:
        """Fills in the tangents, and returns the qubits' strides and the product of the cosines."""
        cosines, last = splat(1), row.stop - 1
        for q in range(count):
            tan[q] = sign * work.sin[row.start + q] / work.cos[row.start + q]
            cosines *= work.cos[row.start + q]
        strides = 2 * masks[row.start], 2 * masks[min(row.start + 1, last)], 2 * masks[last]
        return strides, cosines

    @inner
    def forward(
        state: Pointer, adjoint: Pointer, scale: Lanes, row: Any, masks: np.ndarray, work: Workspace
    ) -> Lanes:
        tan = registers(count)
        strides, cosines = prepare(row, masks, work, splat(1), tan)
        rotated_bits, base = _place(strides, size - 1), 0
        for _ in range(2 * row.amplitudes // size):
            turn(advance(state, base), strides, tan)
            base = (base | rotated_bits) + 1 & ~rotated_bits
        return scale * cosines

    @inner
    def backward(
        state: Pointer, adjoint: Pointer, scale: Lanes, row: Any, masks: np.ndarray, work: Workspace
    ) -> Lanes:
        tan, derivative, totals = (
            registers(count),
            registers(count),
            advance(work.derivatives, row.start),
        )
        strides, cosines = prepare(row, masks, work, splat(-1), tan)
        rotated_bits, base, numbers = _place(strides, size - 1), 0, 2 * row.amplitudes
        clear(totals, count)
        for _ in range(0, numbers, _PARTIAL_SUM):
            for q in range(count):
                derivative[q] = splat(0)
            for _ in range(min(numbers, _PARTIAL_SUM) // size):
                psi, lam = advance(state, base), advance(adjoint, base)
                for member in range(size):
                    for q in range(count):
                        term = lam[_place(strides, member)] * psi[_place(strides, member ^ 1 << q)]
                        if member >> q & 1:
                            derivative[q] += term
                        else:
                            derivative[q] -= term
                turn(psi, strides, tan)
                turn(lam, strides, tan)
                base = (base | rotated_bits) + 1 & ~rotated_bits
            for q in range(count):
                totals[q] += derivative[q] * scale * scale
        return scale * cosines

    return forward, backward


_ROTATION_PASSES = [_rotation_passes(count) for count in (1, 2, 3)]


def _rotations(backward: bool) -> Callable[..., Lanes]:
    one, two, three = (pair[backward] for pair in _ROTATION_PASSES)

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
    return min(row.amplitudes, max(_PARTIAL_SUM, 32 * min(row.first_size, row.second_size))) - 1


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
def _inverse_norm(row: Any, values: Pointer) -> Lanes:
    squares = splat(0)
    for slot in range(row.start, row.stop):
        squares += values[slot] * values[slot]
    return square_root(squares) / squares  # NaN if the sum overflows, as well as if it is zero


@inner
def load(state: Pointer, row: Any, masks: np.ndarray, work: Workspace) -> None:
    factor = _inverse_norm(row, work.values)
    for slot in range(row.start, row.stop):
        state[2 * masks[slot]] = work.values[slot] * factor


@inner
def unload(adjoint: Pointer, scale: Lanes, row: Any, masks: np.ndarray, work: Workspace) -> None:
    """Normalising removes the part of the adjoint that lies along the state."""
    factor, along = _inverse_norm(row, work.values), splat(0)
    for slot in range(row.start, row.stop):
        along += adjoint[2 * masks[slot]] * (work.values[slot] * factor)
    for slot in range(row.start, row.stop):
        across = adjoint[2 * masks[slot]] - along * (work.values[slot] * factor)
        work.derivatives[slot] = across * scale * factor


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
