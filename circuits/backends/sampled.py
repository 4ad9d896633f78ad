"""The fast simulator with shots, and with a device's noise."""

import numpy as np
import torch

from qrmm.circuits.backends.exact import simulator_for
from qrmm.circuits.backends.experiments import Experiment
from qrmm.circuits.backends.measuring import MeasuringBackend
from qrmm.circuits.backends.trajectories import noisy_circuit


class ShotBackend(MeasuringBackend):
    def distributions(self, experiment: Experiment, values: np.ndarray) -> np.ndarray:
        simulator = simulator_for(experiment.circuit)
        exact = simulator.probabilities(torch.from_numpy(values), experiment.qubits)
        return self.with_shots(exact.numpy(), values)


class NoisyBackend(MeasuringBackend):
    has_states = False
    circuits_per_step = 256
    max_circuits = 20_000_000

    def distributions(self, experiment: Experiment, values: np.ndarray) -> np.ndarray:
        placed = self.placement(experiment)
        assert placed is not None and self.config.shots is not None
        return noisy_circuit(placed).frequencies(
            values[:, placed.columns], self.config.shots, placed.readout_flips, self.rng(values)
        )
