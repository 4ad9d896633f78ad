"""The findings of whole comparisons, against closed forms and against the stored scores."""

import csv
import re
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

import qrmm
from qrmm.study.analyse.kernel import kernel_figures
from qrmm.study.analyse.sculpting import sculpted

N = 20_000


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Only `a` and, half as well, `b` tell the signal. Its mass peaks, and is no input."""
    rng = np.random.default_rng(0)
    background = pd.DataFrame(rng.normal(size=(N, 3)), columns=list("abc")).assign(
        m=rng.uniform(0, 10, N)
    )
    signal = pd.DataFrame(rng.normal([2, 1, 0], size=(N, 3)), columns=list("abc")).assign(
        m=rng.normal(5, 1, N)
    )
    settings = {
        "models": "linear",
        "importance": True,
        "spectrum": "m",
        "out": tmp_path_factory.mktemp("run"),
    }
    return qrmm.compare(background=background, signal=signal, **settings)


def test_figures_of_merit_are_those_of_two_gaussians(run):
    (row,), apart = run["results"], np.sqrt(5)
    passing, cuts = norm.sf(apart), np.linspace(0, 2.4)
    for found, truth in [
        (row["rejection"]["0.5"], 1 / passing),
        (row["working_point"]["gain"], 0.5 / passing),
        (
            row["working_point"]["window_gain"],
            0.5 / passing,
        ),  # the mass is independent of the score
    ]:
        assert found["low"] < truth < found["high"] < 4 * found["low"]
    assert row["working_point"]["window_gain"]["window"] == pytest.approx([4, 6], abs=0.4)
    best = np.max(norm.sf(cuts - apart) / np.sqrt(norm.sf(cuts)))
    assert row["significance_improvement"]["max"] == pytest.approx(best, rel=0.15)
    assert row["sculpting"]["m"]["distance"] < 2 * row["sculpting"]["m"]["floor"]


def test_importance_is_the_auc_that_shuffling_loses(run):
    # The score is 2a + b. A shuffled column keeps its overall spread, and loses its shift.
    whole = norm.cdf(5 / np.sqrt(10))
    expected = {
        "a": whole - norm.cdf(1 / np.sqrt(18)),
        "b": whole - norm.cdf(4 / np.sqrt(10.5)),
        "c": 0,
    }
    assert run["results"][0]["importance"] == pytest.approx(expected, abs=0.02)


def test_the_report_prints_the_results(run):
    folder, (row,) = Path(run["folder"]), run["results"]
    cells = re.findall(r"<td>(.*?)</td>", (folder / "report.html").read_text())
    assert {f"{row[key]:.4f}" for key in ("auc", "auc_low", "auc_high")} <= set(cells)
    with (folder / "tables/qrmm-physics.csv").open() as file:
        (physics,) = csv.DictReader(file)
    assert physics["Rejection at 0.8"] in cells
    printed = map(float, re.findall(r"[\d.]+", physics["Rejection at 0.8"]))
    assert list(printed) == pytest.approx(list(row["rejection"]["0.8"].values()), rel=0.005)


def test_a_model_of_the_backgrounds_scores_what_none_of_them_claims(tmp_path):
    rng = np.random.default_rng(1)
    left, right, between = (rng.normal([x, 0], 1, (2000, 2)) for x in (-2, 2, 0))
    settings = {"classes": "backgrounds", "models": "linear", "out": tmp_path}
    (row,) = qrmm.compare(background={"left": left, "right": right}, signal=between, **settings)[
        "results"
    ]
    with h5py.File(tmp_path / "split.h5") as split:
        tests = [
            sample[split[f"{n}/part"][:] == 2] for n, sample in enumerate((left, right, between))
        ]
    X, y = np.vstack(tests), np.repeat([0, 0, 1], list(map(len, tests)))
    claims = qrmm.load(tmp_path / row["model_file"]).predict_proba(X).max(axis=1)
    assert row["auc"] == pytest.approx(roc_auc_score(y, -claims), abs=1e-4)
    assert row["auc"] == pytest.approx(roc_auc_score(y, -np.abs(X[:, 0])), abs=0.005)


def test_copies_do_not_narrow_an_interval(tmp_path):
    rng = np.random.default_rng(2)
    samples = [rng.normal(mean, 1, (600, 2)) for mean in (0, 1)]
    widths = []
    for copies in (1, 5):
        background, signal = (sample.repeat(copies, axis=0) for sample in samples)
        (row,) = qrmm.compare(background=background, signal=signal, models="linear", out=tmp_path)[
            "results"
        ]
        widths.append(row["auc_high"] - row["auc_low"])
    assert widths[1] == pytest.approx(widths[0], rel=0.3)


@pytest.mark.parametrize("entry", range(4))
def test_one_huge_weight_shows_in_the_intervals_and_is_named(tmp_path, entry):
    rng = np.random.default_rng(3)
    weights = np.where(np.arange(2000) == entry, 1e6, 1)
    background = qrmm.FeatureTable.from_array(rng.normal(size=(2000, 3)), weights=weights)
    run = qrmm.compare(
        background=background, signal=rng.normal(0.9, 1, (2000, 3)), models="linear", out=tmp_path
    )
    (row,) = run["results"]
    assert row["auc_low"] < norm.cdf(0.9 * np.sqrt(1.5)) < row["auc_high"]
    assert row["auc_high"] - row["auc_low"] > 0.4
    assert row["rejection"]["0.5"]["low"] < 2
    assert f"entry {entry} alone has 99.8%" in run["warnings"][0]


def test_only_a_cut_that_follows_the_mass_sculpts_it():
    rng = np.random.default_rng(5)
    masses, edges = rng.random(5000), np.linspace(0, 1, 11)
    following, random = (
        sculpted(masses, edges, np.ones(5000), s > 0.5) for s in (masses, rng.random(5000))
    )
    # Half of a flat spectrum against all of it.
    assert following.distance == pytest.approx(np.sqrt(1.5 - 0.75 * np.log2(3)), abs=0.02)
    assert random.distance < 2 * random.floor


def test_kernel_figures_at_their_extremes():
    points, y = np.random.default_rng(6).normal(size=(100, 2)), np.arange(100) % 2
    ideal = kernel_figures((y[:, None] == y) * 1.0, points, y)
    assert ideal.target_alignment == pytest.approx(1)
    assert kernel_figures(np.eye(100), points, y).variance == 0
    rbf = np.exp(-np.square(points[:, None] - points).sum(-1) / 4)
    assert kernel_figures(rbf, points, y).geometric_difference < 1.5
    assert ideal.geometric_difference > 10
