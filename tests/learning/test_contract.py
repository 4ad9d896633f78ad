"""What every model promises."""

import json
import subprocess
import sys

import h5py
import numpy as np
import pytest
import torch
from helpers import random_events
from sklearn.base import clone, is_classifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import estimator_checks_generator

import qrmm
from qrmm.study.plan.registry import BUILT_IN

MODELS = {spec.name: spec for spec in BUILT_IN}
SMALL = {
    "n_qubits": 4,
    "n_layers": 3,
    "max_epochs": 6,
    "max_trees": 20,
    "n_trees": 30,
    "n_landmarks": 100,
}

NAMES = [name for name in MODELS if name != "vqc-sectors"]  # that one needs labelled features


def small(name):
    spec = MODELS[name]
    return spec.build({key: value for key, value in SMALL.items() if spec.find_option(key)})


@pytest.fixture(params=NAMES)
def model(request):
    return small(request.param)


def toy(n=300, seed=0):
    """Sparse and heavy-tailed, with empty events, duplicates and constant columns."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2
    X = rng.lognormal(2.5 * y[:, None], 0.5, size=(n, 8)) * (rng.random((n, 8)) < 0.9)
    X[:, 2], X[:6:2], X[10] = 0, 0, X[12]
    X[:, 5] = 7
    return X, y


def fit(model, X, y, weights=None):
    used = slice(None) if is_classifier(model) or hasattr(model, "n_topics") else y == 0
    return model.fit(X[used], y[used], None if weights is None else weights[used])


def scores(model, X):
    return model.decision_function(X) if is_classifier(model) else model.anomaly_score(X)


@pytest.mark.filterwarnings("ignore:Can't check dok sparse matrix")
@pytest.mark.parametrize(
    "name", [name for name in MODELS if not MODELS[name].template.changed_parameters()]
)
def test_scikit_learn_checks(name):
    for estimator, check in estimator_checks_generator(small(name)):
        if not any(word in check.func.__name__ for word in ("pandas", "array_api", "not_an_array")):
            check(estimator)


def test_it_learns_awkward_data_with_negative_weights(model):
    X, y = toy(600)
    fit(model, X, y, np.where(np.arange(600) % 7, 1.0, -1.0))
    X, y = toy(seed=1)
    assert roc_auc_score(y, scores(model, X)) > 0.9
    assert np.isfinite(scores(model, np.outer([0, 1e30, -1e30], np.ones(8)))).all()


def test_a_weight_of_two_is_the_row_twice_and_seeds_repeat(model):
    X, y = toy()
    weights = np.arange(len(y)) % 3
    state = torch.get_rng_state()
    weighted = fit(clone(model), X, y, weights)
    repeated = fit(clone(model), X.repeat(weights, axis=0), y.repeat(weights))
    np.testing.assert_array_equal(scores(weighted, X), scores(repeated, X))
    assert torch.equal(state, torch.get_rng_state())


def test_a_saved_model_gives_the_same_scores_and_checks_its_input(model, tmp_path):
    events = random_events(200)
    table = qrmm.Features().table(events)
    qrmm.save(fit(model, table, np.arange(200) % 2), tmp_path / "m.qrmm")
    loaded = qrmm.load(tmp_path / "m.qrmm")
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(scores(loaded, table), scores(model, table.values))
    for other, cause in [
        (qrmm.Features(aggregation="sum").table(events), "aggregation"),
        (qrmm.Features().table(random_events(5, sqrt_s=8000)), "√s"),
        (qrmm.Features(extras=("tracks",)).table(events), "tracks"),
        (table.values[:, 1:], "45 features"),
        (table.values * np.nan, "NaN"),
    ]:
        with pytest.raises(ValueError, match=cause):
            scores(loaded, other)


@pytest.mark.parametrize("name", [name for name in NAMES if is_classifier(small(name))])
def test_classifiers_take_three_named_classes_but_not_one(name, tmp_path):
    rng = np.random.default_rng(0)
    y = np.array(["qcd", "top", "higgs"]).repeat([500, 100, 100])
    X = rng.normal(size=(700, 3)) + 5 * (y[:, None] == ["qcd", "top", "higgs"])
    qrmm.save(small(name).set_params(scaling="standard").fit(X, y), tmp_path / "m.qrmm")
    assert np.mean(qrmm.load(tmp_path / "m.qrmm").predict(X) == y) > 0.9
    with pytest.raises(ValueError, match="one class"):
        small(name).fit(X[:500], y[:500])


def test_a_grid_search_over_a_pipeline():
    pipeline = make_pipeline(FunctionTransformer(np.sqrt), small("vqc"))
    grid = {"variationalclassifier__max_epochs": np.array([0, 6])}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="neg_log_loss").fit(*toy())
    assert search.best_params_ == {"variationalclassifier__max_epochs": 6}


def test_early_stopping_keeps_the_best_weights():
    X, y = np.random.default_rng(0).normal(size=(400, 20)), np.arange(400) % 2
    X[:, 0] += y
    model = qrmm.MLPClassifier(patience=3).fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:])
    loss = -np.log(model.predict_proba(X[200:])[np.arange(200), y[200:]]).mean()
    assert loss == pytest.approx(model.validation_losses_[1:].min(), rel=1e-4)
    assert model.validation_losses_[-1] > loss * 1.01
    assert len(model.validation_losses_) < 30


def test_a_model_with_its_own_records_loads_in_a_new_process(tmp_path):
    qrmm.save(fit(small("btm"), *toy()), path := tmp_path / "m.qrmm")
    subprocess.run([sys.executable, "-c", f"import qrmm; qrmm.load({str(path)!r})"], check=True)


def test_a_file_can_name_nothing_but_a_model(tmp_path):
    qrmm.save(fit(small("bdt"), *toy()), path := tmp_path / "m.qrmm")
    with h5py.File(path, "r+") as file:
        content = json.loads(file.pop("model")[:].tobytes())
        content |= {"model": "simulate", "parameters": {}}
        file["model"] = np.frombuffer(json.dumps(content).encode(), np.uint8)
    with pytest.raises(ValueError, match="unknown model"):
        qrmm.load(path)
    with pytest.raises(ValueError, match="holds qrmm events"):
        qrmm.load("bundled:ttbar")
