"""A sample keeps its meaning from file to report."""

import json
import shutil
from pathlib import Path

import awkward as ak
import h5py
import numpy as np
import pandas as pd
import pytest
import uproot
import writers
from helpers import adfilter_branches, random_events, write_tree
from hypothesis import given
from hypothesis import strategies as st

import qrmm
from qrmm.core.table_files import SCORES, read_table

TTBAR = qrmm.read_events("bundled:ttbar")
GENERATED_PB = TTBAR.provenance.normalisation.cross_section


@pytest.fixture
def halves(tmp_path, monkeypatch):
    """Top pairs on both sides, so that any AUC but 0.5 is false."""
    monkeypatch.chdir(tmp_path)
    qrmm.write_events(TTBAR[:1000], "a.h5")
    qrmm.write_events(TTBAR[1000:2000], "b.h5")


def result(cli, *arguments):
    cli("compare", *arguments, "--models", "linear", "--out", "run")
    return json.loads(Path("run/results.json").read_text())["results"][0]


def without_record(path):
    frame = pd.read_csv(path, comment="#")
    frame[list(qrmm.C46_NAMES)].to_csv(path, index=False)


@pytest.mark.parametrize("aggregation", ["frobenius", "sum"])
def test_a_model_from_a_csv_scores_events_with_the_same_features(cli, halves, aggregation):
    cli("features", "a.h5", "--aggregation", aggregation, "--extras", "n_j", "--out", "a.csv")
    cli("train", "mahalanobis", "--background", "a.csv", "--out", "m.qrmm")
    cli("score", "m.qrmm", "a.csv", "--out", "of-table.csv")
    cli("score", "m.qrmm", "a.h5", "--out", "of-events.csv")
    pd.testing.assert_frame_equal(pd.read_csv("of-table.csv"), pd.read_csv("of-events.csv"))
    cli("score", "m.qrmm", "a.csv", "--out", "scores.h5")
    scores = read_table(Path("scores.h5"), SCORES)
    np.testing.assert_array_equal(scores.ids, TTBAR.ids[:1000])
    assert scores.provenance == qrmm.read_features("a.csv").provenance


def test_a_model_without_a_recipe_asks_for_it(cli, halves):
    values = qrmm.c46(TTBAR[:1000], aggregation="sum")
    qrmm.save(model := qrmm.MahalanobisDetector().fit(values), "m.qrmm")
    assert "--aggregation" in cli("score", "m.qrmm", "a.h5", "--out", "s.h5", fails=True)
    cli("score", "m.qrmm", "a.h5", "--aggregation", "sum", "--out", "s.h5")
    with h5py.File("s.h5") as file:
        np.testing.assert_allclose(file["scores"], model.anomaly_score(values), rtol=1e-4)


def test_joining_checks_the_record_and_matches_columns_by_name():
    events = random_events(20)
    table = qrmm.Features().table(events)
    for first, second, cause in [
        (table, qrmm.Features(aggregation="sum").table(events), "frobenius against sum"),
        (*(qrmm.Features(exclude=name).table(events) for name in ("MET", "T_j")), "excluded"),
        (table[["MET", "T_j"]], table[["MET", "T_b"]], "only one has T_b, T_j"),
    ]:
        with pytest.raises(qrmm.InputError, match=cause):
            qrmm.FeatureTable.concatenate([first, second])
    with pytest.raises(qrmm.InputError, match="13600 GeV against 8000 GeV"):
        qrmm.Events.concatenate([events, random_events(5, sqrt_s=8000)])
    joined = qrmm.FeatureTable.concatenate([table, table[list(table.names[::-1])]])
    np.testing.assert_array_equal(joined.values[20:], table.values)
    with pytest.raises(TypeError):
        table.provenance.cuts["met_min"] = 5


def test_a_table_meets_events_only_with_a_record_or_a_statement(cli, halves):
    cli("features", "a.h5", "--aggregation", "sum", "--out", "a.csv")
    compare = ["compare", "--background", "a.csv", "--signal", "b.h5"]
    assert "sum against frobenius" in cli(*compare, fails=True)
    Path("tight.toml").write_text("jet_pt_min = 60")
    tight = [*compare, "--aggregation", "sum", "--selection", "tight.toml"]
    assert "no more cuts" in cli(*tight, fails=True)
    without_record("a.csv")
    assert "--aggregation" in cli(*compare, fails=True)
    assert "--table-selection" in cli(*compare, "--aggregation", "sum", fails=True)
    assert "--table-selection" in cli(*tight, fails=True)
    stated = ["--aggregation", "sum", "--table-selection", "c46-paper"]
    assert result(cli, *compare[1:], *stated)["auc"] == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize("scan", ["aggregation=[frobenius,sum]", "slots=[5,7]"])
@pytest.mark.parametrize("keeps_record", [True, False])
def test_a_recipe_cannot_be_scanned_on_a_table(cli, halves, scan, keeps_record):
    for name in "ab":
        cli("features", f"{name}.h5", "--out", f"{name}.csv")
        if not keeps_record:
            without_record(f"{name}.csv")
    samples = ["--background", "a.csv", "--signal", "b.csv"]
    assert scan.partition("=")[0] in cli("compare", *samples, "--set", scan, fails=True)


def test_features_cannot_be_computed_from_a_plain_array(cli):
    np.save("a.npy", np.random.default_rng(0).normal(size=(50, 2, 8)))
    assert "no features can" in cli(
        "features", "a.npy", "--features", "c46", "--out", "x", fails=True
    )


def test_the_users_cross_section_reaches_the_report(cli):
    samples = ["--background", "bundled:ttbar", "--luminosity", 140, "--set", "max_events=400"]
    assert "placeholder" in cli("compare", *samples, "--signal", "bundled:sh500", fails=True)
    expected = 0.01 * 140_000 * 8000 / 21767 / 2  # of 21,767 generated events, and half are kept
    cli("features", "bundled:sh500", "--cross-section", 0.01, "--luminosity", 3, "--out", "s.csv")
    for signal, factor in [
        (["--signal", "s.csv"], 1),
        (["--signal", "s.csv", "--cross-section", "s=0.03"], 3),
        (["--signal", "bundled:sh500", "--cross-section", "sh500=0.01"], 1),
    ]:
        found = result(cli, *samples, *signal)["working_point"]["signal"]
        assert found == pytest.approx(expected * factor, rel=0.03)


def test_other_weights_or_repeated_events_do_not_falsify_the_cross_section(tmp_path):
    table = qrmm.read_features("bundled:ttbar", cross_section=30, luminosity=140)
    table.write(path := tmp_path / "a.csv")
    for options in ({"drop": "weight"}, {"weight": "none"}):
        assert qrmm.read_features(path, **options).provenance.normalisation is None
    again = qrmm.read_features(path, cross_section=30, sum_of_weights=38622)
    assert again.weights.sum() == pytest.approx(30 * 16000 / 38622)
    twice = qrmm.FeatureTable.concatenate([table[:500], table[:500]])
    run = qrmm.compare(
        background=twice, signal="bundled:sh500", models="linear", out=tmp_path / "run"
    )
    assert run["samples"][0]["cross_section_pb"] == pytest.approx(30 * 500 / 38622)


def test_a_skim_keeps_the_sum_of_weights_before_its_cut(tmp_path):
    hard = TTBAR.met > 100
    qrmm.write_events(TTBAR[hard], tmp_path / "hard.h5")
    qrmm.write_events(TTBAR[~hard], tmp_path / "soft.h5")
    whole = qrmm.read_events("bundled:ttbar", cross_section=29.7).weights.sum()
    skim = qrmm.read_events(tmp_path / "hard.h5", cross_section=29.7)
    assert skim.weights.sum() == pytest.approx(whole * hard.mean())
    both = qrmm.read_events(tmp_path / "*.h5", cross_section=29.7)
    assert both.weights.sum() == pytest.approx(whole)
    assert both.provenance.normalisation.origin == "user"


@given(st.lists(st.integers(0, 60), max_size=5))
def test_any_slicing_and_joining_keeps_the_record(cuts):
    events = random_events(60, weights=np.linspace(-1, 3, 60))
    parts = [events[rows] for rows in np.split(np.arange(60), sorted(cuts))]
    assert qrmm.Events.concatenate(parts[::-1]).provenance == events.provenance
    assert events.provenance.normalisation.sum_of_weights == pytest.approx(60)


@pytest.mark.parametrize("branch", ["genEventSumw", "genEventSumw_"])
def test_a_nanoaod_skim_stands_for_its_share(tmp_path, branch):
    path = writers.write_nanoaod(tmp_path / "a.root", random_events(50))
    total = qrmm.read_events(path, 13000).weights.sum()
    stated = qrmm.read_events(path, 13000, cross_section=10, sum_of_weights=5 * total)
    assert stated.weights.sum() == pytest.approx(2)
    with uproot.update(path) as file:
        if "Runs" in file:
            del file["Runs"]
        file.mktree("Runs", {branch: np.float64}).extend({branch: np.array([6.0, 4.0]) * total})
    assert qrmm.read_events(path, 13000, cross_section=10).weights.sum() == pytest.approx(1)


@pytest.mark.parametrize("as_tables", [False, True])
def test_one_glob_weighs_processes_by_their_cross_sections(tmp_path, as_tables):
    other = qrmm.read_events("bundled:hh500", cross_section=50)
    for name, events in (("tt1", TTBAR[:9000]), ("tt2", TTBAR[9000:]), ("hh", other)):
        if as_tables:
            qrmm.Features().table(events).write(tmp_path / name)
        else:
            qrmm.write_events(events, tmp_path / name)
    weights = qrmm.read_features(tmp_path / "*").weights
    top_pairs = qrmm.read_events("bundled:ttbar", cross_section=GENERATED_PB).weights.sum()
    assert [weights[:8000].sum(), weights[8000:].sum()] == pytest.approx(
        [other.weights.sum(), top_pairs]
    )


@pytest.mark.parametrize("suffix", ["h5", "csv"])
def test_an_event_counts_once_in_a_glob(cli, halves, suffix):
    cli("features", "a.h5", "--out", f"tt.{suffix}")
    shutil.copy(f"tt.{suffix}", f"tt (1).{suffix}")
    with pytest.raises(qrmm.InputError, match="is a copy of"):
        qrmm.read_features(f"tt*.{suffix}")
    qrmm.write_events(TTBAR[990:1010], "c.h5")
    with pytest.raises(qrmm.InputError, match="10 of the same events"):
        qrmm.read_events(["a.h5", "c.h5"])


def test_selected_events_are_not_cut_again_unasked(tmp_path):
    qrmm.write_events(random_events(500), tmp_path / "raw.h5")
    wide = qrmm.read_events(tmp_path / "raw.h5", selection="rmm-paper")
    qrmm.write_events(wide, path := tmp_path / "wide.h5")
    assert 2.4 < np.abs(qrmm.read_events(path).jets.eta).max() <= 2.5
    assert qrmm.read_features(path).provenance.cuts["jet_eta_max"] == 2.5
    for events in (
        qrmm.read_events(path, selection="default"),
        qrmm.read_events(tmp_path / "raw.h5"),
    ):
        assert np.abs(events.jets.eta).max() <= 2.4


def test_another_jet_radius_is_a_mismatch(public_data):
    pytest.importorskip("pyhepmc")
    wide = {"reconstruction": {"jet_radius": 1.0}}
    events = qrmm.read_events(public_data / "hepmc/inputConvert1.hepmc", selection=wide)
    found = events.provenance.differences(TTBAR.provenance)
    assert "reconstruction (jet_radius 1 against default)" in found


def test_mev_is_refused_and_one_mismeasured_track_is_not(tmp_path, caplog):
    events = random_events(300)
    branches = adfilter_branches(events)
    in_mev = branches | {"JET_pt": branches["JET_pt"] * 1000}
    with pytest.raises(qrmm.InputError, match='units = "MeV"'):
        qrmm.read_events(write_tree(tmp_path / "a.root", "Ntuple", in_mev, 13600))
    with pytest.raises(qrmm.InputError, match="are they MeV"):
        qrmm.Events.from_arrays(sqrt_s=13600, met=events.met * 1000, met_phi=events.met_phi)
    first = np.arange(300) == events.muons.counts.argmax()
    branches["MU_pt"] = ak.where(first, branches["MU_pt"] * 1000, branches["MU_pt"])
    assert len(qrmm.read_events(write_tree(tmp_path / "a.root", "Ntuple", branches, 13600))) == 300
    assert "1 of its events have a pT above √s" in caplog.text
