"""Scoring the default VQC on Aer, against one hand-written call that binds all events at once.

The peer is handed the finished angles. qrmm's time includes computing them from the features.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from harness import Row, agreement, race

EVENTS = 2000
Calls = dict[str, Callable[[], np.ndarray]]


def with_qrmm(model: Any, events: Any) -> Calls:
    model.set_params(backend="aer")
    return {"scores": lambda: model.decision_function(events)}


def by_hand(circuit: Any, observable: Any, angles: np.ndarray, saves: str, **options: Any) -> Calls:
    from qiskit_aer import AerSimulator

    simulator = AerSimulator(method="statevector", max_parallel_experiments=0, **options)
    if saves == "probabilities":
        circuit.save_probabilities()
        weights = observable.to_matrix(sparse=True).diagonal().real
    else:
        circuit.save_expectation_value(observable, circuit.qubits)
        weights = 1.0

    def scores() -> np.ndarray:
        binds = [dict(zip(circuit.parameters, angles.T.tolist(), strict=True))]
        result = simulator.run(circuit, shots=1, parameter_binds=binds).result()
        return np.dot([result.data(row)[saves] for row in range(len(angles))], weights)

    return {"scores": scores}


def rows() -> list[Row]:
    import qrmm
    from qrmm.study.samples.dataset import join

    table, labels = join([qrmm.read_features(f"bundled:{n}")[:EVENTS] for n in ("ttbar", "sh500")])
    model, events = qrmm.VariationalClassifier(max_epochs=5).fit(table, labels), table[::2]
    peer = partial(by_hand, model.to_qiskit(), model.observables()[0], model.circuit_values(events))
    contenders = {"qrmm": partial(with_qrmm, model, events)}
    for saves in ("probabilities", "expectation_value"):
        for late in (False, True):
            name = f"saving {saves}" + (", bound at run time" if late else "")
            contenders[name] = partial(peer, saves, runtime_parameter_bind_enable=late)
    timings = race(contenders, processes=2)
    ours = timings.pop("qrmm")
    name, best = min(timings.items(), key=lambda item: item[1].seconds["scores"])
    note = f"{agreement(ours.results['scores'], best.results['scores'])}; {name}"
    return [
        Row.of(f"VQC on Aer: score {EVENTS:,} events", "scores", ours, "Aer by hand", best, note)
    ]
