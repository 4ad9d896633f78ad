"""Events and tables with Awkward, vector, pandas and scikit-learn."""

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import vector
from helpers import random_events
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline

import qrmm

EVENTS = qrmm.Events.concatenate([random_events(150, 0), random_events(150, 1, pt_scale=200)])
TABLE, Y = qrmm.Features().table(EVENTS), np.repeat([0, 1], 150)


def jagged(name):
    objects = EVENTS.collections[name]
    columns = {key: getattr(objects, key).astype(float) for key in ("pt", "eta", "phi", "mass")}
    return ak.unflatten(ak.zip(columns), objects.counts)[:, ::-1]


@pytest.mark.parametrize(
    "convert",
    [
        lambda objects: objects,
        vector.Array,
        lambda o: ak.zip({k: getattr(vector.Array(o), k) for k in ("px", "py", "pz", "E")}),
        lambda objects: ak.pad_none(objects, 12),
    ],
)
def test_events_from_awkward_and_vector(convert):
    met = vector.array({"pt": EVENTS.met, "phi": EVENTS.met_phi}).to_xy()
    objects = {name: convert(jagged(name)) for name in EVENTS.collections}
    found = qrmm.Events.from_arrays(sqrt_s=13600, met=met, **objects)
    np.testing.assert_allclose(qrmm.c46(found), qrmm.c46(EVENTS), rtol=1e-4, atol=1e-6)


def test_objects_without_an_angle_are_refused():
    with pytest.raises(qrmm.InputError, match="It has: pt, eta"):
        qrmm.Events.from_arrays(
            sqrt_s=13600, met=[], met_phi=[], jets=jagged("jets")[["pt", "eta"]]
        )


def test_tables_go_to_pandas_and_back(tmp_path):
    np.testing.assert_array_equal(pd.DataFrame(TABLE)["m_b_b"], TABLE["m_b_b"])
    np.testing.assert_array_equal(TABLE["MET"], TABLE.values[:, 0])
    frame = TABLE.to_pandas()
    back, expected = qrmm.FeatureTable.from_pandas(frame[frame.MET > 0]), TABLE[TABLE["MET"] > 0]
    for name in ("values", "ids", "weights"):
        np.testing.assert_array_equal(getattr(back, name), getattr(expected, name))
    assert back.provenance == TABLE.provenance
    for changed in (frame.assign(mine=1.0), np.log1p(frame)):
        assert qrmm.FeatureTable.from_pandas(changed).provenance.recipe is None
    frame.to_parquet(tmp_path / "a.parquet")
    assert (
        qrmm.FeatureTable.from_pandas(pd.read_parquet(tmp_path / "a.parquet")).provenance
        == TABLE.provenance
    )


def test_scikit_learn_splits_tables_and_events():
    train, test = train_test_split(TABLE, random_state=0)
    assert train.provenance == TABLE.provenance
    assert len(np.unique(np.r_[train.ids, test.ids])) == 300
    model = qrmm.LinearClassifier()
    expected = cross_val_score(model, TABLE.values, Y, scoring="roc_auc")
    np.testing.assert_allclose(cross_val_score(model, TABLE, Y, scoring="roc_auc"), expected)
    pipeline = make_pipeline(qrmm.Features(), model)
    np.testing.assert_allclose(cross_val_score(pipeline, EVENTS, Y, scoring="roc_auc"), expected)
    grid = {"features__exclude": [(), qrmm.C46_NAMES[1:]]}
    assert (
        GridSearchCV(clone(pipeline), grid).fit(EVENTS, Y).best_params_["features__exclude"] == ()
    )


@pytest.mark.parametrize("fitted_on", [TABLE, pd.DataFrame(TABLE)])
def test_columns_are_matched_by_name(fitted_on, tmp_path):
    qrmm.save(qrmm.LinearClassifier().fit(fitted_on, Y), tmp_path / "m")
    model, backwards = qrmm.load(tmp_path / "m"), TABLE[list(TABLE.names[::-1])]
    for X in (backwards, backwards.to_pandas()):
        np.testing.assert_allclose(
            model.decision_function(X), model.decision_function(TABLE.values)
        )
    with pytest.raises(qrmm.InputError, match="only one has MET, other"):
        model.decision_function(pd.DataFrame(TABLE).rename(columns={"MET": "other"}))


@pytest.mark.parametrize("model", [qrmm.LinearClassifier(), qrmm.MahalanobisDetector()])
def test_a_fit_uses_the_tables_weights(model):
    weights = np.random.default_rng(0).exponential(size=300) ** 3
    table = qrmm.FeatureTable.from_array(TABLE.values, weights=weights)
    expected = clone(model).fit(table.values, Y, weights).decision_function(table)
    np.testing.assert_array_equal(model.fit(table, Y).decision_function(table), expected)
