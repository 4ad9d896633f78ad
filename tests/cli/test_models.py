import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import random_events, write_adfilter

import qrmm


@pytest.fixture(autouse=True)
def samples(tmp_path):
    for seed, (name, scale) in enumerate({"B": 60, "S": 200, "T": 20}.items()):
        qrmm.write_events(random_events(300, seed, pt_scale=scale), tmp_path / f"{name}.h5")


def test_scores_follow_the_models_own_recipe_and_name_their_events(cli):
    recipe = ["--features", "rmm", "--slots", "2", "--exclude", "m_j_j", "--extras", "tracks"]
    cli("train", "linear", "--background", "B.h5", "--signal", "S.h5", *recipe, "--out", "m.qrmm")
    write_adfilter(Path("none.root"), random_events(0))
    cli("score", "m.qrmm", "T.h5", "S.h5", "--out", "scores.h5")
    features = qrmm.Features("rmm", slots=2, exclude="m_j_j", extras=("tracks",))
    table = qrmm.read_features(["T.h5", "S.h5"], features)
    with h5py.File("scores.h5") as file:
        np.testing.assert_allclose(file["scores"], qrmm.load("m.qrmm").decision_function(table))
        np.testing.assert_array_equal(file["ids"], table.ids)
    assert "no extra column 'tracks'" in cli(
        "score", "m.qrmm", "none.root", "--out", "x", fails=True
    )


def test_several_signals_give_a_score_for_each_class(cli):
    samples = ["--background", "B.h5", "--signal", "S.h5", "--signal", "soft=T.h5"]
    options = ["--set", "max_epochs=2", "--set", "encoding=sectors"]
    cli("train", "vqc", *samples, *options, "--out", "m.qrmm")
    cli("score", "m.qrmm", "T.h5", "--out", "scores.csv")
    header = Path("scores.csv").read_text().splitlines()[0]
    assert header == "file,entry,weight,score_B,score_S,score_soft"


def test_mismatches_are_refused(cli):
    assert "takes no labels" in cli(
        "train", "ae", "--background", "B.h5", "--signal", "S.h5", "--out", "m", fails=True
    )
    assert "needs a --signal" in cli(
        "train", "mlp", "--background", "B.h5", "--out", "m", fails=True
    )
    cli("train", "mahalanobis", "--background", "B.h5", "--selection", "c46-paper", "--out", "m")
    assert "min_leptons 2 against none" in cli("score", "m", "S.h5", "--out", "x", fails=True)
    assert "300 events" in cli("score", "m", "S.h5", "--allow-mismatch", "--out", "x")
    assert "also an input" in cli("score", "m", "S.h5", "--out", "m", fails=True)
    write_adfilter(Path("none.root"), random_events(0))
    assert "0 events" in cli("score", "m", "none.root", "--selection", "c46-paper", "--out", "x")


def test_a_detector_is_the_same_whatever_the_signal(cli):
    for signal in "ST":
        samples = ["--background", "B.h5", "--signal", f"{signal}.h5"]
        printed = cli(
            "compare", *samples, "--models", "qae", "--set", "qae.max_epochs=1", "--out", signal
        )
    assert "floor" in printed
    first, second = (qrmm.load(f"{signal}/models/qae-*.qrmm") for signal in "ST")
    np.testing.assert_array_equal(first.weights_["angles"], second.weights_["angles"])
    details = json.loads(Path("T/results.json").read_text())["results"][0]["details"]
    assert details["loss"] > details["loss_floor"] > 0
