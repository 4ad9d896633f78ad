"""A user's scikit-learn estimator or pipeline as a qrmm model.

It then gets the same weights, validation events, seeds and checks as the built-in ones.
"""

import copy
import inspect
import random
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import ClassifierMixin, clone
from sklearn.compose import ColumnTransformer
from sklearn.model_selection._search import BaseSearchCV
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from qrmm.core.errors import InputError
from qrmm.learning.data import Rows, draw_by_weight
from qrmm.learning.declarations import UNENTANGLED, Control, Learns, Space
from qrmm.learning.estimators import Classifier, Detector, Model, Scorer
from qrmm.learning.parameters import estimator
from qrmm.learning.scaling import Scaling

_QUANTUM_LIBRARIES = {"qiskit_machine_learning", "pennylane"}


def final_step(model: Any) -> Any:
    return final_step(model[-1]) if type(model) is Pipeline else model


def holds_circuit(part: Any, depth: int = 3) -> bool:
    """Whether an object says that it is quantum, or is from a library of quantum models.

    A function, such as a kernel, is quantum if something that it calls is.
    """
    libraries = {cls.__module__.partition(".")[0] for cls in type(part).__mro__}
    if getattr(part, "is_quantum", False) is True or libraries & _QUANTUM_LIBRARIES:
        return True
    return depth > 0 and any(holds_circuit(inner, depth - 1) for inner in _used_by(part))


def _used_by(part: Any) -> list[Any]:
    if isinstance(part, MethodType):
        return [part.__self__]
    if isinstance(part, partial):
        return [part.func, *part.args, *part.keywords.values()]
    if not isinstance(part, FunctionType):
        return []
    codes = [part.__code__, *(c for c in part.__code__.co_consts if isinstance(c, CodeType))]
    named = [part.__globals__.get(name) for code in codes for name in code.co_names]
    return [*named, *inspect.getclosurevars(part).nonlocals.values()]


def hidden_twins(model: Model) -> Mapping[str, Control]:
    """The controls of a model whose circuit, if it has one, qrmm cannot reach."""
    reason = "qrmm cannot see its circuit; declare one with qrmm.register(controls=)"
    return {UNENTANGLED: Control(impossible=reason)} if model.is_quantum else {}


@estimator
class ForeignModel(Model):
    """The estimator gets the features as they are, unless `scaling` is set."""

    estimator: Any = None
    scaling: Scaling = "none"

    _merges_equal_rows = False  # trees count rows

    @property
    def _own_final(self) -> Model | None:
        """The last step, if that is one of qrmm's models."""
        final = final_step(getattr(self, "estimator_", self.estimator))
        return final if isinstance(final, Model) else None

    @property
    def _parameters(self) -> dict[str, Any]:
        model = self._template
        return model.get_params() if hasattr(model, "get_params") else {}

    @property
    def _template(self) -> Any:
        """The estimator as given. A loaded model has only the fitted one."""
        return self.estimator_ if self.estimator is None else self.estimator

    @property
    def is_quantum(self) -> bool:  # type: ignore[override]
        return any(map(holds_circuit, [self._template, *self._parameters.values()]))

    @property
    def learns(self) -> Learns:  # type: ignore[override]
        return self._own_final.learns if self._own_final else super().learns

    @property
    def _needs_validation(self) -> bool:  # type: ignore[override]
        return self._own_final is not None or self._stops_early(final_step(self._template))

    def options(self) -> dict[str, str]:
        """The estimator's parameters. Those of a pipeline's last step need no prefix."""
        paths = {name: f"estimator__{name}" for name in self._parameters}
        prefix, step = "", self._template
        while type(step) is Pipeline:
            prefix, step = f"{prefix}{step.steps[-1][0]}__", step[-1]
        short = {
            name.removeprefix(prefix): path
            for name, path in paths.items()
            if name.startswith(prefix)
        }
        return {"scaling": "scaling", "whiten": "whiten", **paths, **short}

    def tuning_space(self) -> Space:
        return self._own_final.tuning_space() if self._own_final else {}

    def controls(self) -> Mapping[str, Control]:
        return self._own_final.controls() if self._own_final else hidden_twins(self)

    def check_parameters(self) -> None:
        super().check_parameters()
        if self._own_final is not None:
            self._own_final.check_parameters()

    def with_seed(self, seed: int) -> Self:
        seeded = super().with_seed(seed)
        for name, value in self._parameters.items():
            if name.rpartition("__")[2] == "random_state":
                start = value if isinstance(value, int) else 0
                seeded.estimator.set_params(**{name: start + seed})
        return seeded

    def core(self) -> Model:
        return self._own_final.core() if self._own_final else self

    def with_core(self, core: Model) -> Model | None:
        *earlier, (name, _) = _steps(self._template)
        if not earlier:
            return None
        return clone(self).set_params(estimator=Pipeline([*earlier, (name, core)]))

    def core_inputs(self, X: Any) -> Any:
        if self._own_final is None:
            return X
        return self._through_steps(self.scaler_.transform(self._checked(X)))

    def on_backend(self, backend: Any) -> Self:
        if self._own_final is None:
            return super().on_backend(backend)
        moved, name = copy.copy(self), "estimator_" if hasattr(self, "estimator_") else "estimator"
        steps = _steps(getattr(self, name))
        steps[-1] = steps[-1][0], self._own_final.on_backend(backend)
        setattr(moved, name, Pipeline(steps))
        return moved

    def stored_parameters(self) -> dict[str, Any]:
        """The fitted estimator has all the settings, so the unfitted one is not kept as well."""
        return super().stored_parameters() | {"estimator": None}

    def fit_details(self) -> dict[str, float]:
        return self._own_final.fit_details() if self._own_final else {}

    def _keeps_width(self) -> bool:
        return True

    def _fit(self, train: Rows, validation: Rows, rng: np.random.Generator) -> None:
        steps = _steps(clone(self._template, safe=False))
        train, validation = (replace(rows, X=self._named(rows.X)) for rows in (train, validation))
        with _seeded_globally(int(rng.integers(2**31))):
            for _, step in steps[:-1]:
                transformed = step.fit_transform(train.X, self._labels(train))
                train = replace(train, X=transformed)
                validation = replace(validation, X=step.transform(validation.X))
            self._fit_final(steps[-1][1], train, validation, rng)
        self.estimator_ = Pipeline(steps) if len(steps) > 1 else steps[0][1]

    def _fit_final(
        self, final: Any, train: Rows, validation: Rows, rng: np.random.Generator
    ) -> None:
        more: dict[str, Any] = {}
        if isinstance(final, LocalOutlierFactor):
            final.set_params(novelty=True)  # or it could score no other events
        if getattr(final, "decision_function_shape", None) == "ovo":
            final.set_params(decision_function_shape="ovr")  # a score for each class, not each pair
        if isinstance(final, Model):
            more = {"X_val": validation.X, "sample_weight_val": validation.weights}
            more |= {"y_val": validation.y} if self.learns is Learns.LABELS else {}
        elif self._stops_early(final):
            more = {"eval_set": [(validation.X, validation.y)], "verbose": False}
            more["sample_weight_eval_set"] = [validation.weights]
        if (keyword := _weight_keyword(final)) is None:
            train = _drawn_by_weight(train, rng)
        elif np.ptp(train.weights) > 1e-9:
            more[keyword] = train.weights
        if self.learns is Learns.LABELS:
            final.fit(train.X, train.y, **more)
        else:
            final.fit(train.X, **more)

    @staticmethod
    def _stops_early(final: Any) -> bool:
        """As XGBoost does, on validation events that it must be given."""
        wants = bool(getattr(final, "early_stopping_rounds", None))
        return wants and has_fit_parameter(final, "sample_weight_eval_set")

    def _labels(self, rows: Rows) -> np.ndarray | None:
        return rows.y if self.learns is Learns.LABELS else None

    def _named(self, X: np.ndarray) -> Any:
        """A DataFrame, for a pipeline that may pick its columns by name."""
        picks = any(isinstance(part, ColumnTransformer) for part in self._parameters.values())
        if not (picks and self.feature_names_):
            return X
        import pandas as pd

        return pd.DataFrame(X, columns=list(self.feature_names_))

    def _through_steps(self, X: np.ndarray) -> Any:
        inputs = self._named(X)
        for _, step in _steps(self.estimator_)[:-1]:
            inputs = step.transform(inputs)
        return inputs

    def _scorer(self) -> Scorer:
        final = final_step(self.estimator_)
        return lambda X: np.asarray(self._final_scores(final, self._through_steps(X)), float)

    def _final_scores(self, final: Any, X: Any) -> np.ndarray:
        raise NotImplementedError


@estimator
class ForeignClassifier(ForeignModel, Classifier):  # type: ignore[override]
    """A classifier with `decision_function` or `predict_proba`, or a regressor on the labels."""

    def _final_scores(self, final: Any, X: Any) -> np.ndarray:
        if hasattr(final, "decision_function"):
            scores = np.asarray(final.decision_function(X))
        elif hasattr(final, "predict_proba"):
            scores = np.log(np.asarray(final.predict_proba(X), float).clip(1e-30))
        elif isinstance(final, ClassifierMixin):
            raise InputError(
                f"{type(final).__name__} gives only labels, and an AUC needs scores: "
                "it must have decision_function or predict_proba."
            )
        else:
            scores = np.asarray(final.predict(X))
        scores = scores.reshape(len(scores), -1)
        if self._n_outputs == 1 and scores.shape[1] == 2:
            return scores[:, 1:] - scores[:, :1]
        if scores.shape[1] != self._n_outputs:
            raise InputError(
                f"{type(final).__name__} gives {scores.shape[1]} scores for "
                f"{len(self.classes_)} classes."
            )
        return scores


@estimator
class ForeignDetector(ForeignModel, Detector):  # type: ignore[override]
    """An outlier detector or a density estimator, from scikit-learn, PyOD or the user."""

    def _final_scores(self, final: Any, X: Any) -> np.ndarray:
        if hasattr(final, "anomaly_score"):
            return final.anomaly_score(X)
        if is_pyod_detector(final):  # whose sign is the opposite of scikit-learn's
            return final.decision_function(X)
        if hasattr(final, "score_samples"):
            return -np.asarray(final.score_samples(X))
        if hasattr(final, "decision_function"):
            return -np.asarray(final.decision_function(X))
        raise InputError(
            f"{type(final).__name__} needs anomaly_score, score_samples or decision_function."
        )


def is_pyod_detector(model: Any) -> bool:
    base = sys.modules.get("pyod.models.base")
    return base is not None and isinstance(model, base.BaseDetector)


def _steps(model: Any) -> list[tuple[str, Any]]:
    """A pipeline's working steps, with any pipeline at its end unpacked."""
    if type(model) is not Pipeline:
        return [("model", model)]
    *earlier, (name, last) = (s for s in model.steps if s[1] not in (None, "passthrough"))
    if type(last) is not Pipeline:
        return [*earlier, (name, last)]
    return [*earlier, *((f"{name}-{inner}", step) for inner, step in _steps(last))]


def _weight_keyword(model: Any) -> str | None:
    """The name under which its `fit` takes event weights, if it does."""
    if isinstance(model, BaseSearchCV):
        return _weight_keyword(model.estimator)
    if isinstance(model, Pipeline):
        inner = _weight_keyword(model[-1])
        return inner and f"{model.steps[-1][0]}__{inner}"
    return "sample_weight" if has_fit_parameter(model, "sample_weight") else None


def _drawn_by_weight(rows: Rows, rng: np.random.Generator) -> Rows:
    """For an estimator that takes no weights: each class's rows, as often as their weights ask."""
    chosen = []
    for label in np.unique(rows.y):
        members = np.flatnonzero(rows.y == label)
        is_even = np.ptp(rows.weights[members]) < 1e-9
        chosen.append(
            members
            if is_even
            else members[draw_by_weight(rows.weights[members], len(members), rng)]
        )
    index = np.sort(np.concatenate(chosen))
    X = rows.X.iloc[index] if hasattr(rows.X, "iloc") else rows.X[index]
    return Rows(X, rows.y[index], np.ones(len(index)))


@contextmanager
def _seeded_globally(seed: int) -> Iterator[None]:
    """An estimator without a `random_state` draws from the generators of the whole process."""
    of_numpy, of_python = np.random.get_state(), random.getstate()
    try:
        with torch.random.fork_rng([]):
            torch.manual_seed(seed)
            np.random.seed(seed)
            random.seed(seed)
            yield
    finally:
        np.random.set_state(of_numpy)
        random.setstate(of_python)
