"""What all passes over the state of one block of events share, forward and adjoint.

Amplitude i is `state[2i] + 1j * state[2i + 1]`, with one event in each SIMD lane. Going back,
`adjoint` holds the derivative of the loss with respect to each of those numbers. Each pass adds
up its angles' derivatives and undoes its gates on both vectors, so nothing is stored on the way.
"""

from typing import NamedTuple

import numba

from qrmm.circuits.simulator.lanes import (
    Lanes,
    Pointer,
    splat,
)
from qrmm.circuits.simulator.walk import (
    MAX_TABLE_BITS,
)

TABLE = 1 << MAX_TABLE_BITS
PARTIAL_SUM = 1024  # terms; longer sums in float32 lose accuracy, so they are taken in parts

# These run only inside the kernels. They compile faster without wrappers, and run faster without
# counting references to arrays.
INNER = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
inner = numba.njit(**INNER, error_model="numpy")
inlined = numba.njit(**INNER, error_model="numpy", forceinline=True)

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


@inner
def clear(vector: Pointer, count: int) -> None:
    for i in range(count):
        vector[i] = splat(0)
