"""Collider figures of merit. Scores have a row for each seed, and weights keep their sign."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.distance import jensenshannon
from scipy.special import gammaincinv

from qrmm.study.metrics import Pair, fraction_above

MIN_BACKGROUND_EVENTS = 25  # effective ones: a statistical error of 20%
_BINS = 30


def cut_at(efficiency: float, scores: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The tightest cut that keeps this share of the weight, and the share kept of ties with it."""
    order, wanted = np.argsort(-scores), efficiency * weights.sum()
    cut = scores[order][np.argmax(np.cumsum(weights[order]) >= wanted * (1 - 1e-12))]
    tied, lacking = weights[scores == cut].sum(), wanted - weights[scores > cut].sum()
    return float(cut), float(np.clip(lacking / tied, 0, 1)) if tied else 1.0


@dataclass(frozen=True)
class WorkingPoint:
    """A cut for each seed. An event counts by the share of the seeds whose cut it passes."""

    scores: Pair
    weights: Pair
    cuts: np.ndarray
    tied_shares: np.ndarray | float = 1.0

    @classmethod
    def at_efficiency(cls, efficiency: float, scores: Pair, weights: Pair) -> "WorkingPoint":
        cuts = [cut_at(efficiency, own, weights.signal) for own in scores.signal]
        return cls(scores, weights, *np.transpose(cuts))

    @cached_property
    def kept(self) -> Pair:
        """The weights after the cut."""
        passed = (
            np.heaviside(scores.T - self.cuts, self.tied_shares).mean(axis=1)
            for scores in self.scores
        )
        return Pair(*(share * weights for share, weights in zip(passed, self.weights, strict=True)))

    def efficiencies(self, inside: tuple[Any, Any] = (True, True)) -> list[float]:
        totals = [
            (w.sum(where=i), k.sum(where=i))
            for w, k, i in zip(self.weights, self.kept, inside, strict=True)
        ]
        return [float(after / before) if before > 0 else 0.0 for before, after in totals]

    def rejection(self, inside: Any = True) -> dict[str, float | None]:
        """1 / background efficiency, with a 95% Poisson interval. None stands for unbounded."""
        weights, kept = self.weights.background * inside, self.kept.background * inside
        passed, typical = max(kept.sum(), 0.0), np.square(weights).sum() / np.abs(weights).sum()
        unit = (kept * weights).sum() / passed if passed else typical  # one effective event
        events, total = passed / unit, weights.sum() / unit
        return {
            "value": float(total / events) if events else None,
            "low": float(
                max(total / gammaincinv(events + 1, 0.975), min(1, total / (events or 1)))
            ),
            "high": float(total / gammaincinv(events, 0.025)) if events >= 1 else None,
        }

    def gain(self, spectrum: Pair | None = None) -> dict[str, Any] | None:
        """By how much S/B grows: in all, or within one RMS of the signal's peak in a spectrum."""
        inside: Any = (True, True)
        found: dict[str, Any] = {}
        if spectrum is not None:
            counts, edges = np.histogram(
                spectrum.signal, bin_edges(spectrum), weights=self.weights.signal
            )
            peak = edges[counts.argmax() : counts.argmax() + 2].mean()
            rms = np.sqrt(np.cov(spectrum.signal, aweights=np.abs(self.weights.signal), ddof=0))
            inside = [np.abs(values - peak) <= rms for values in spectrum]
            found["window"] = [float(peak - rms), float(peak + rms)]
        if not self.weights.background.sum(where=inside[0]) > 0:
            return None
        signal = self.efficiencies(inside)[1]
        return found | {key: v and v * signal for key, v in self.rejection(inside[0]).items()}

    def sculpting(self, values: np.ndarray, edges: np.ndarray) -> dict[str, Any]:
        """The background's spectrum before and after the cut, and their Jensen-Shannon distance.

        `floor` is the distance that a cut at random gives, from statistics alone.
        """
        weights, kept = self.weights.background, self.kept.background
        before, after = (histogram(values, edges, w) for w in (weights, kept))
        rng = np.random.default_rng(0)
        shares = np.divide(kept, weights, out=np.zeros_like(kept), where=weights != 0)
        random = (histogram(values, edges, weights * rng.permutation(shares)) for _ in range(5))
        floors = [found for counts in random if (found := _distance(before, counts)) is not None]
        return {
            "edges": edges.tolist(),
            "before": before.tolist(),
            "after": after.tolist(),
            "distance": _distance(before, after),
            "floor": float(np.mean(floors)) if floors else None,
        }


def bin_edges(spectrum: Pair) -> np.ndarray:
    ends = np.array([np.quantile(values, [0.001, 0.995]) for values in spectrum], float)
    return np.histogram_bin_edges(ends, _BINS)


def histogram(values: np.ndarray, edges: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The outer bins hold all that lies beyond them."""
    return np.bincount(np.digitize(values, edges[1:-1]), weights, len(edges) - 1)


def _distance(first: np.ndarray, second: np.ndarray) -> float | None:
    if min(first.max(), second.max()) <= 0:
        return None
    with np.errstate(invalid="ignore"):  # equal spectra can round to a negative square
        return float(np.nan_to_num(jensenshannon(first.clip(0), second.clip(0), base=2)))


def significance_improvement(scores: Pair, weights: Pair) -> dict[str, float]:
    """The highest ε_S/√ε_B among cuts that leave enough background, as a mean over the seeds."""
    found = []
    for background, signal in zip(*scores, strict=True):
        cuts = np.unique(background)
        passed = fraction_above(background, weights.background, cuts)[1]
        squares = np.square(weights.background / weights.background.sum())
        variance = fraction_above(background, squares, cuts)[1] * squares.sum()
        known = (passed > 0) & (passed**2 >= MIN_BACKGROUND_EVENTS * variance * (1 - 1e-9))
        kept = fraction_above(signal, weights.signal, cuts[known])[1]
        found.append(
            [np.max(kept / np.sqrt(passed[known]), initial=1), passed[known].min(initial=1)]
        )
    best, limit = np.mean(found, axis=0).tolist()
    return {"max": best, "lowest_background_efficiency": limit}
