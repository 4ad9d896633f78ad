"""A cell is one contender with one seed: a fit, and the products that are made with it.

Each is stored under a hash of all that it depends on, so a rerun makes only what is missing.
"""

import copy
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
import torch
from threadpoolctl import threadpool_limits

import qrmm
from qrmm.circuits.backends.config import resolve_backend
from qrmm.core import hdf5
from qrmm.core.table import FeatureTable
from qrmm.learning.saving import MODEL_FILE, load, save
from qrmm.study import diagnostics
from qrmm.study.backends import ScoringBackend
from qrmm.study.fitting import Fit, class_sizes
from qrmm.study.models import MODELS
from qrmm.study.plan import BACKGROUND_CLASSES, MULTI_CLASS, Contender
from qrmm.study.samples.dataset import Class, join
from qrmm.study.samples.sample import Sample
from qrmm.study.samples.split import Part
from qrmm.study.training import class_log_odds, signal_scores

PRODUCT = hdf5.Format("cell", 1)
_IMPORTANCE_EVENTS, _KERNEL_EVENTS = 1500, 400
_MAX_DRAWN_GATES = 1500


class Product(NamedTuple):
    facts: dict[str, Any]
    values: np.ndarray = np.empty(0)


Maker = Callable[[Any], Product]  # from the fitted model


class Outcome(NamedTuple):
    model_file: str
    model: Any  # if it was fitted now
    products: dict[str, Product]
    error: str | None


@dataclass(frozen=True)
class Work:
    """What is missing of one cell. It goes to a worker, which needs no access to any file."""

    key: str
    model_file: str
    source: Any  # a Fit, or the fitted model
    makers: dict[str, Maker]

    def __call__(self) -> Outcome:
        fitted, products = None, {}
        errors: list[str] = []
        with _one_thread(), _noting(errors):
            if isinstance(self.source, Fit):
                fitted, facts = self.source()
                products[self.key] = Product(facts | _appearance(fitted))
            for key, make in self.makers.items():
                with _noting(errors):
                    products[key] = make(self.source if fitted is None else fitted)
        return Outcome(self.model_file, fitted, products, errors[0] if errors else None)


@contextmanager
def _noting(errors: list[str]) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # one model's failure must not cost the others' results
        known = isinstance(error, ValueError | OSError)
        errors.append(str(error) if known else f"{type(error).__name__}: {error}")


@contextmanager
def _one_thread() -> Iterator[None]:
    """Rounding depends on the number of threads, and results must not."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(before)


@dataclass(frozen=True, eq=False)
class Cell:
    contender: Contender
    seed: int
    folder: Path

    @cached_property
    def key(self) -> str:
        own, model = self.contender, self.contender.new_model(self.seed)
        parameters = model.get_params()
        if "backend" in parameters and isinstance(model.backend, str | Path):
            parameters["backend"] = repr(resolve_backend(model.backend).config)
        tuning = [own.study.trials, sorted(own.variant.options)] if own.study.trials else None
        events = [self._digest(samples) for samples in own.classes]
        sizes = [class_sizes(own, part) for part in (Part.TRAIN, Part.VALIDATION)]
        return _hash(
            [qrmm.__version__, type(model).__name__, parameters, self.seed, own.task],
            [tuning if MODELS[own.variant.name].space else None, events, sizes],
            own.background_fraction,
        )

    @property
    def model_file(self) -> str:
        return f"models/{self.contender.variant.label}-{self.key}.qrmm"

    def _digest(self, samples: Class) -> list[str]:
        return [self.contender.dataset.digests[sample] for sample in samples]

    def scores_key(self, backend: ScoringBackend | None, sample: Sample) -> str:
        return _hash(self.key, backend and repr(backend.config), self._digest((sample,)))

    def product_key(self, name: str, *samples: Sample) -> str:
        return _hash(self.key, name, self._digest(samples))

    def _makers(self) -> Iterator[tuple[str, Callable[[], Maker]]]:
        """Each product's key, and a function that gathers its events."""
        own, data = self.contender, self.contender.dataset
        for sample in (*data.background, *own.signals):
            test = partial(data.part, (sample,), Part.TEST)
            for backend in own.backends:
                key = self.scores_key(backend, sample)
                yield key, partial(_with_events, partial(_scores, backend), test)
            if MODELS[own.variant.name].needs_mixture and own.study.spectrum:
                yield self.product_key("topics", sample), partial(_with_events, _shares, test)
        if self.seed != own.study.seed:
            return
        for signal in own.signals if own.study.importance else ():
            events = partial(self._some, [data.background, (signal,)], _IMPORTANCE_EVENTS)
            make = partial(_importance, partial(signal_column, own.task, self.column(signal)))
            yield self.product_key("importance", signal), partial(_with_events, make, events)
        if own.study.controls and hasattr(own.variant.build(), "gram"):
            events = partial(self._some, own.classes, _KERNEL_EVENTS // len(own.classes))
            yield self.product_key("kernel"), partial(_with_events, _kernel, events)

    def column(self, signal: Sample) -> int:
        classes = self.contender.classes
        return classes.index((signal,)) if (signal,) in classes else -1

    def _some(self, classes: Sequence[Class], most: int) -> tuple[FeatureTable, np.ndarray]:
        tables = [self.contender.dataset.part(samples, Part.VALIDATION) for samples in classes]
        rng = np.random.default_rng(0)
        return join([table[rng.permutation(len(table))[:most]] for table in tables])

    @cached_property
    def missing(self) -> dict[str, Callable[[], Maker]]:
        fitted = self._is_fitted
        return {
            k: make
            for k, make in self._makers()
            if not (PRODUCT.is_cached(self._path(k)) and fitted)
        }

    @property
    def _is_fitted(self) -> bool:
        return all(
            [
                PRODUCT.is_cached(self._path(self.key)),
                MODEL_FILE.is_cached(self.folder / self.model_file),
            ]
        )

    def work(self, *, verbose: bool) -> Work:
        source: Any
        if self._is_fitted:
            source = load(self.folder / self.model_file)
        else:
            source = Fit.of(self.contender, self.seed)
            source.model.verbose = verbose
        makers = {key: make() for key, make in self.missing.items()}
        return Work(self.key, self.model_file, source, makers)

    def store(self, outcome: Outcome) -> None:
        if outcome.model is not None:
            save(outcome.model, self.folder / self.model_file)
        for key, product in outcome.products.items():
            with PRODUCT.create(self._path(key)) as file:
                hdf5.write_header(file, product.facts)
                hdf5.append(file, "values", product.values)

    def read(self, key: str) -> Product | None:
        if not self._path(key).exists():
            return None
        with PRODUCT.open(self._path(key)) as file:
            return Product(hdf5.read_header(file), file["values"][:])

    def _path(self, key: str) -> Path:
        return self.folder / "cells" / f"{key}.h5"


def signal_column(task: str, column: int, scores: np.ndarray) -> np.ndarray:
    """One score for each event. A classifier's are the log-odds of being signal."""
    if task == BACKGROUND_CLASSES:
        return -class_log_odds(scores).max(axis=1)
    return class_log_odds(scores)[:, column] if task == MULTI_CLASS else scores


def _hash(*parts: Any) -> str:
    return joblib.hash(parts)[:16]


def _with_events(make: Callable[..., Product], events: Callable[[], Any]) -> Maker:
    return partial(make, events())


def _scores(backend: ScoringBackend | None, table: FeatureTable, model: Any) -> Product:
    facts = {}
    if backend is not None:
        model = copy.copy(model).set_params(backend=backend.resolve())
        facts["cost"] = asdict(model.price(table.values[:1]))  # for one event
    scores = signal_scores(model, table.values)
    if not np.isfinite(scores).all():
        raise ValueError("Some scores are NaN or infinite.")
    return Product(facts, scores)


def _shares(table: FeatureTable, model: Any) -> Product:
    return Product({}, model.topic_shares(table.values))


def _importance(pick: Callable, events: tuple[FeatureTable, np.ndarray], model: Any) -> Product:
    model = _exact(model)
    return Product(diagnostics.importance(lambda X: pick(signal_scores(model, X)), *events))


def _kernel(events: tuple[FeatureTable, np.ndarray], model: Any) -> Product:
    X, y = events[0].values, events[1]
    return Product(diagnostics.kernel_figures(model.gram(X), model.scaler_.transform(X), y))


def _exact(model: Any) -> Any:
    return copy.copy(model).set_params(backend="simulator") if hasattr(model, "backend") else model


def _appearance(model: Any) -> dict[str, Any]:
    if hasattr(model, "leading_words"):
        topics = zip(model.shares_.tolist(), model.leading_words(), strict=True)
        return {
            "topics": [
                {"signal": k == model.signal_topic_, "share": share, "words": words}
                for k, (share, words) in enumerate(topics)
            ]
        }
    if not hasattr(model, "circuit_"):
        return {}
    circuit = {"qubits": model.circuit_.num_qubits, "angles": model.circuit_.num_parameters}
    small = model.circuit_.size() <= _MAX_DRAWN_GATES
    drawing = re.sub(r" +\n", "\n", str(model.draw(fold=-1))) if small else ""
    return {"circuit": circuit | {"drawing": drawing}}
