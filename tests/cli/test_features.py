import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import random_events

import qrmm


def test_hdf5_and_csv_hold_the_golden_values(cli, golden):
    for out in ("c46.h5", "c46.CSV"):
        cli("features", golden / "events.root", "--selection", "none", "--out", out)
    table = qrmm.read_features("c46.h5")
    with np.load(golden / "events.npz") as expected:
        np.testing.assert_allclose(table.values, expected["c46_frobenius"], rtol=1e-4, atol=1e-6)
    _, header, *rows = csv.reader(Path("c46.CSV").read_text().splitlines())
    assert header == ["file", "entry", "weight", *qrmm.C46_NAMES]
    np.testing.assert_array_equal(np.array(rows)[:, 3:].astype(np.float32), table.values)
    assert table.provenance.sqrt_s == 13600

    with pytest.raises(ValueError, match="no more cuts"):
        qrmm.read_features("c46.h5", selection="default")
    with pytest.raises(ValueError, match="rmm against c46"):
        qrmm.read_features("c46.h5", qrmm.Features("rmm"))


def test_the_matrix_streams_in_chunks(cli):
    events = random_events(4000)
    qrmm.write_events(events, "a.h5")
    options = ["--features", "rmm", "--slots", "10,10,5,5,5", "--exclude", "m(j1,j2),MET"]
    cli("features", "a.h5", *options, "--selection", "none", "--out", "rmm.h5")
    expected = np.delete(qrmm.rmm(events, (10, 10, 5, 5, 5)).reshape(4000, -1), [0, 38], axis=1)
    np.testing.assert_allclose(qrmm.read_features("rmm.h5").values, expected, rtol=1e-6)


def test_names_stay_text_in_a_spreadsheet(cli):
    events = random_events(2)
    qrmm.write_events(replace(events, extras={"=1+1": events.met}), "a.h5")
    cli("features", "a.h5", "--extras", "=1+1", "--out", "a.csv")
    assert Path("a.csv").read_text().splitlines()[1].endswith(",'=1+1")
    assert qrmm.read_features("a.csv").names[-1] == "=1+1"


def test_an_input_is_never_replaced_and_a_failure_writes_nothing(cli):
    qrmm.write_events(random_events(9), "a.h5")
    Path("b.h5").write_bytes(Path("a.h5").read_bytes()[:-99])
    assert "also an input" in cli("features", "a.h5", "--out", "./a.h5", fails=True)
    assert "truncated" in cli("features", "a.h5", "b.h5", "--out", "c.csv", fails=True)
    assert sorted(path.name for path in Path().iterdir()) == ["a.h5", "b.h5"]
