"""Machines on random Fourier features of a set of angles.

A circuit's output is a Fourier series in its gate angles θ, whose frequencies ω take each angle
with a factor of -1, 0 or 1. These machines draw some of those frequencies, and are linear in
cos ω·θ and sin ω·θ. If that does as well as the circuit, the task does not need the circuit.
"""

from typing import Annotated

import numpy as np
import torch
from pydantic import Field, PositiveFloat

from qrmm.learning.data import Rows
from qrmm.learning.kernel_machines import KernelClassifier, KernelDetector, KernelMachine
from qrmm.learning.parameters import estimator
from qrmm.learning.scaling import Scaling


@estimator
class _FourierMachine(KernelMachine):
    n_frequencies: Annotated[int, Field(ge=1, le=5000)] = 1000
    bandwidth: PositiveFloat | None = 1.0
    scaling: Scaling = "none"
    whiten: bool = False

    def _fit(self, train: Rows, validation: Rows, rng: np.random.Generator) -> None:
        n_angles = train.X.shape[1]
        # Evenly in the logarithm of how many angles take part, as low orders carry most.
        orders = np.exp(rng.uniform(0, np.log(n_angles + 1), self.n_frequencies)).astype(int)
        takes_part = rng.random((self.n_frequencies, n_angles)).argsort(axis=1) < orders[:, None]
        signs = rng.choice([-1, 1], takes_part.shape)
        self.frequencies_ = (takes_part * signs).T.astype(np.float32)
        super()._fit(train, validation, rng)

    def _points(self, X: np.ndarray) -> torch.Tensor:
        phases = torch.from_numpy(X) @ torch.tensor(self.frequencies_)
        return torch.cat([phases.cos(), phases.sin()], dim=1) / self.n_frequencies**0.5

    def _kernel(self, A: torch.Tensor, B: torch.Tensor | None, bandwidth: float) -> torch.Tensor:
        return A @ (A if B is None else B).T


@estimator
class FourierClassifier(_FourierMachine, KernelClassifier):
    scaling: Scaling = "none"


@estimator
class FourierDetector(_FourierMachine, KernelDetector):
    whiten: bool = False
