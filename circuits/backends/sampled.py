"""The fast simulator with shots, and with a device's noise."""

import numpy as np
import torch

from qrmm.circuits.backends.experiments import Experiment
from qrmm.circuits.backends.measuring import MeasuringBackend, noiseless
from qrmm.circuits.backends.parities import Strings
from qrmm.circuits.backends.trajectories import noisy_circuit


class ShotBackend(MeasuringBackend):
    runs_wide = True

    def distributions(self, experiment: Experiment, values: np.ndarray) -> np.ndarray:
        return self.with_shots(noiseless(experiment, torch.from_numpy(values)).numpy(), values)

    def parities(self, experiment: Experiment, strings: Strings, values: np.ndarray) -> np.ndarray:
        exact = noiseless(experiment, torch.from_numpy(values))
        return self.parities_with_shots(exact.numpy(), values)


class NoisyBackend(MeasuringBackend):
    has_states = False
    runs_wide = True
    circuits_per_step = 256
    max_circuits = 20_000_000

    def distributions(self, experiment: Experiment, values: np.ndarray) -> np.ndarray:
        placed = self.placement(experiment)
        assert placed is not None and self.config.shots is not None
        return noisy_circuit(placed).frequencies(
            values[:, placed.columns], self.config.shots, placed.readout_flips, self.rng(values)
        )

    def parities(self, experiment: Experiment, strings: Strings, values: np.ndarray) -> np.ndarray:
        placed = self.placement(experiment)
        assert placed is not None and self.config.shots is not None
        return noisy_circuit(placed).parities(
            values[:, placed.columns],
            self.config.shots,
            strings,
            placed.readout_flips,
            self.rng(values),
        )
