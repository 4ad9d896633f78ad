"""AUCs with default settings: trained on the bundled events, tested on fresh ones.

The fresh events are generated into FOLDER if they are not there (about ten minutes on two cores).
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
from sklearn.base import is_classifier

import qrmm
from qrmm.core.parallel import parallel_map
from qrmm.study.analyse.auc import replicated_auc
from qrmm.study.analyse.bootstrap import Bootstrap
from qrmm.study.analyse.roc import Pair
from qrmm.study.plan.registry import MODELS as SPECS
from qrmm.study.samples.dataset import join

# The process, its mass, the number of test events and their seed.
SAMPLES = {
    "ttbar": ("ttbar", None, 20_000, 201),
    "sh1500": ("sh", 1500, 10_000, 203),
    "sh500": ("sh", 500, 10_000, 202),
    "hh500": ("hh", 500, 10_000, 204),
}
SIGNALS = list(SAMPLES)[1:]
MODELS = "vqc,mlp,mlp-paper,bdt,qsvm,pqk,svm,linear,qae,ae,vae,qocsvm,ocsvm,iforest,mahalanobis"
PAIRS = [("vqc", "mlp"), ("qsvm", "svm"), ("pqk", "svm"), ("qae", "ae"), ("qocsvm", "ocsvm")]
SEEDS = (0, 1, 2)


def test_scores(task: tuple[str, int, Path]) -> list[Pair]:
    name, seed, folder = task
    model, results = SPECS[name].build().with_seed(seed), []
    background = qrmm.read_features("bundled:ttbar")
    if not is_classifier(model):
        model.fit(background)
    for signal in SIGNALS:
        if is_classifier(model):
            model.fit(*join([background, qrmm.read_features(f"bundled:{signal}")]))
        tests = (qrmm.read_features(folder / f"{sample}.h5") for sample in ("ttbar", signal))
        results.append(Pair(*(model.signal_scores(table) for table in tests)))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", default=MODELS)
    options = parser.parse_args()
    for name, (process, mass, events, seed) in SAMPLES.items():
        if not (path := options.folder / f"{name}.h5").exists():
            qrmm.write_events(
                qrmm.simulate(process, events, mass=mass, seed=seed, progress=True), path
            )

    names = options.models.split(",")
    bootstrap = Bootstrap.of(Pair(np.ones(SAMPLES["ttbar"][2]), np.ones(SAMPLES["sh500"][2])))
    scores = iter(list(parallel_map(test_scores, product(names, SEEDS, [options.folder]))))
    print(f"| Mean AUC of {len(SEEDS)} seeds | {' | '.join(SIGNALS)} |")
    aucs = {}  # by model, then signal
    for name in names:
        by_signal = zip(*(next(scores) for _ in SEEDS), strict=True)
        aucs[name] = [
            replicated_auc(Pair(*map(np.array, zip(*own, strict=True))), bootstrap)
            for own in by_signal
        ]
        print(f"| `{name}` |", *(f"{auc.by_seed.mean():.4f} |" for auc in aucs[name]), flush=True)
    for quantum, classical in PAIRS:
        if quantum in aucs and classical in aucs:
            cells = (
                "{:+.4f} ({:+.4f}, {:+.4f}) |".format(*(a - b).difference_interval(0.05))
                for a, b in zip(aucs[quantum], aucs[classical], strict=True)
            )
            print(f"| `{quantum}` − `{classical}` |", *cells)


if __name__ == "__main__":
    main()
