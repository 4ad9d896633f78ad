"""Run a comparison: train every model on the same events, and test it on the same others."""

import copy
import hashlib
import json
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

from sklearn.base import clone, is_classifier

import qrmm
from qrmm.circuits.backends.base import Backend
from qrmm.core.errors import InputError
from qrmm.core.files import find_files, reading
from qrmm.core.table import FeatureTable
from qrmm.learning.saving import save
from qrmm.study.backends import scoring_backends
from qrmm.study.dataset import Dataset, join
from qrmm.study.description import Study
from qrmm.study.metrics import Bootstrap, Pair, roc_curve
from qrmm.study.models import MODELS
from qrmm.study.samples import Sample
from qrmm.study.training import fit_details, new_model, signal_scores

RESULTS, RESULTS_VERSION = "results.json", 1
Log = Callable[[str], None]


def run_study(study: Study, folder: Path, log: Log | None = None) -> dict[str, Any]:
    """Returns the content of results.json. The models and the split go into `folder`."""
    dataset = Dataset.load(study)
    models = {name: new_model(study, name, dataset.background.table) for name in study.models}
    backends = scoring_backends(study.backend)
    for name, backend in product(models, backends):
        if MODELS[name].quantum:
            clone(models[name]).set_params(backend=backend).check_parameters()
    results = []
    fitted: dict[tuple[str, Sample | None], tuple[Any, dict[str, Any]]] = {}
    for position, signal in enumerate(dataset.signals, start=1):
        tests = [dataset.part(sample, "test") for sample in (dataset.background, signal)]
        weights = Pair(*(table.weights for table in tests))
        bootstrap = Bootstrap(weights, study.seed)
        for name, template in models.items():
            # A detector is fitted once, and no signal is in reach when it is.
            seen = signal if is_classifier(template) else None
            if (name, seen) not in fitted:
                model = clone(template).set_params(verbose=log is not None)
                label = f"-{position}-{re.sub(r'[^A-Za-z0-9]+', '_', signal.name)[:40]}"
                file = f"models/{name}{label if seen else ''}.qrmm"
                record = {"fit_seconds": fit(model, dataset, seen), "model_file": file}
                save(model, folder / file)
                fitted[name, seen] = model, record
            model, record = fitted[name, seen]
            for backend in backends if MODELS[name].quantum else [None]:
                result = {
                    "model": name,
                    "signal": signal.name,
                    "backend": backend.name if backend else "classical",
                    "settings": dict(study.options.get(name, {})),
                    "task": "supervised" if seen else "background only",
                    **record,
                    **evaluate(model, backend, tests, bootstrap),
                }
                results.append(result)
                if log:
                    log(f"{signal.name}: {name} ({result['backend']}) has AUC {result['auc']:.4f}")
    dataset.write(folder)
    samples = dataset.describe()
    defining = json.dumps([study.model_dump(exclude={"backend"}), samples], default=str)
    return {
        "qrmm_version": qrmm.__version__,
        "format_version": RESULTS_VERSION,
        "run_id": hashlib.sha256(defining.encode()).hexdigest()[:16],
        "study": study.model_dump(),
        "samples": samples,
        "warnings": list(dataset.warnings),
        "results": results,
        "hardware": [],
    }


def read_results(folder: Path) -> dict[str, Any]:
    (path,) = find_files(folder / RESULTS)
    with reading(path):
        run = json.loads(path.read_text("utf-8"))
        if run["format_version"] > RESULTS_VERSION:
            raise InputError(f"{path} is from qrmm {run['qrmm_version']}, in a newer format.")
    return run


def evaluate(
    model: Any, backend: Backend | None, tests: Sequence[FeatureTable], bootstrap: Bootstrap
) -> dict[str, Any]:
    found: dict[str, Any] = {"details": fit_details(model)}
    table, labels = join(tests)
    if backend is not None:
        model = copy.copy(model).set_params(backend=backend)
        found["cost"] = asdict(model.price(table.values[:1]))  # for one event
    every = signal_scores(model, table.values)
    scores = Pair(every[labels == 0], every[labels == 1])
    auc, roc = bootstrap.auc(scores), roc_curve(scores, bootstrap.weights)
    curve = {key: values.round(7).tolist() for key, values in roc._asdict().items()}
    return {**auc.as_auc_fields(), **found, "roc": curve}


def fit(model: Any, dataset: Dataset, signal: Sample | None) -> float:
    """Fit on the training events, steered by the validation events. Returns the seconds taken."""
    (train, y), (held, y_val) = (dataset.labelled(signal, p) for p in ("train", "validation"))
    labels = {"y_val": y_val} if signal else {}
    start = time.perf_counter()
    model.fit(train, y, train.weights, X_val=held, sample_weight_val=held.weights, **labels)
    return time.perf_counter() - start
