"""The first seed's ROC curve and distribution of scores, for the plots."""

from typing import TYPE_CHECKING

import numpy as np

from qrmm.core.records import record
from qrmm.study.analyse.analysis import Analysis
from qrmm.study.analyse.histograms import bin_edges, histogram
from qrmm.study.analyse.roc import Pair, reliable_cuts, roc_curve

if TYPE_CHECKING:
    from qrmm.study.score.scored import Scored


@record
class Curve:
    background: tuple[float, ...]  # efficiencies
    signal: tuple[float, ...]
    reliable_from: float = 0.0  # below this background efficiency, few events are left


@record
class Histogram:
    edges: tuple[float, ...]
    log: bool
    background: tuple[float, ...]
    signal: tuple[float, ...]


class RocCurve(Analysis[Curve]):
    key, finding = "roc", Curve

    def measure(self, scored: "Scored") -> Curve:
        scores, weights = _first_seed(scored), scored.weights()
        background, signal = (values.round(7).tolist() for values in roc_curve(scores, weights))
        passed = reliable_cuts(scores.background, weights.background)[1]
        return Curve(background, signal, float(passed.min(initial=1)))


class ScoreHistogram(Analysis[Histogram]):
    key, finding = "score_histogram", Histogram

    def measure(self, scored: "Scored") -> Histogram | None:
        if not scored.entrant.is_exact:
            return None
        scores = _first_seed(scored)
        edges, lowest = bin_edges(scores), min(values.min() for values in scores)
        logarithmic = bool(lowest > 0 and edges[-1] > 30 * edges[0] > 0)
        if logarithmic:
            edges = np.geomspace(edges[0], edges[-1], len(edges))
        background, signal = (
            histogram(values, edges, weights / weights.sum()).round(7).tolist()
            for values, weights in zip(scores, scored.weights(), strict=True)
        )
        return Histogram(edges.tolist(), logarithmic, background, signal)


def _first_seed(scored: "Scored") -> Pair:
    return Pair(*(scores[0] for scores in scored.test_scores))
