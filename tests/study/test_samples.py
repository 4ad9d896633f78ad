from pathlib import Path

import numpy as np
import pytest
from helpers import random_events
from hypothesis import given
from hypothesis import strategies as st

from qrmm import Features, FeatureTable, read_events, read_features, write_events
from qrmm.study.samples.copies import count_equal_rows
from qrmm.study.samples.naming import name_samples
from qrmm.study.samples.sample import Sample
from qrmm.study.samples.split import Split


def parts_of(table, seed=0):
    return Split(0.15, 0.25, seed).parts(Sample("a", table))


def test_a_split_follows_the_seed_and_not_the_order():
    table = Features().table(random_events(1000))
    parts = parts_of(table, seed=1)
    assert np.bincount(parts).tolist() == [600, 150, 250]
    np.testing.assert_array_equal(parts_of(table[::-1], seed=1), parts[::-1])
    assert 0.38 < np.mean(parts_of(table, seed=2) == parts) < 0.51


@given(st.integers(0, 2**20), st.floats(0.1, 1))
def test_a_skim_leaves_each_event_in_its_part(seed, share):
    table = FeatureTable.from_array(np.random.default_rng(seed).normal(size=(1000, 3)))
    kept = table["x0"] < np.quantile(table["x0"], share)
    np.testing.assert_array_equal(parts_of(table[kept], seed), parts_of(table, seed)[kept])


def test_a_rewritten_skim_keeps_its_identities_and_parts(tmp_path):
    events = read_events("bundled:ttbar")
    kept = events.met > 100
    write_events(events[kept], tmp_path / "skim.h5")
    Features().table(read_events(tmp_path / "skim.h5")).write(tmp_path / "skim.csv")
    skim = read_features(tmp_path / "skim.csv")
    np.testing.assert_array_equal(skim.ids, events.ids[kept])
    np.testing.assert_array_equal(parts_of(skim), parts_of(Features().table(events))[kept])


@pytest.mark.parametrize("width", [1, 2, 3, 7, 30])
@pytest.mark.parametrize("decimals", [None, 3])
def test_copies_of_a_row_stay_in_one_part_at_any_width(width, decimals):
    rows = np.random.default_rng(width).normal(size=(400, width)) * 10 ** (2 if width == 1 else 0)
    rows = rows if decimals is None else rows.round(decimals)
    parts = parts_of(FeatureTable.from_array(np.tile(rows, (5, 1)))).reshape(5, -1)
    assert (parts == parts[0]).all(axis=0).mean() > (0.95 if width == 1 else 0.999)


@pytest.mark.parametrize("width", [1, 2, 4, 6])
def test_honest_ties_are_spread_over_the_split_and_between_samples(width):
    rng = np.random.default_rng(0)
    first, second = (
        FeatureTable.from_array(rng.poisson(rng.gamma(3, size=(4000, 1)), (4000, width)))
        for _ in range(2)
    )
    commonest = (first.values == 2).all(axis=1) if width < 3 else ~first.values.any(axis=1)
    assert set(parts_of(first)[commonest]) == {0, 1, 2}
    assert np.bincount(parts_of(first)) == pytest.approx([2400, 600, 1000], abs=40)
    assert count_equal_rows(first, second) == 0


@pytest.mark.parametrize("width", [1, 2, 3, 9])
def test_rows_in_two_samples_are_found_at_any_width(width):
    rows = np.random.default_rng(0).normal(size=(30_000, width))

    def shared(first, second):
        return count_equal_rows(*map(FeatureTable.from_array, (first, second)))

    assert shared(rows[:15_000], rows[15_000:]) == 0
    assert shared(rows[:2000], rows[1000:3000]) == pytest.approx(1000, abs=100 if width == 1 else 0)


DISCRETE = {
    "30 flags": lambda rng: rng.integers(2, size=(1000, 30)),
    "16 counts": lambda rng: rng.poisson(1, (1000, 16)),
    "10 counts": lambda rng: rng.poisson(3, (1000, 10)),
}


@pytest.mark.parametrize("name", DISCRETE)
def test_copies_are_found_in_many_discrete_columns(name):
    rows = DISCRETE[name](np.random.default_rng(0))
    parts = parts_of(FeatureTable.from_array(np.tile(rows, (5, 1)))).reshape(5, -1)
    assert (parts == parts[0]).all(axis=0).mean() > 0.99
    assert count_equal_rows(*map(FeatureTable.from_array, (rows, rows[::-1]))) > 900


def with_defaults(rng):
    return np.where(rng.random((2000, 1)) < 0.01, -999, rng.normal(size=(2000, 5)))


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: np.c_[n := rng.poisson(8, (2000, 2)) + 1, n[:, 0] / n[:, 1]],
        lambda rng: np.c_[pt := rng.exponential(80, 2000).round() + 20, np.log(pt)],
        lambda rng: np.eye(12)[rng.integers(12, size=2000)],
        with_defaults,
    ],
)
def test_derived_columns_and_default_rows_make_no_copies(draw):
    rng = np.random.default_rng(0)
    assert count_equal_rows(*(FeatureTable.from_array(draw(rng)) for _ in range(2))) == 0


def test_sample_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m=500.root").touch()
    arguments = ["a/events.h5", "b/events.h5", "x.h5", "x.root", "m=500.root", "M=1=m=500.root"]
    assert name_samples([*arguments, "two=1.h5", "two=2.h5", "tt_*.lhe.gz"]) == {
        "a/events": ["a/events.h5"],
        "b/events": ["b/events.h5"],
        "x": ["x.h5"],
        "x-2": ["x.root"],
        "m=500": ["m=500.root"],
        "M=1": ["m=500.root"],
        "two": ["1.h5", "2.h5"],
        "tt": ["tt_*.lhe.gz"],
    }
