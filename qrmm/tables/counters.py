"""Columns that count the rows, whatever they are called."""

import numpy as np

_SIGNIFICANCE = 4.5  # in standard deviations
_MANY_VALUES = 50
_SURPRISE = 12.0  # minus the logarithm of the chance that no two values are equal


def is_row_counter(values: np.ndarray) -> bool:
    """Whether whole numbers rise or fall with the rows, or number them in any order."""
    # The first values rule out most columns, and are quick to look at.
    if any((np.abs(part - np.rint(part)) > 0).any() for part in (values[:1000], values)):
        return False
    present = values[~np.isnan(values)]
    return len(present) > max(1, len(values) / 2) and (
        _is_ordered(present) or _is_numbering(present)
    )


def _is_ordered(values: np.ndarray) -> bool:
    """It may skip, as after a cut, and start again, as where tables were joined."""
    steps = np.diff(values)
    against, along = sorted([np.count_nonzero(steps < 0), np.count_nonzero(steps > 0)])
    # Among unordered rows, the difference of rises and falls has this spread.
    spread = np.sqrt((along + against + 2) / 3)
    # A sorted measurement repeats its values. A counter does so only if it counts in steps of
    # one, or is too large for single precision.
    may_repeat = np.abs(steps).max() == 1 or np.abs(values).max() > 2**24
    mostly = along >= 4 * against and along >= len(values) * (0.05 if may_repeat else 0.75)
    return bool(mostly and along - against > _SIGNIFICANCE * spread)


def _is_numbering(values: np.ndarray) -> bool:
    """Each value as often as the next, in a range so narrow that measured ones would differ."""
    span = float(values.max()) - float(values.min()) + 1
    counts = np.unique(values, return_counts=True)[1]
    if counts.max() == 1:
        return len(values) * (len(values) - 1) / (2 * span) > _SURPRISE
    # Tables that were joined and shuffled: each counts up to its own length.
    return len(counts) == span >= _MANY_VALUES and bool((np.diff(counts) <= 0).all())
