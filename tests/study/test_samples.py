from pathlib import Path

import numpy as np
from helpers import random_events

from qrmm import Events, Features
from qrmm.study.samples import Sample, name_samples


def test_a_split_follows_the_seed_and_not_the_order():
    table = Features().table(random_events(1000))
    parts = Sample("a", table).split(0.15, 0.25, seed=1)
    assert np.bincount(parts).tolist() == [600, 150, 250]
    np.testing.assert_array_equal(Sample("b", table[::-1]).split(0.15, 0.25, seed=1), parts[::-1])
    assert 0.38 < np.mean(Sample("a", table).split(0.15, 0.25, seed=2) == parts) < 0.51


def test_copies_of_an_event_never_straddle_the_split():
    events = random_events(200, mean_count=4)
    table = Features().table(Events.concatenate([events, events]))
    table.ids["entry"] = np.arange(400)
    parts = Sample("a", table).split(0.2, 0.2, seed=0)
    np.testing.assert_array_equal(parts[:200], parts[200:])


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
