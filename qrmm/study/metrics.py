"""Weighted ROC curves and AUCs, with bootstrap intervals. Weights keep their sign."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qrmm.core.errors import InputError

REPLICATES = 2000
_MAX_GROUPS = 1000


class Pair(NamedTuple):
    """One array for the background events and one for the signal events."""

    background: np.ndarray
    signal: np.ndarray


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def as_auc_fields(self) -> dict[str, float]:
        return {"auc": self.value, "auc_low": self.low, "auc_high": self.high}


def fraction_above(scores: np.ndarray, weights: np.ndarray, cuts: np.ndarray) -> Pair:
    """The shares of the weight strictly above each cut, and at or above it."""
    order = np.argsort(scores)
    above = np.append(np.cumsum(weights[order][::-1])[::-1], 0) / weights.sum()
    ranked = scores[order]
    return Pair(above[np.searchsorted(ranked, cuts, "right")], above[np.searchsorted(ranked, cuts)])


def roc_curve(scores: Pair, weights: Pair, points: int = 100) -> Pair:
    """Background and signal efficiencies, from the tightest cut to none."""
    # Evenly spaced in each sample, and logarithmically in the background's tail.
    even, tail = np.linspace(0, 1, points), 1 - np.geomspace(1 / len(scores.background), 1, points)
    cuts = [np.quantile(scores.signal, even), np.quantile(scores.background, [*even, *tail])]
    falling = np.unique(np.concatenate([*cuts, [np.inf]]))[::-1]
    return Pair(*(fraction_above(s, w, falling)[1] for s, w in zip(scores, weights, strict=True)))


def placements(scores: Pair, weights: Pair) -> Pair:
    """For each event, the share of the other class that is ranked correctly against it."""
    signal_above = fraction_above(scores.signal, weights.signal, scores.background)
    background_above = fraction_above(scores.background, weights.background, scores.signal)
    return Pair(np.mean(signal_above, axis=0), 1 - np.mean(background_above, axis=0))


@dataclass(frozen=True)
class _Resampler:
    """Random reweightings of one class. Large samples are reweighted in random groups."""

    weights: np.ndarray
    group: np.ndarray
    factors: np.ndarray  # (replicates, groups)
    unseen_weight: np.ndarray
    unseen_placement: np.ndarray

    @classmethod
    def draw(cls, weights: np.ndarray, rng: np.random.Generator) -> "_Resampler":
        groups = min(len(weights), _MAX_GROUPS)
        typical = np.square(weights).sum() / np.abs(weights).sum()
        return cls(
            weights,
            rng.permutation(len(weights)) % groups,
            rng.standard_exponential((REPLICATES, groups)),
            typical * rng.standard_exponential(REPLICATES) * rng.integers(2, size=REPLICATES),
            rng.random(REPLICATES),
        )

    def means(self, values: np.ndarray) -> np.ndarray:
        total = self.factors @ np.bincount(self.group, self.weights) + self.unseen_weight
        weighted = self.factors @ np.bincount(self.group, self.weights * values)
        return (weighted + self.unseen_weight * self.unseen_placement) / total


class Bootstrap:
    """A Bayesian bootstrap of one test set, shared by all models so that their results pair up.

    The AUC is the weighted mean of either class's placements, and each replicate reweights both
    means. Half of the time a class also gets one more event, of random placement, much as in a
    mid-p interval. Without that, a sample with no misranked event would give [1, 1].
    """

    def __init__(self, weights: Pair, seed: int = 0) -> None:
        for name, values in weights._asdict().items():
            if not values.sum() > 0:
                raise InputError(
                    f"The {name} weights add up to {values.sum():g}, so no AUC exists."
                )
        self.weights = weights
        rng = np.random.default_rng(seed)
        self._resamplers = [_Resampler.draw(values, rng) for values in weights]

    def replicates(self, scores: Pair) -> tuple[float, np.ndarray]:
        """The AUC, and its value in each replicate."""
        if not all(np.isfinite(values).all() for values in scores):
            raise InputError("Some scores are NaN or infinite.")
        placed = placements(scores, self.weights)
        auc = float(np.average(placed.signal, weights=self.weights.signal))
        first, second = (
            r.means(values) for r, values in zip(self._resamplers, placed, strict=True)
        )
        return auc, first + second - auc

    def auc(self, scores: Pair) -> Estimate:
        """With a 95% interval. Negative weights can push the raw values past 0 or 1."""
        return Estimate(*np.clip(interval(*self.replicates(scores)), 0, 1).tolist())


def interval(value: float, replicates: np.ndarray, level: float = 0.95) -> Estimate:
    low, high = np.quantile(replicates, [(1 - level) / 2, (1 + level) / 2]).tolist()
    return Estimate(value, min(low, value), max(high, value))
