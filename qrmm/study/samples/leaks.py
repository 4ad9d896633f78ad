"""Columns of a foreign table that give the label away."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.special import gammaln, logsumexp

from qrmm.core.errors import InputError
from qrmm.study.samples.sample import Sample

# In sorted order, a weight with two signs makes three stretches of one sample each. Codes for a
# background's processes make more, but no short ones, as two tails that overlap do.
_FEW_STRETCHES, _MAX_STRETCHES, _SHORT_STRETCH = 3, 40, 10
_FEW_BLANKS = 0.05
_FALSE_ALARMS = 1e-3  # over all the columns of honest samples


def refuse_leaks(classes: Sequence[Sequence[Sample]], names: Sequence[str]) -> None:
    """Refuse the first column that alone tells two of these classes apart."""
    for name in names:
        columns = [np.concatenate([sample.table[name] for sample in one]) for one in classes]
        for (first, ours), (second, theirs) in combinations(zip(classes, columns, strict=True), 2):
            if how := _leak(ours, theirs, len(names)):
                raise InputError(
                    f"The column {name!r} {how} {first[0].name} from {second[0].name}. It looks "
                    "like a label, a weight or a property of the sample, and would give a false "
                    f"AUC of 1. Leave it out with --drop {name}, or use it as --weight {name}. If "
                    "it is a real feature, list it with the others in --columns."
                )


def _leak(first: np.ndarray, second: np.ndarray, n_columns: int) -> str | None:
    first, second = _without_blanks(first, second)
    # A gap is one more value, as a model sees where the gaps are.
    marked = (np.where(np.isnan(own), np.inf, own) for own in (first, second))
    levels, counts = zip(*(np.unique(own, return_counts=True) for own in marked), strict=True)
    pooled = np.concatenate(levels)
    order = np.argsort(pooled)
    if (pooled[order][1:] == pooled[order][:-1]).any():
        return None
    if len(pooled) == 2:
        return "is constant in each sample, and so tells"
    starts = np.r_[0, np.flatnonzero(np.diff(order < len(levels[0]))) + 1]
    stretches, shortest = len(starts), np.add.reduceat(np.concatenate(counts)[order], starts).min()
    if stretches > (_FEW_STRETCHES if shortest < _SHORT_STRETCH else _MAX_STRETCHES):
        return None
    chance = _log_chance_of(stretches, len(first), len(second))
    return "alone tells every row of" if chance < math.log(_FALSE_ALARMS / n_columns) else None


def _without_blanks(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A few zeros or gaps in both samples, such as failed rows, do not make a leak harmless."""
    for is_blank in (np.isnan, np.logical_not):
        if all(0 < is_blank(own).mean() <= _FEW_BLANKS for own in (first, second)):
            first, second = first[~is_blank(first)], second[~is_blank(second)]
    return first, second


def _log_chance_of(stretches: int, n_first: int, n_second: int) -> float:
    """That two samples of one distribution, sorted together, form so few unmixed stretches.

    This is the runs test of Wald and Wolfowitz.
    """
    ways = [
        _log_choose(n_first - 1, a - 1) + _log_choose(n_second - 1, total - a - 1)
        for total in range(2, stretches + 1)
        for a in (total // 2, total - total // 2)
        if a <= n_first and total - a <= n_second
    ]
    return float(logsumexp(ways) - _log_choose(n_first + n_second, n_first))


def _log_choose(n: int, k: int) -> float:
    return float(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1))
