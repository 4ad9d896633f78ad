"""Device noise on the fast simulator against Aer's density matrix, for the default circuits."""

import time
from dataclasses import replace

import numpy as np
from harness import best_time, machine

import qrmm
from qrmm.circuits import resolve_backend
from qrmm.study.dataset import join

AER_EVENTS = 4


def main() -> None:
    background = qrmm.read_features("bundled:ttbar")[:4000]
    table, labels = join([background, qrmm.read_features("bundled:sh500")[:2000]])
    models = {
        "vqc": qrmm.VariationalClassifier().fit(table, labels),
        "qae": qrmm.QuantumAutoencoder().fit(background),
        "pqk": qrmm.QuantumKernelClassifier(kernel="projected", n_landmarks=32).fit(table, labels),
        "qsvm": qrmm.QuantumKernelClassifier(n_landmarks=2).fit(table, labels),
    }
    print(f"fake_kingston, no mitigation; {machine()}")
    print("model  CZ  qrmm ms/circuit  Aer ms/circuit  ratio  largest difference")
    for name, model in models.items():
        fast = resolve_backend("fake_kingston", mitigation="none")
        aer = resolve_backend("aer_kingston", mitigation="none", shots=None)
        many = model.request(table[::25])
        few = replace(many, values=many.values[:: len(many.values) // AER_EVENTS])
        # So many shots leave only the approximation's own error.
        ours = resolve_backend(fast, shots=200_000).run(few)
        cost = fast.price(many)
        fast_seconds = best_time(lambda fast=fast, many=many: fast.run(many), 1) / cost.circuits
        circuits, start = aer.price(few).circuits, time.perf_counter()
        difference = np.abs((aer.run(few) - ours).numpy()).max()
        aer_seconds = (time.perf_counter() - start) / circuits
        print(
            f"{name:5}{cost.two_qubit_gates:4}{fast_seconds * 1e3:17.2f}{aer_seconds * 1e3:16.0f}"
            f"{aer_seconds / fast_seconds:7.0f}{difference:20.4f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
