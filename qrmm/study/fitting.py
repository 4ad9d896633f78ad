"""One model's fit within a study: its events, and its tuning on validation events."""

import platform
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from qrmm.classical.topics.subsets import observables_in
from qrmm.core.errors import InputError
from qrmm.core.table import FeatureTable
from qrmm.study.metrics import Pair, auc
from qrmm.study.models import MODELS
from qrmm.study.plan import SUPERVISED_WORDS, Contender
from qrmm.study.samples.dataset import join
from qrmm.study.samples.split import Part
from qrmm.study.training import class_log_odds, fit_details

_PACKAGES = ("numpy", "scipy", "scikit-learn", "torch", "numba", "qiskit", "optuna")


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


def class_sizes(contender: Contender, part: Part) -> list[int]:
    """How many events of each class enter. Mixtures and smaller sets only leave events out."""
    sizes = np.array([contender.dataset.size(c, part) for c in contender.classes], float)
    if fraction := contender.background_fraction:
        shares = np.array([fraction, 1 - fraction])
        sizes = shares * (sizes / shares).min()
    if wanted := contender.study.training_events:
        if part == Part.TRAIN:
            sizes *= min(1, wanted / sizes.sum())
        else:  # a small training set does not come with a large validation set
            ratio = contender.study.validation_fraction
            ratio /= 1 - ratio - contender.study.test_fraction
            sizes *= min(1, wanted * ratio / sizes.sum())
    return np.maximum(np.rint(sizes), 1).astype(int).tolist()


@dataclass(frozen=True)
class Fit:
    """All that a worker needs to fit one model."""

    model: Any
    train: list[FeatureTable]  # by class
    validation: list[FeatureTable]
    space: dict[str, Any]  # what tuning may change
    trials: int
    labelled: list[FeatureTable]  # validation events, for what is marked as supervised
    choose_words: bool

    @classmethod
    def of(cls, contender: Contender, seed: int) -> "Fit":
        model, variant, data = contender.new_model(seed), contender.variant, contender.dataset
        rng, fixed = np.random.default_rng(seed), variant.options | variant.changes
        train, validation = (
            _tables(contender, part, rng) for part in (Part.TRAIN, Part.VALIDATION)
        )
        choose_words, labelled = contender.task == SUPERVISED_WORDS, []
        if choose_words:
            labelled = [data.part(samples, Part.VALIDATION) for samples in contender.classes]
        elif getattr(model, "signal_topic", None) == "reference":
            labelled = [data.part(data.background, Part.VALIDATION)]
        space = {k: v for k, v in MODELS[variant.name].space.items() if k not in fixed}
        trials = contender.study.trials if is_classifier(model) else 0
        return cls(model, train, validation, space, trials, labelled, choose_words)

    def __call__(self) -> tuple[Any, dict[str, Any]]:
        """The fitted model, and what the results record of its fit."""
        start = time.perf_counter()
        record: dict[str, Any] = {}
        if self.choose_words:
            model, record["observable_scan"] = self._best_words()
        elif self.trials:
            model, record["tuned"] = self._tuned()
        else:
            model = self._fitted({})
        seconds = time.perf_counter() - start
        events = sum(map(len, self.train))
        return model, record | {
            "fit_seconds": seconds,
            "training_events": events,
            "details": fit_details(model),
            "versions": versions(),
        }

    def _fitted(self, changes: dict[str, Any]) -> Any:
        model = clone(self.model).set_params(**changes)
        (train, y), (held, y_val) = join(self.train), join(self.validation)
        more: dict[str, Any] = {"X_val": held, "sample_weight_val": held.weights}
        if is_classifier(model):
            return model.fit(train, y, train.weights, y_val=y_val, **more)
        if getattr(model, "signal_topic", None) == "reference":
            more["reference"] = self.labelled[0]
        return model.fit(train, None, train.weights, **more)

    def _tuned(self) -> tuple[Any, dict[str, Any]]:
        """The first trial has the defaults. The best by validation AUC is kept as it is."""
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = optuna.samplers.TPESampler(n_startup_trials=5, seed=self.model.random_state)
        search, best = optuna.create_study(direction="maximize", sampler=sampler), self._fitted({})
        aucs, chosen = [_validation_auc(best, self.validation)], {}
        for _ in range(self.trials - 1 if self.space else 0):
            trial = search.ask()
            changes = {key: _suggest(trial, key, values) for key, values in self.space.items()}
            try:
                model = self._fitted(changes)
                aucs.append(_validation_auc(model, self.validation))
            except InputError:  # such as a loss that diverged
                aucs.append(0.0)
            search.tell(trial, aucs[-1])
            if aucs[-1] > max(aucs[:-1]):
                best, chosen = model, changes
        return best, {"options": chosen, "validation_aucs": aucs}

    def _best_words(self) -> tuple[Any, dict[str, float]]:
        names = observables_in(self.train[0].names)
        if not names:
            raise InputError("scan_observables needs the features 'subsets'.")
        best = None
        aucs: dict[str, float] = {}
        weights = Pair(*(table.weights for table in self.labelled))
        for chosen in (c for n in range(len(names)) for c in combinations(names, n + 1)):
            model = self._fitted({"observables": chosen})
            found = auc(Pair(*map(model.anomaly_score, self.labelled)), weights)
            best = model if found > max(aucs.values(), default=-np.inf) else best
            aucs[" ".join(chosen)] = found
        return best, dict(sorted(aucs.items(), key=lambda item: -item[1]))


def _tables(contender: Contender, part: Part, rng: np.random.Generator) -> list[FeatureTable]:
    tables = []
    for samples, size in zip(contender.classes, class_sizes(contender, part), strict=True):
        table = contender.dataset.part(samples, part)
        tables.append(table[rng.permutation(len(table))[:size]] if size < len(table) else table)
    if fraction := contender.background_fraction:
        # The fraction holds by weight, whatever the samples' own normalisation.
        return [
            replace(table, weights=table.weights * (share / np.abs(table.weights).sum()))
            for table, share in zip(tables, (fraction, 1 - fraction), strict=True)
        ]
    return tables


def _suggest(trial: Any, name: str, values: Any) -> Any:
    if isinstance(values, list):
        return values[trial.suggest_categorical(name, range(len(values)))]
    suggest = trial.suggest_int if isinstance(values[0], int) else trial.suggest_float
    return suggest(name, *values, log=values[0] > 0)


def _validation_auc(model: Any, tables: Sequence[FeatureTable]) -> float:
    """The mean over classes, each against the others."""
    table, y = join(tables)
    scores = class_log_odds(model.decision_function(table))
    weights = table.weights / np.bincount(y, np.abs(table.weights))[y]
    return float(
        np.mean(
            [
                auc(Pair(own[y != k], own[y == k]), Pair(weights[y != k], weights[y == k]))
                for k, own in enumerate(scores.T)
            ]
        )
    )
