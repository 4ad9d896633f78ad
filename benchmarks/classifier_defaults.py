"""How a classifier's settings are judged: by cross-validation on the bundled events alone.

The lighter signals count, as every model is near 1 on the heavy one. Seconds are for one core.
"""

import argparse
import time
from itertools import product

import numpy as np
from sklearn.metrics import roc_auc_score

import qrmm
from qrmm.core.parallel import parallel_map
from qrmm.study.plan.registry import MODELS
from qrmm.study.samples.dataset import join

SIGNALS, FOLDS = ("sh500", "hh500"), 3
SPARSITIES = [{"sparsity": strength} for strength in (1e-5, 1e-4)]
# For each model, the departures from its defaults that are tried.
TRIALS = {
    "vqc": [{"n_knots": 0, "features_per_angle": 8, "n_layers": 6}, *SPARSITIES, {"n_layers": 6}],
    "mlp": [{"n_knots": 0}, *SPARSITIES],
    "vqc-wide": [{"entangle": False}, {"n_layers": 3}, {"n_layers": 5}, {"graph": "fake_kingston"}],
    "bdt": [{"max_leaves": 15}, {"max_features": 0.15}, {"learning_rate": 0.025}],
}


def auc_and_seconds(task: tuple[tuple[str, dict], str, int]) -> tuple[float, float]:
    (name, options), signal, fold = task
    table, y = join([qrmm.read_features(f"bundled:{sample}") for sample in ("ttbar", signal)])
    X, held = np.asarray(table), np.arange(len(y)) % FOLDS == fold
    model, start = MODELS[name].build(options).with_seed(fold), time.process_time()
    model.fit(X[~held], y[~held])
    seconds = time.process_time() - start
    return roc_auc_score(y[held], model.signal_scores(X[held])), seconds


def show(trials: list[tuple[str, dict]]) -> None:
    print(f"| Model | Changed | {' | '.join(SIGNALS)} | Seconds |")
    results = parallel_map(auc_and_seconds, product(trials, SIGNALS, range(FOLDS)))
    for name, options in trials:
        found = np.array([[next(results) for _ in range(FOLDS)] for _ in SIGNALS])
        aucs = (f"{auc:.4f} |" for auc in found[:, :, 0].mean(axis=1))
        seconds = found[:, :, 1].mean()
        print(f"| `{name}` | {options or 'nothing'} |", *aucs, f"{seconds:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(TRIALS))
    names = parser.parse_args().models
    show([(name, options) for name in names for options in ({}, *TRIALS[name])])


if __name__ == "__main__":
    main()
