"""How a detector's settings are judged without any signal.

Half of the bundled top pairs train it. It must then tell the other half from distorted copies of
them: with doubled energies, with two events overlaid, and with another event's masses.
"""

import argparse
from dataclasses import replace
from itertools import product

import numpy as np

import qrmm
from qrmm.core.parallel import parallel_map
from qrmm.study.analyse.roc import Pair, auc
from qrmm.study.plan.registry import MODELS

SCALINGS = [{"scaling": "standard", "whiten": False}, {"whiten": False}, {"scaling": "quantile"}]
# For each model, the departures from its defaults that are tried.
TRIALS = {
    "qae": [
        *SCALINGS,
        *({"n_latent": n} for n in (1, 4, 6)),
        *({"similarity": s} for s in (0.5, 0.95)),
        {"max_epochs": 0},
    ],
    "ae": [*SCALINGS, *({"latent": n} for n in (1, 2, 4, 8, 16))],
    "vae": [
        *SCALINGS,
        *({"latent": n} for n in (1, 2, 4, 8, 16)),
        *({"beta": b} for b in (0.3, 3)),
    ],
    "qocsvm": [*SCALINGS, *({"similarity": s} for s in (0.1, 0.8))],
    "ocsvm": [*SCALINGS, *({"similarity": s} for s in (0.03, 0.5))],
    "iforest": SCALINGS,
    "mahalanobis": [{"scaling": "standard"}, {"scaling": "quantile"}],
    "knn": [*SCALINGS, *({"n_neighbours": n} for n in (3, 30))],
    "knn-landmarks": [{"n_landmarks": n} for n in (32, 1000)],
    "qknn": [*({"n_landmarks": n} for n in (32, 1000)), *({"n_neighbours": n} for n in (1, 10))],
    "flow": [{"whiten": False}, *({"smearing": width} for width in (0.1, 0.3, 1.2))],
}
SEEDS = (0, 1, 2)


def doubled(events: qrmm.Events) -> np.ndarray:
    factors = np.float32([2, 1, 1, 2])  # pT and mass
    scaled = {
        name: replace(one, rows=one.rows * factors) for name, one in events.collections.items()
    }
    return qrmm.c46(replace(events, met=2 * events.met, **scaled))


def overlaid(events: qrmm.Events) -> np.ndarray:
    pairs = events[: len(events) // 2 * 2]
    objects = {
        name: qrmm.Collection.from_columns(one.counts.reshape(-1, 2).sum(axis=1), *one.rows.T)
        for name, one in pairs.collections.items()
    }
    met = (pairs.met * np.exp(1j * pairs.met_phi)).reshape(-1, 2).sum(axis=1)
    return qrmm.c46(
        qrmm.Events.from_arrays(
            sqrt_s=events.sqrt_s, met=np.abs(met), met_phi=np.angle(met), **objects
        )
    )


def with_other_masses(events: qrmm.Events) -> np.ndarray:
    values = qrmm.c46(events)
    return np.where(np.array(qrmm.C46_SECTORS) == "mass", np.roll(values, 1, axis=0), values)


DISTORTIONS = {"Doubled": doubled, "Overlaid": overlaid, "Other masses": with_other_masses}


def aucs(task: tuple[tuple[str, dict], int]) -> list[float]:
    (name, options), seed = task
    events = qrmm.read_events("bundled:ttbar")
    train, held = events[: len(events) // 2], events[len(events) // 2 :]
    model = MODELS[name].build(options).with_seed(seed).fit(qrmm.c46(train))
    ordinary = model.signal_scores(qrmm.c46(held))
    distorted = (model.signal_scores(distort(held)) for distort in DISTORTIONS.values())
    return [
        auc(Pair(ordinary, one), Pair(np.ones(len(ordinary)), np.ones(len(one))))
        for one in distorted
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(TRIALS))
    trials = [
        (name, options) for name in parser.parse_args().models for options in ({}, *TRIALS[name])
    ]
    found = np.reshape(
        list(parallel_map(aucs, product(trials, SEEDS))), (len(trials), len(SEEDS), -1)
    )
    print(f"| Model | Changed | {' | '.join(DISTORTIONS)} | Mean |")
    for (name, options), by_seed in zip(trials, found, strict=True):
        figures = [*by_seed.mean(axis=0), by_seed.mean()]
        print(f"| `{name}` | {options or 'nothing'} |", *(f"{figure:.4f} |" for figure in figures))


if __name__ == "__main__":
    main()
