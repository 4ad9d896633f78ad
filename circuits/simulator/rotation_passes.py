"""Passes of Y rotations."""

from collections.abc import Callable
from typing import Any

import numpy as np

from qrmm.circuits.simulator.lanes import (
    Lanes,
    Pointer,
    advance,
    registers,
    small_lanes,
    splat,
)
from qrmm.circuits.simulator.workspace import (
    PARTIAL_SUM,
    Workspace,
    clear,
    inlined,
    inner,
    rescale,
)

_SMALLEST_SCALE = 1e-8  # one more pass from here still fits in float32
Strides = tuple[int, int, int]  # of the qubits in one pass


@inlined
def _place(strides: Strides, member: int) -> int:
    return strides[0] * (member & 1) + strides[1] * (member >> 1 & 1) + strides[2] * (member >> 2)


def _rotation_passes(count: int) -> tuple[Callable[..., Lanes], Callable[..., Lanes]]:
    """Y rotations on `count` qubits, forward and back. Loops with constant bounds unroll.

    (a, b) → (a - tan × b, b + tan × a) is one fused operation for each number and qubit. The
    cosines are left out: the true vectors are `scale` times the stored ones, and the pass returns
    the new scale. The next walk multiplies it in at no cost.
    """
    size = 1 << count

    @inlined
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

    @inlined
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
        for _ in range(0, numbers, PARTIAL_SUM):
            for q in range(count):
                derivative[q] = splat(0)
            for _ in range(min(numbers, PARTIAL_SUM) // size):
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
