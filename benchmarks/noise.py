"""Device noise on the fast simulator against Aer's density matrix, for the default circuits."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from harness import Row, agreement, race

import qrmm
from qrmm.circuits import resolve_backend
from qrmm.study.samples.dataset import join

AER_EVENTS = 2
FAST = {"backend": "fake_kingston", "mitigation": "none"}
AER = {"backend": "aer_kingston", "mitigation": "none", "shots": None}


def contender(settings: dict[str, Any], request: Any) -> dict[str, Callable[[], np.ndarray]]:
    backend = resolve_backend(**settings)
    return {"run": lambda: backend.run(request).numpy()}


def rows() -> list[Row]:
    background = qrmm.read_features("bundled:ttbar")[:4000]
    table, labels = join([background, qrmm.read_features("bundled:sh500")[:2000]])
    models = {
        "vqc": qrmm.VariationalClassifier().fit(table, labels),
        "qae": qrmm.QuantumAutoencoder().fit(background),
        "pqk": qrmm.QuantumKernelClassifier(kernel="projected", n_landmarks=32).fit(table, labels),
        "qsvm": qrmm.QuantumKernelClassifier(n_landmarks=2).fit(table, labels),
    }
    found, price = [], resolve_backend(**FAST).price
    for name, model in models.items():
        many = model.request(table[::25])
        few = replace(many, values=many.values[:: len(many.values) // AER_EVENTS])
        contenders = {"qrmm": partial(contender, FAST, many), "Aer": partial(contender, AER, few)}
        ours, aer = race(contenders, processes=1).values()
        # So many shots leave only the approximation's own error.
        precise = resolve_backend(**FAST, shots=200_000).run(few).numpy()
        cost = price(many)
        found.append(
            Row(
                f"One noisy circuit of {name} on fake_kingston, {cost.two_qubit_gates} CZ",
                "Aer's density matrix",
                (ours.seconds["run"] / cost.circuits, aer.seconds["run"] / price(few).circuits),
                (ours.peak_mb, aer.peak_mb),
                f"qrmm draws {cost.shots:,} shots; with 200,000, "
                + agreement(precise, aer.results["run"], 0.02),
            )
        )
    return found
