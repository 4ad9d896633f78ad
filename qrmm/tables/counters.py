"""Columns that count the rows, whatever they are called."""

import numpy as np

_SIGNIFICANCE = 4.5  # in standard deviations
_SURPRISE = 12.0  # minus the logarithm of the chance that no two values are equal


def is_row_counter(values: np.ndarray) -> bool:
    """Whether whole numbers rise or fall with the rows, or number them in any order."""
    # The first values rule out most columns, and are quick to look at.
    if len(values) < 2 or any((part != np.rint(part)).any() for part in (values[:1000], values)):
        return False
    return _is_ordered(values) or _is_numbering(values)


def _is_ordered(values: np.ndarray) -> bool:
    """It may skip, as after a cut, and start again, as where tables were joined."""
    steps = np.diff(values)
    against, along = sorted([np.count_nonzero(steps < 0), np.count_nonzero(steps > 0)])
    # Among unordered rows, the difference of rises and falls has this spread.
    spread = np.sqrt((along + against + 2) / 3)
    mostly = along >= 4 * against and along >= len(values) / 20
    return bool(mostly and along - against > _SIGNIFICANCE * spread)


def _is_numbering(values: np.ndarray) -> bool:
    """All different, in a range so narrow that measured values would have repeated."""
    span = float(values.max()) - float(values.min()) + 1
    expected_repeats = len(values) * (len(values) - 1) / (2 * span)
    return expected_repeats > _SURPRISE and len(np.unique(values)) == len(values)
