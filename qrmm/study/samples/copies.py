"""Telling copies of an event from different events that happen to be equal.

In a few discrete columns, equal rows are honest ties: they must be spread over the split like any
others. So for each repeated row we estimate the chance that another event has just these values.
"""

import numpy as np

from qrmm.core.rows import row_hashes
from qrmm.study.samples.sample import Sample

_DISCRETE_LEVELS = 50
_COMMON_SHARE = 0.05  # a value that this many rows have is a default, such as -999
_IMPOSSIBLE = 1e-25  # a chance below which more columns need not be looked at
# The most events that may be expected to share a row by chance, if its repeats count as copies:
_EXPECTED_FOR_COPIES, _EXPECTED_FOR_OVERLAP = 0.2, 0.01


def copy_groups(sample: Sample) -> np.ndarray:
    """A number for each event, from 0 up. Copies of one event have the same."""
    values, hashes = sample.table.values, row_hashes(sample.table.values)
    _, first, kind, counts = np.unique(hashes, True, True, True)
    repeated = np.flatnonzero(counts > 1)
    chance = _chance_of_a_tie(values, first, first[repeated])
    # Columns that depend on each other make ties likelier than estimated. Those are frequent.
    is_rare = (counts[repeated] < 0.02 * len(values)) | (chance * len(values) < 1e-6)
    is_copy = np.zeros(len(first), bool)
    is_copy[repeated] = is_rare & (chance * len(first) < _EXPECTED_FOR_COPIES)
    return np.unique(np.where(is_copy[kind], hashes, sample.identities), return_inverse=True)[1]


def count_shared(first: Sample, second: Sample) -> int:
    """How many events of `second` are also in `first`, under the same identity or another."""
    shared = np.isin(second.identities, first.identities)
    hashes = [row_hashes(sample.table.values) for sample in (first, second)]
    equal = np.flatnonzero(np.isin(hashes[1], hashes[0]) & ~shared)
    if not len(equal):
        return int(shared.sum())
    values = np.vstack([first.table.values, second.table.values])
    distinct = np.unique(np.concatenate(hashes), return_index=True)[1]
    chance = _chance_of_a_tie(values, distinct, len(first.table) + equal)
    unlikely = chance * len(distinct) < _EXPECTED_FOR_OVERLAP
    if not _are_many(equal[unlikely], hashes):
        unlikely = chance * len(first.table) * len(second.table) < 1e-9
    return int(shared.sum() + unlikely.sum())


def _are_many(rows: np.ndarray, hashes: list[np.ndarray]) -> bool:
    """Far more than the few unlikely ties that large samples are bound to have."""
    smaller = min(len(np.unique(own)) for own in hashes)
    return len(np.unique(hashes[1][rows])) >= max(10, 0.2 * smaller)


def _chance_of_a_tie(values: np.ndarray, distinct: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each of `rows`, the chance that an independent event equals it in every column."""
    chance = np.ones(len(rows))
    for column in values.T:
        own = column[rows]
        # A zero or a gap says that something is absent, which many events have in common.
        telling = np.flatnonzero((chance > _IMPOSSIBLE) & (own != 0) & ~np.isnan(own))
        if len(telling):
            chance[telling] *= _chance_of_a_value(column, distinct, own[telling])
    return chance


def _chance_of_a_value(column: np.ndarray, distinct: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    present = column[distinct][~np.isnan(column[distinct])]
    levels, counts = np.unique(present, return_counts=True)
    position = np.searchsorted(levels, wanted)
    share = counts[position] / len(distinct)
    if len(levels) <= _DISCRETE_LEVELS and (levels == np.round(levels, 3)).all():
        return np.sqrt(share)  # discrete columns tend to go together, so each counts half
    if len(levels) == 1:
        return share
    # Between a value and its neighbours lie others that the column could have held.
    gaps = np.diff(levels.astype(float))
    room = np.r_[gaps[0], (gaps[1:] + gaps[:-1]) / 2, gaps[-1]][position]
    step = np.maximum(gaps.min(), np.spacing(np.abs(wanted)))
    ranked = np.sort(column)
    in_all = (np.searchsorted(ranked, wanted, "right") - np.searchsorted(ranked, wanted)) / len(
        column
    )
    return np.where(in_all > _COMMON_SHARE, in_all, share * np.minimum(1, step / room))
