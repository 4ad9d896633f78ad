"""Training one model on whole samples, and scoring files with it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logsumexp
from sklearn.base import is_classifier

from qrmm.classical.feature_request import FeatureRequest
from qrmm.classical.layout import sectors
from qrmm.classical.reading import iter_features
from qrmm.core.errors import InputError
from qrmm.core.files import PathLike, Paths, find_files
from qrmm.core.provenance import mismatch
from qrmm.core.table import FeatureTable, gap_marker
from qrmm.events.recognition import holds_events
from qrmm.learning.saving import load
from qrmm.study.description import Inputs, Training
from qrmm.study.models import build_model
from qrmm.study.samples.checks import checked_samples, filled, gap_fills
from qrmm.study.samples.comparable import unstated
from qrmm.study.samples.dataset import combined, join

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
    if not (settings.background or settings.table):
        raise InputError("Give the background's files with --background, or a --table.")
    if not settings.table and supervised != bool(settings.signal):
        advice = "needs a --signal" if supervised else "takes no labels: drop --signal"
        raise InputError(f"{name} {advice}.")
    checked = checked_samples(settings, signals_compete=supervised, progress=verbose)
    backgrounds, signals = checked.backgrounds, checked.signals if supervised else []
    earlier = None if start_from is None else load(start_from)
    if earlier is None:
        fills = gap_fills([*backgrounds, *signals], [sample.table.values for sample in backgrounds])
    else:
        fills = dict(earlier.provenance_.filled)
    backgrounds, signals = ([filled(s, fills) for s in group] for group in (backgrounds, signals))
    table, labels = join([combined(backgrounds), *(signal.table for signal in signals)])
    follow_sectors(model, table.names)
    if earlier is not None:
        wanted, model = type(model), earlier
        if type(model) is not wanted or "warm_start" not in model.get_params():
            raise InputError(
                f"{start_from} holds a {type(model).__name__}, which {name} cannot fine-tune."
            )
        model.set_params(warm_start=True, **settings.options.get(name, {}))
    for backend in settings.backend:
        set_backend(model, backend)
    model.set_params(verbose=verbose).fit(table, labels, table.weights)
    background = " + ".join(sample.name for sample in backgrounds)
    model.sample_names_ = (background, *(signal.name for signal in signals))
    return model


def model_inputs(
    model: Any, paths: Paths, inputs: Inputs, *, allow_mismatch: bool = False
) -> Iterator[FeatureTable]:
    """The features that the model was trained on, for other events, in chunks."""
    known, fills = model.provenance_, model.provenance_.filled
    markers = set(map(gap_marker, fills))
    names = tuple(name for name in model.feature_names_ or () if name not in markers)
    columns = replace(inputs.table_columns, also=names, gaps_allowed=bool(fills))
    request = _request_for(model, paths, inputs)
    for table in iter_features(paths, request, inputs.reading, columns, stored_as_is=True):
        label = table.sources[0].name if table.sources else "the table"
        pair = "The model's training events", known, label, table.provenance
        problem, advice = (
            mismatch(*pair),
            "Make them alike (see --selection), or pass --allow-mismatch.",
        )
        if problem is None and known.recipe is not None:
            problem, advice = unstated(*pair, ask_of_first=False)
        if problem and not allow_mismatch:
            raise InputError(f"{problem} {advice}")
        if lacking := [name for name in names if name not in table.names]:
            raise InputError(f"{label} lacks the model's features {', '.join(lacking[:5])}.")
        table = (table.with_columns(names) if names else table).with_gaps_filled(fills)
        table.require_finite(label)
        yield table


def _request_for(model: Any, paths: Paths, inputs: Inputs) -> FeatureRequest:
    asked, recipe = inputs.request, model.provenance_.recipe
    if recipe is None:
        if not asked.names_features and holds_events(find_files(paths)[0]):
            raise InputError(
                "The model was trained on a table or an array without a record, so qrmm does not "
                "know how to compute its features from events. For C46, give --aggregation "
                "(frobenius or sum). Otherwise make them with `qrmm features`, and score that."
            )
        return asked
    if asked.aggregation not in (None, recipe.aggregation):
        raise InputError(
            f"The model was trained with the aggregation {recipe.aggregation}, "
            f"not {asked.aggregation}."
        )
    # The recipe may hold extras that were only watched.
    extras = tuple(name for name in recipe.extras if name in (model.feature_names_ or ()))
    return replace(
        FeatureRequest.of(replace(recipe, extras=extras)),
        states_aggregation=asked.states_aggregation,
        table_selection=asked.table_selection,
    )


def score_table(model: Any, table: FeatureTable, scores: np.ndarray | None = None) -> FeatureTable:
    """Scores, by default computed now, with the events' identities and weights."""
    names: tuple[str, ...] = ("score",)
    if len(getattr(model, "classes_", ())) > 2:
        names = tuple(f"score_{name}" for name in getattr(model, "sample_names_", model.classes_))
    if scores is None:
        scores = signal_scores(model, table.values) if len(table) else np.empty(0)
    return replace(table, names=names, values=scores.reshape(len(table), len(names)))
