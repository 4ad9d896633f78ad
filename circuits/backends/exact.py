"""The fast simulator as a backend."""

import torch

from qrmm.circuits.backends.base import Backend, Cost
from qrmm.circuits.requests import Expectations, Overlaps, Probabilities, Request, once_per_circuit
from qrmm.circuits.simulator.api import Simulator

simulator_for = once_per_circuit(Simulator)


class ExactBackend(Backend):
    name = "simulator"

    def price(self, request: Request) -> Cost:
        circuit = request.circuit
        simulator_for(circuit)
        states = len(request.values)
        if isinstance(request, Overlaps) and request.others is not None:
            states += len(request.others)
        return Cost(states, None, circuit.num_nonlocal_gates(), circuit.depth())

    def run(self, request: Request) -> torch.Tensor:
        simulator = simulator_for(request.circuit)
        if isinstance(request, Expectations):
            return simulator.expectation(request.values, request.observables)
        if isinstance(request, Probabilities):
            return simulator.probabilities(request.values, request.qubits)
        states = simulator.states(request.values)
        others = states if request.others is None else simulator.states(request.others)
        return (states.conj() @ others.T).abs().square()
