"""Weighted ROC curves and AUCs, with bootstrap intervals. Weights keep their sign."""

import zlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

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


def auc(scores: Pair, weights: Pair) -> float:
    return float(np.average(placements(scores, weights).signal, weights=weights.signal))


@dataclass(frozen=True)
class SeededAUC:
    """An AUC, or a paired difference of two, as the mean over training seeds.

    Its variance is that of the test events plus that of the mean over seeds. Few seeds say little
    of the latter, and few effective events of the former, so intervals use Student's t with Welch
    and Satterthwaite's degrees of freedom.
    """

    by_seed: np.ndarray
    replicates: np.ndarray  # of the mean
    events: float  # effective ones, in the smaller class

    def __sub__(self, other: "SeededAUC") -> "SeededAUC":
        by_seed, replicates = self.by_seed - other.by_seed, self.replicates - other.replicates
        return SeededAUC(by_seed, replicates, self.events)

    def _half_width(self, risk: float) -> float:
        n = len(self.by_seed)
        of_seeds = self.by_seed.var(ddof=1) / n if n > 1 else 0.0
        of_events = self.replicates.var() + 1e-100
        total = of_events + of_seeds
        freedom = total**2 / (of_seeds**2 / max(n - 1, 1) + of_events**2 / max(self.events - 1, 1))
        return float(stdtrit(freedom, 1 - risk / 2) * np.sqrt(total))

    def estimate(self) -> Estimate:
        """With a 95% interval: the bootstrap's, which is skewed near 1, widened for the seeds.

        Negative weights can push the raw values past 0 or 1.
        """
        found = np.array(interval(float(self.by_seed.mean()), self.replicates))
        widening = self._half_width(0.05) / (ndtri(0.975) * self.replicates.std() + 1e-300)
        return Estimate(*np.clip(found[0] + (found - found[0]) * widening, 0, 1).tolist())

    def difference_interval(self, risk: float) -> Estimate:
        """It misses the true difference with this probability."""
        value, half = float(self.by_seed.mean()), self._half_width(risk)
        return Estimate(value, max(value - half, -1), min(value + half, 1))


@dataclass(frozen=True)
class _Resampler:
    """Random reweightings of one class. Large samples are reweighted in random groups."""

    weights: np.ndarray
    group: np.ndarray
    factors: np.ndarray  # (replicates, groups)
    unseen_weight: np.ndarray

    @classmethod
    def draw(cls, weights: np.ndarray, rng: np.random.Generator) -> "_Resampler":
        groups = min(len(weights), _MAX_GROUPS)
        typical = np.square(weights).sum() / np.abs(weights).sum()
        return cls(
            weights,
            rng.permutation(len(weights)) % groups,
            rng.standard_exponential((REPLICATES, groups)),
            typical * rng.standard_exponential(REPLICATES) * rng.integers(2, size=REPLICATES),
        )

    def means(self, values: np.ndarray, unseen_value: np.ndarray) -> np.ndarray:
        total = self.factors @ np.bincount(self.group, self.weights) + self.unseen_weight
        weighted = self.factors @ np.bincount(self.group, self.weights * values)
        return (weighted + self.unseen_weight * unseen_value) / total


class Bootstrap:
    """A Bayesian bootstrap of one test set, shared by all models so that their results pair up.

    The AUC is the weighted mean of either class's placements, and each replicate reweights both
    means. Half of the time a class also gets one more event, of random placement, much as in a
    mid-p interval. Without that, a sample with no misranked event would give [1, 1]. Each model
    places that event anew, as nothing says that they would agree on it.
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

    def over_seeds(self, scores: Pair) -> SeededAUC:
        """For scores with a row for each seed."""
        if not all(np.isfinite(values).all() for values in scores):
            raise InputError("Some scores are NaN or infinite.")
        placed = [placements(Pair(*own), self.weights) for own in zip(*scores, strict=True)]
        by_seed = np.array([np.average(own.signal, weights=self.weights.signal) for own in placed])
        means = [np.mean(values, axis=0) for values in zip(*placed, strict=True)]
        # Seeded by the ranking, so that an interval does not depend on the other models.
        rng = np.random.default_rng(zlib.crc32(np.concatenate(means).tobytes()))
        first, second = (
            resampler.means(values, rng.random(REPLICATES))
            for resampler, values in zip(self._resamplers, means, strict=True)
        )
        events = min(weights.sum() ** 2 / np.square(weights).sum() for weights in self.weights)
        return SeededAUC(by_seed, first + second - by_seed.mean(), float(events))

    def auc(self, scores: Pair) -> Estimate:
        return self.over_seeds(Pair(scores.background[None], scores.signal[None])).estimate()


def interval(value: float, replicates: np.ndarray, level: float = 0.95) -> Estimate:
    low, high = np.quantile(replicates, [(1 - level) / 2, (1 + level) / 2]).tolist()
    return Estimate(value, min(low, value), max(high, value))
