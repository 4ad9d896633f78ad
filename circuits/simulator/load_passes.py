"""The pass that loads normalised amplitudes."""

from typing import Any

import numpy as np

from qrmm.circuits.simulator.lanes import (
    Lanes,
    Pointer,
    splat,
    square_root,
)
from qrmm.circuits.simulator.workspace import Workspace, inner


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
