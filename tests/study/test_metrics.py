import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from qrmm.study import metrics
from qrmm.study.metrics import Bootstrap, Pair, roc_curve


@given(st.integers(0, 10**6))
def test_auc_is_the_weighted_share_of_ordered_pairs(seed):
    rng = np.random.default_rng(seed)
    scores = Pair(rng.integers(0, 9, 60) * 1.0, rng.integers(2, 12, 40) * 1.0)
    weights = Pair(rng.normal(1, 1, 60), rng.normal(1, 1, 40))
    ordered = np.heaviside(scores.signal[:, None] - scores.background, 0.5)
    expected = np.average(ordered, weights=np.outer(weights.signal, weights.background))
    assert Bootstrap(weights).auc(scores).value == pytest.approx(expected)
    curve = roc_curve(scores, weights)
    assert np.trapezoid(curve.signal, curve.background) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("auc", "n", "spread", "most"),
    [
        (0.5, 300, 0, 0.98),
        (0.9, 1500, 1, 0.98),
        (0.995, 1000, 0.5, 1),
        (0.9999, 100, 0, 1),
        (0.8, 8, 0, 1),
    ],
)
def test_intervals_cover_a_known_auc(auc, n, spread, most, monkeypatch):
    monkeypatch.setattr(metrics, "REPLICATES", 400)
    rng, covered = np.random.default_rng(0), []
    for toy in range(300):
        scores = Pair(rng.normal(size=n), rng.normal(norm.ppf(auc) * np.sqrt(2), size=n))
        estimate = Bootstrap(Pair(*rng.normal(1, spread, (2, n))), toy).auc(scores)
        covered.append(estimate.low <= auc <= estimate.high)
    assert 0.92 <= np.mean(covered) <= most


def test_perfect_separation_is_not_certain():
    scores = Pair(np.zeros(100), np.ones(100))
    value, low, high = Bootstrap(Pair(np.ones(100), np.ones(100))).auc(scores)
    assert value == high == 1
    assert 0.96 < low < 0.995
