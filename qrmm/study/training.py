"""Training one model on whole samples, and scoring files with it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logsumexp
from sklearn.base import is_classifier

from qrmm.classical.features import Features, iter_features
from qrmm.classical.layout import C46_NAMES, DEFAULT_SLOTS, matrix_layout, sectors
from qrmm.classical.topics.subsets import column_names, observables_in
from qrmm.core.errors import InputError
from qrmm.core.files import PathLike, Paths
from qrmm.core.provenance import require_match
from qrmm.core.table import FeatureTable
from qrmm.events.read import Reading
from qrmm.learning.estimators import require_same_columns
from qrmm.learning.saving import load
from qrmm.study.dataset import combined, join, read_samples
from qrmm.study.description import Training
from qrmm.study.models import build_model
from qrmm.study.samples import require_distinct

_DETAILS = ("loss", "loss_floor", "bandwidth", "C", "clipped")


def follow_sectors(model: Any, names: Sequence[str]) -> Any:
    """Give a sector encoding the sectors of these features, unless it has its own groups."""
    if getattr(model, "encoding", None) == "sectors":
        model.feature_groups = model.feature_groups or sectors(names)
    return model


def fit_details(model: Any) -> dict[str, float]:
    """What a fit found out, beyond its weights."""
    return {
        name: float(getattr(model, f"{name}_")) for name in _DETAILS if hasattr(model, f"{name}_")
    }


def signal_scores(model: Any, X: Any) -> np.ndarray:
    """Higher is more signal-like, for classifiers and detectors alike."""
    return model.decision_function(X) if is_classifier(model) else model.anomaly_score(X)


def class_log_odds(scores: np.ndarray) -> np.ndarray:
    """Events × classes: each class against all others, from a classifier's scores."""
    if scores.ndim == 1:
        return np.stack([-scores, scores], axis=1)
    others = [logsumexp(np.delete(scores, k, axis=1), axis=1) for k in range(scores.shape[1])]
    return scores - np.transpose(others)


def set_backend(model: Any, backend: Any) -> None:
    if "backend" not in model.get_params():
        raise InputError(f"{type(model).__name__} is classical, so it takes no --backend.")
    model.set_params(backend=backend).check_parameters()


def train(settings: Training, start_from: PathLike | None = None, *, verbose: bool = False) -> Any:
    """Fit the one model in `settings`. Several signals make it a multi-class model."""
    (name,) = settings.models
    model: Any = build_model(name, settings.options.get(name, {}), random_state=settings.seed)
    supervised = is_classifier(model)
    if not settings.background:
        raise InputError("Give the background's files with --background.")
    if supervised != bool(settings.signal):
        advice = "needs a --signal" if supervised else "takes no labels: drop --signal"
        raise InputError(f"{name} {advice}.")
    backgrounds, signals, _ = read_samples(settings, progress=verbose)
    require_distinct({f"the signal {signal.name}": signal for signal in signals})
    table, labels = join([combined(backgrounds), *(signal.table for signal in signals)])
    follow_sectors(model, table.names)
    if start_from is not None:
        wanted, model = type(model), load(start_from)
        if type(model) is not wanted or "warm_start" not in model.get_params():
            raise InputError(
                f"{start_from} holds a {type(model).__name__}, which {name} cannot fine-tune."
            )
        model._checked(table)
        model.set_params(warm_start=True, **settings.options.get(name, {}))
    for backend in settings.backend:
        set_backend(model, backend)
    model.set_params(verbose=verbose).fit(table, labels, table.weights)
    if settings.backend:
        model.backend = "simulator"  # where it is scored is the next user's choice
    background = " + ".join(sample.name for sample in backgrounds)
    model.sample_names_ = (background, *(signal.name for signal in signals))
    return model


def model_inputs(
    model: Any,
    paths: Paths,
    how: Reading,
    *,
    allow_mismatch: bool = False,
) -> Iterator[FeatureTable]:
    """The features that the model was trained on, for other events, in chunks."""
    for table in iter_features(paths, _recipe(model), how, stored_as_is=True):
        if not allow_mismatch:
            require_match(
                {
                    "The model's training events": model.provenance_,
                    table.sources[0].name: table.provenance,
                },
                "Make them alike (see --selection), or pass --allow-mismatch.",
            )
        require_same_columns(model.feature_names_ or table.names, table.names)
        yield table


def score_table(model: Any, table: FeatureTable, scores: np.ndarray | None = None) -> FeatureTable:
    """Scores, by default computed now, with the events' identities and weights."""
    names: tuple[str, ...] = ("score",)
    if len(getattr(model, "classes_", ())) > 2:
        names = tuple(f"score_{name}" for name in getattr(model, "sample_names_", model.classes_))
    if scores is None:
        scores = signal_scores(model, table.values) if len(table) else np.empty(0)
    return replace(table, names=names, values=scores.reshape(len(table), len(names)))


def _recipe(model: Any) -> Features | None:
    known = model.provenance_
    if known.features is None:
        return None
    if known.features in ("subsets", "none"):
        observables = observables_in(model.feature_names_)
        recipe, standard = (
            Features(known.features, observables=observables),
            column_names(observables),
        )
    else:
        recipe = Features(
            known.features, known.aggregation or "sum", known.slots or DEFAULT_SLOTS, known.excluded
        )
        standard = (*C46_NAMES, *matrix_layout(recipe.slots).cell_names)
    own = set(standard)
    return replace(recipe, extras=tuple(name for name in model.feature_names_ if name not in own))
