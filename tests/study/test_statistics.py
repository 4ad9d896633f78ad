"""Intervals and verdicts on toys whose truth is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2, norm

from qrmm.study import diagnostics, metrics
from qrmm.study.metrics import Bootstrap, Pair
from qrmm.study.physics import WorkingPoint, significance_improvement
from qrmm.study.verdict import Entry, judge

N = 400
UNIT = Pair(np.ones(N), np.ones(N))


@pytest.fixture(autouse=True)
def fewer_replicates(monkeypatch):
    monkeypatch.setattr(metrics, "REPLICATES", 300)


def seeded_scores(rng, shared, separation, spread, seeds=3):
    """Each seed's model has its own separation, and all see the same events."""
    own = 0.8 * shared[:, None] + 0.6 * rng.normal(size=(2, 1, N))
    return Pair(np.tile(own[0], (seeds, 1)), own[1] + rng.normal(separation, spread, (seeds, 1)))


@pytest.mark.parametrize("spread", [0.0, 0.1, 0.3])
def test_intervals_cover_the_mean_over_seeds_and_the_paired_difference(spread):
    rng, covered = np.random.default_rng(1), []
    truth = norm.cdf(np.array([1.2, 1.0]) / np.sqrt(2 + spread**2))
    for toy in range(400):
        shared, bootstrap = rng.normal(size=(2, N)), Bootstrap(UNIT, toy)
        a, b = (bootstrap.over_seeds(seeded_scores(rng, shared, s, spread)) for s in (1.2, 1.0))
        one, both = a.estimate(), (a - b).difference_interval(0.05)
        covered.append([one.low < truth[0] < one.high, both.low < truth[0] - truth[1] < both.high])
    np.testing.assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.035)


def verdict(rng, separations):
    shared, bootstrap, entries = rng.normal(size=(2, N)), Bootstrap(UNIT), []
    for position, separation in enumerate(separations):
        auc = bootstrap.over_seeds(seeded_scores(rng, shared, separation, 0.02))
        row = {"signal": "S", "task": "supervised", "setup": {}, "scanned_options": {}}
        row |= {"backend": "simulator" if position < 2 else "classical", "control_of": None}
        row |= {"model": f"m{position}", "auc": auc.by_seed.mean()}
        entries.append(Entry(position, row, auc, True))
    return judge(entries)[1]["S"]


def test_background_against_background_finds_no_winner():
    rng = np.random.default_rng(2)
    assert np.mean(["cannot tell" in verdict(rng, [0] * 4) for _ in range(200)]) >= 0.95


def test_a_real_gap_is_found_on_either_side():
    rng = np.random.default_rng(3)
    assert "quantum side wins on AUC, m1" in verdict(rng, [0, 1.5, 0.5, 0])
    assert "classical side wins on AUC, m3" in verdict(rng, [0, 0.5, 0, 1.5])


def test_rejection_and_improvement_for_gaussians():
    rng = np.random.default_rng(4)
    scores = Pair(rng.normal(size=(1, 200_000)), rng.normal(2, size=(1, 200_000)))
    weights = Pair(*rng.choice([1.0, -1.0], (2, 200_000), p=[0.9, 0.1]))
    point = WorkingPoint.at_efficiency(0.5, scores, weights)
    assert point.rejection()["value"] == pytest.approx(1 / norm.sf(2), rel=0.06)
    assert point.gain()["value"] == pytest.approx(0.5 / norm.sf(2), rel=0.06)
    cuts = np.linspace(0, 5)
    best = np.max(norm.sf(cuts - 2) / np.sqrt(norm.sf(cuts)))
    found = significance_improvement(scores, weights)
    assert found["max"] == pytest.approx(best, rel=0.15)
    assert found["lowest_background_efficiency"] > 25 / 200_000


@given(st.integers(0, 50))
def test_the_rejection_has_garwoods_interval(passed):
    scores = Pair((np.arange(N) < passed)[None] * 1.0, np.ones((1, N)))
    found = WorkingPoint(scores, UNIT, np.array([0.5])).rejection()
    assert found["low"] == pytest.approx(2 * N / chi2.ppf(0.975, 2 * passed + 2))
    assert found["value"] == (pytest.approx(N / passed) if passed else None)


def test_only_a_cut_that_follows_the_mass_sculpts_it():
    rng = np.random.default_rng(5)
    masses, edges, weights = rng.random(5000), np.linspace(0, 1, 11), Pair(*np.ones((2, 5000)))
    found = [
        WorkingPoint(Pair(s[None], s[None]), weights, np.array([0.5])).sculpting(masses, edges)
        for s in (masses, rng.random(5000))
    ]
    # Half of a flat spectrum against all of it.
    assert found[0]["distance"] == pytest.approx(np.sqrt(1.5 - 0.75 * np.log2(3)), abs=0.02)
    assert found[1]["distance"] < 2 * found[1]["floor"]


def test_kernel_figures_at_their_extremes():
    points, y = np.random.default_rng(6).normal(size=(100, 2)), np.arange(100) % 2
    ideal = diagnostics.kernel_figures((y[:, None] == y) * 1.0, points, y)
    assert ideal["target_alignment"] == pytest.approx(1)
    assert diagnostics.kernel_figures(np.eye(100), points, y)["variance"] == 0
    rbf = np.exp(-np.square(points[:, None] - points).sum(-1) / 4)
    assert diagnostics.kernel_figures(rbf, points, y)["geometric_difference"] < 1.5
    assert ideal["geometric_difference"] > 10
