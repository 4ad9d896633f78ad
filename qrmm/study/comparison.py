"""Run a comparison: train every model on the same events, and test it on the same others."""

import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import qrmm
from qrmm.learning.saving import save
from qrmm.study.dataset import Dataset
from qrmm.study.description import Study
from qrmm.study.metrics import Bootstrap, Pair, roc_curve
from qrmm.study.models import MODELS, build_model
from qrmm.study.samples import Sample

RESULTS_VERSION = 1
Log = Callable[[str], None]


def run_study(study: Study, folder: Path, log: Log | None = None) -> dict[str, Any]:
    """Returns the content of results.json. The models and the split go into `folder`."""
    dataset = Dataset.load(study)
    for name in study.models:
        _new_model(study, name, verbose=False)
    results = []
    for position, signal in enumerate(dataset.signals, start=1):
        tests = [dataset.part(sample, "test") for sample in (dataset.background, signal)]
        weights = Pair(*(table.weights for table in tests))
        bootstrap = Bootstrap(weights, study.seed)
        for name in study.models:
            model = _new_model(study, name, verbose=log is not None)
            seconds = fit(model, dataset, signal)
            scores = Pair(*(model.decision_function(table.values) for table in tests))
            auc = bootstrap.auc(scores)
            file = (
                f"models/{name}-{position}-{re.sub(r'[^A-Za-z0-9]+', '_', signal.name)[:40]}.qrmm"
            )
            save(model, folder / file)
            results.append(
                {
                    "model": name,
                    "signal": signal.name,
                    "backend": "simulator" if MODELS[name].quantum else "classical",
                    "settings": dict(study.options.get(name, {})),
                    "auc": auc.value,
                    "auc_low": auc.low,
                    "auc_high": auc.high,
                    "fit_seconds": seconds,
                    "model_file": file,
                    "roc": {
                        k: v.round(7).tolist()
                        for k, v in roc_curve(scores, weights)._asdict().items()
                    },
                }
            )
            if log:
                log(f"{signal.name}: {name} has AUC {auc.value:.4f}, fitted in {seconds:.1f} s")
    dataset.write_split(folder / "split.h5")
    return {
        "qrmm_version": qrmm.__version__,
        "format_version": RESULTS_VERSION,
        "study": study.model_dump(),
        "samples": dataset.describe(),
        "warnings": list(dataset.warnings),
        "results": results,
    }


def _new_model(study: Study, name: str, verbose: bool) -> Any:
    return build_model(name, study.options.get(name, {}), random_state=study.seed, verbose=verbose)


def fit(model: Any, dataset: Dataset, signal: Sample) -> float:
    """Fit on the training events, steered by the validation events. Returns the seconds taken."""
    (train, y), (held, y_val) = (dataset.labelled(signal, p) for p in ("train", "validation"))
    start = time.perf_counter()
    model.fit(train, y, train.weights, X_val=held, y_val=y_val, sample_weight_val=held.weights)
    return time.perf_counter() - start
