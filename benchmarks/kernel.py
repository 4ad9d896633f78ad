"""A 2,000 × 2,000 fidelity matrix at 10 qubits, against qiskit-machine-learning."""

from collections.abc import Callable
from functools import partial

import numpy as np
from harness import Row, agreement, race
from qiskit.circuit.library import zz_feature_map


def contender(ours: bool) -> dict[str, Callable[[], np.ndarray]]:
    if ours:
        from qrmm.circuits import FidelityKernel as Kernel
    else:
        from qiskit_machine_learning.kernels import FidelityStatevectorKernel as Kernel
    X = np.random.default_rng(0).uniform(2.9, 3.4, (2000, 10))
    feature_map = zz_feature_map(10, entanglement="linear")
    # A new kernel each time, so that qrmm's compilation of the circuit is counted.
    return {"matrix": lambda: Kernel(feature_map=feature_map, enforce_psd=False).evaluate(X)}


def rows() -> list[Row]:
    contenders = {"qrmm": partial(contender, True), "peer": partial(contender, False)}
    ours, peer = race(contenders, processes=1).values()
    note = agreement(ours.results["matrix"], peer.results["matrix"])
    label = "Fidelity kernel, 2,000 × 2,000"
    return [Row.of(label, "matrix", ours, "FidelityStatevectorKernel", peer, note)]
