"""Ordinary machine-learning tables, and the columns in them that give the label away."""

import json
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import qrmm
from qrmm.study.description import Study
from qrmm.study.samples.dataset import Dataset

N = 1000
RNG = np.random.default_rng(0)
IS_SIGNAL = np.arange(2 * N) >= N
TRUE_AUC = ndtr(1 / np.sqrt(2))  # of two unit Gaussians, one apart


@pytest.fixture
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(np.random.default_rng(1).normal(size=(2 * N, 3)), columns=list("abc"))
    return frame.assign(b=frame.b - IS_SIGNAL)


def load(**settings):
    return Dataset.load(Study(**settings), signals_compete=False)


def apart(frame, **settings):
    frame[~IS_SIGNAL].to_csv("B.csv", index=False)
    frame[IS_SIGNAL].to_csv("S.csv", index=False)
    return load(background="B.csv", signal="S.csv", **settings)


def compared(cli, *arguments):
    printed = cli("compare", *arguments, "--models", "linear", "--out", "run")
    return json.loads(Path("run/results.json").read_text()), printed


def test_a_table_with_labels_gives_the_true_auc_and_its_best_column(cli, frame):
    frame.assign(y=IS_SIGNAL, w=1 + IS_SIGNAL).sample(frac=1, random_state=0).to_csv("t.csv")
    run, printed = compared(cli, "--table", "t.csv", "--label", "y", "--weight", "w")
    (result,), (best,) = run["results"], run["best_columns"]
    assert result["auc_low"] < TRUE_AUC < result["auc_high"]
    assert (best["column"], best["auc"]) == ("b", pytest.approx(TRUE_AUC, abs=0.05))
    assert "best single column for signal is b" in printed
    assert qrmm.load(Path("run", result["model_file"])).feature_names_ == ("a", "b", "c")


@pytest.mark.parametrize(
    "labels", [(0, 1), (-1, 1), (False, True), ("b", "s"), ("Background", "Higgs"), (0.0, 1.0)]
)
@pytest.mark.parametrize("in_file", [False, True])
def test_labels_as_people_write_them(frame, labels, in_file):
    y = pd.Series(np.where(IS_SIGNAL, labels[1], labels[0]), name="y")
    y.to_csv("y.txt", index=False, header=False)
    (frame if in_file else frame.assign(y=y)).to_csv("t.csv", index=False)
    data = load(table="t.csv", label="y.txt" if in_file else "y")
    np.testing.assert_allclose(data.signals[0].table.values, frame[IS_SIGNAL], rtol=1e-6)


def test_labels_that_need_a_word_from_the_user(frame):
    frame.assign(y=np.arange(2 * N) % 3 + 1).to_csv("t.csv", index=False)
    np.savetxt("short.txt", IS_SIGNAL[1:])
    for settings, cause in [
        ({"label": "y"}, "--background-label"),
        ({"label": "Z"}, "Unknown column 'Z'"),
        ({"label": "a"}, "2,000 different values"),
        ({"label": "short.txt"}, "1,999 labels, but t.csv has 2,000 rows"),
        ({"label": "y", "drop": "bb"}, "Did you mean 'b'"),
        ({"label": "y", "columns": ["a", "y"]}, "y is the label"),
    ]:
        with pytest.raises(qrmm.InputError, match=cause):
            load(table="t.csv", **settings)
    data = load(table="t.csv", label="y", background_label=2)
    assert [signal.name for signal in data.signals] == ["class 1", "class 3"]


def test_a_given_split_is_kept_and_copies_of_its_test_rows_do_not_train(frame):
    frame = frame.assign(y=IS_SIGNAL)
    is_test = np.arange(2 * N) % 10 == 0
    pd.concat([frame[~is_test], frame[is_test][:5]]).to_csv("train.csv", index=False)
    frame[is_test].to_parquet("test.parquet", index=False)
    frame.assign(part=np.where(is_test, "Test", "train")).to_csv("all.csv", index=False)
    for settings in (
        {"table": "train.csv", "test_table": "test.parquet"},
        {"table": "all.csv", "split": "part"},
    ):
        data = load(label="y", **settings)
        (background,) = data.background
        tested = background.table["a"][data.parts[background] == 2]
        np.testing.assert_allclose(tested, frame.a[is_test & ~IS_SIGNAL], rtol=1e-6)
        assert len(background.table) == N
        assert np.mean(data.parts[background] == 1) == pytest.approx(0.18, abs=0.02)


def test_gaps_are_filled_from_training_events_and_in_scoring(cli, frame):
    gaps = np.random.default_rng(2).random(2 * N) < np.where(IS_SIGNAL, 0.6, 0.1)
    frame = frame.assign(a=frame.a.mask(gaps), y=IS_SIGNAL)
    frame.to_csv("t.csv", index=False)
    frame.fillna(-999).to_csv("coded.csv", index=False)
    run, _ = compared(cli, "--table", "t.csv", "--label", "y")
    assert run["results"][0]["auc"] > TRUE_AUC + 0.05  # the gaps tell something
    model = qrmm.load(Path("run", run["results"][0]["model_file"]))
    with h5py.File("run/split.h5") as split:
        median = frame.a[:N][split["0/part"][:] == 0].median()
    assert model.provenance_.filled == {"a": pytest.approx(median)}
    model_file = Path("run", run["results"][0]["model_file"])
    cli("score", model_file, "coded.csv", "--missing-value", -999, "--out", "s.csv")
    expected = model.decision_function(frame[["c", "b", "a"]])
    np.testing.assert_allclose(pd.read_csv("s.csv").score, expected, rtol=1e-5, atol=1e-6)
    with pytest.raises(qrmm.InputError, match=r"line \d+: a is '', a missing value"):
        load(table="t.csv", label="y", missing="refuse")


LEAKS = {
    "kind": IS_SIGNAL.astype(int),
    "xsec": np.where(IS_SIGNAL, 0.01, 830.0),
    "category": np.where(IS_SIGNAL, 2, RNG.choice([1, 3, 4], 2 * N)),
    "totalWeight": np.where(IS_SIGNAL, 1e-4, 1) * RNG.uniform(0.5, 1.5, 2 * N),
    "wgt": np.where(IS_SIGNAL, 1e-4, 1) * RNG.uniform(1, 2, 2 * N) * RNG.choice([1, 1, -1], 2 * N),
    "some_zeros": np.where(IS_SIGNAL, 1e-3, 1)
    * RNG.uniform(1, 2, 2 * N)
    * (np.arange(2 * N) % 99 > 0),
    "mass": np.where(IS_SIGNAL, RNG.normal(500, 1, 2 * N), np.nan),
}


@pytest.mark.parametrize("name", LEAKS)
def test_a_leaking_column_is_refused_until_the_user_settles_it(frame, name):
    frame[name] = LEAKS[name]
    if name == "mass":  # pandas leaves the cells empty, and an empty column is no feature
        frame[name] = frame[name].astype(object).fillna("NaN")
    with pytest.raises(qrmm.InputError, match=f"--drop {name}"):
        apart(frame)
    for settings in ({"drop": name}, {"exclude": name}, {"columns": ["a", "b", "c"]}):
        assert apart(frame, **settings).signals[0].table.names == ("a", "b", "c")
    assert name in apart(frame, columns=["a", name]).signals[0].table.names


@pytest.mark.parametrize(
    "values",
    [
        np.arange(2 * N),
        np.arange(2 * N) % 700,
        np.where(np.arange(2 * N) % 600 == 5, np.nan, np.arange(2 * N)),
        np.r_[RNG.permutation(np.arange(N) % 600), RNG.permutation(np.arange(N) % 500)],
        np.r_[RNG.permutation(N), RNG.permutation(N) + N],
        np.sort(RNG.choice(10**6, 2 * N, replace=False)) + 10**9,
        np.r_[RNG.choice(9 * N, N, replace=False), RNG.permutation(N)],
    ],
)
def test_a_row_counter_is_left_out_with_a_note(frame, values):
    data = apart(frame.assign(anything=values))
    assert data.signals[0].table.names == ("a", "b", "c")
    assert "anything counts the rows" in data.notes[0]
    assert (
        "anything"
        in apart(frame.assign(anything=values), columns=["anything"]).signals[0].table.names
    )


def test_honest_columns_stay(frame):
    rng = np.random.default_rng(3)
    honest = {
        "n_jets": rng.poisson(3 + 2 * IS_SIGNAL),
        "pt_in_mev": rng.exponential(1e6, 2 * N).round(),
        "never_filled": 0,
        "sorted_mass": np.sort(rng.exponential(200, (2, N)).round()).ravel(),
        "strong": rng.normal(4.5 * IS_SIGNAL),
        "sorted": np.r_[np.sort(rng.normal(size=N)), rng.normal(size=N)],
        "y": rng.normal(size=2 * N),
    }
    assert apart(frame.assign(**honest)).signals[0].table.names == ("a", "b", "c", *honest)


@pytest.mark.parametrize("name", ["label", "y"])
def test_a_mixed_file_is_not_taken_for_one_sample(frame, name):
    frame[name] = np.arange(2 * N) % 2
    with pytest.raises(qrmm.InputError, match=rf"--table B\.csv --label {name}"):
        apart(frame)
    assert len(apart(frame, drop=name).signals[0].table) == N


def test_a_model_reads_the_next_table_as_it_read_its_own(cli, frame):
    frame = frame.assign(y=IS_SIGNAL, w=np.linspace(1, 2, 2 * N)[RNG.permutation(2 * N)])
    frame.assign(a=frame.a.mask(frame.c > 1, -999.9)).astype("f4").to_parquet("t.parquet")
    options = ["--label", "y", "--weight", "w", "--missing-value", -999.9]
    cli("train", "linear", "--table", "t.parquet", *options, "--out", "m")
    cli("score", "m", "t.parquet", "--out", "s.csv")
    expected = qrmm.load("m").decision_function(
        frame[list("abc")].assign(a=frame.a.mask(frame.c > 1))
    )
    np.testing.assert_allclose(
        pd.read_csv("s.csv")[["score", "weight"]], np.c_[expected, frame.w], atol=1e-4
    )


@pytest.mark.parametrize("label", ["0", "y.txt"])
def test_columns_without_names_count_by_position_only_at_the_same_width(cli, frame, label):
    np.savetxt("with.txt", np.c_[IS_SIGNAL, frame])
    np.savetxt("without.txt", frame)
    pd.Series(IS_SIGNAL * 1).to_csv("y.txt", index=False)
    table = "with.txt" if label == "0" else "without.txt"
    cli("train", "linear", "--table", table, "--label", label, "--out", "m")
    expected = qrmm.load("m").decision_function(frame.to_numpy())
    for arguments in (["without.txt"], ["with.txt", "--drop", 0], [table]):
        cli("score", "m", *arguments, "--out", "s.csv")
        np.testing.assert_allclose(pd.read_csv("s.csv").score, expected, atol=1e-4)
    if label != "0":
        assert "--drop 0" in cli("score", "m", "with.txt", "--out", "s.csv", fails=True)


def test_a_labelled_table_takes_cross_sections(cli, frame):
    qrmm.FeatureTable.from_pandas(frame.assign(y=IS_SIGNAL)).write("t.h5")
    rates = ["--luminosity", 1, "--cross-section", "background=5", "--cross-section", "signal=1"]
    arguments = ["--table", "t.h5", "--label", "y", *rates]
    assert "--sum-of-weights" in cli("compare", *arguments, fails=True)
    sums = ["--sum-of-weights", "background=1000", "--sum-of-weights", "signal=4000"]
    run, _ = compared(cli, *arguments, *sums)
    assert [sample["cross_section_pb"] for sample in run["samples"]] == pytest.approx([5, 0.25])


def test_a_watched_spectrum_is_no_input(frame):
    (signal,) = apart(frame, spectrum="c").signals
    assert signal.table.names == ("a", "b")
    np.testing.assert_allclose(signal.spectra["c"], frame.c[IS_SIGNAL], rtol=1e-6)


PUBLIC = {
    "susy": (
        "--table X_train_5000.txt --label Y_train_5000.txt "
        "--test-table X_test_5000.txt --test-label Y_test_5000.txt",
        (18, 5000, 0.8),
    ),
    "higgs": ("--table binary.train --label 0 --test-table binary.test", (28, 500, 0.6)),
    "heavy-higgs": (
        "--background sample_bg_morestat.csv --signal sample_mH2500_morestat.csv",
        (9, 15338, 0.95),
    ),
    "latent": (
        "--background latentrep_QCD_sig.h5 --test-background latentrep_QCD_sig_testclustering.h5 "
        "--signal latentrep_RSGraviton_WW_NA_35.h5",
        (16, 12500, 0.7),
    ),
    "dimuon": ("--table Zmumu_Run2011A.csv --label Q1 --drop Q2", (10, 2646, 0.45)),
}


@pytest.mark.parametrize("name", PUBLIC)
def test_public_tables_need_no_glue(cli, public_data, name):
    command, (width, tested, least) = PUBLIC[name]
    folder = public_data / "tables" / name
    run, _ = compared(cli, *(folder / w if (folder / w).is_file() else w for w in command.split()))
    (result,) = run["results"]
    assert qrmm.load(Path("run", result["model_file"])).n_features_in_ == width
    assert sum(sample["events"]["test"] for sample in run["samples"]) == pytest.approx(
        tested, rel=0.02
    )
    assert least < result["auc"] < 0.9999
