"""The variational quantum classifier."""

import math
import os

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import nn

from qrmm.circuits.encodings import amplitude_angles, bounded
from qrmm.circuits.layers import in_sequence, layered_circuit
from qrmm.circuits.models.base import CircuitModel, Layers
from qrmm.circuits.torch_layer import CircuitLayer
from qrmm.learning.data import Rows
from qrmm.learning.estimators import Classifier, estimator
from qrmm.learning.training import Network, TorchModel

_INITIAL_SCALE = float(os.environ.get("SC", 0.05))
_INITIAL_SPREAD = float(os.environ.get("SP", 0.3))
_READOUT_GAIN = float(os.environ.get("RG", 4.0))
_SCALE_UNIT = float(os.environ.get("SU", 0.3))


class _LinearAngles(nn.Module):
    """angle = scale × bounded feature + bias, for the features that the wiring lets in."""

    wiring: torch.Tensor

    def __init__(self, wiring: np.ndarray) -> None:
        super().__init__()
        inputs = np.maximum(wiring.sum(axis=0), 1)
        self.register_buffer("wiring", torch.tensor(wiring / np.sqrt(inputs) * _SCALE_UNIT))
        self.scale = nn.Parameter(torch.randn(wiring.shape) * _INITIAL_SCALE / _SCALE_UNIT)
        self.bias = nn.Parameter(torch.randn(wiring.shape[1]) * _INITIAL_SPREAD)

    def forward(self, X: torch.Tensor) -> torch.Tensor:
        return torch.addmm(self.bias, bounded(X), self.scale * self.wiring)


class _AmplitudeAngles(nn.Module):
    """The rotation tree's angles for the rescaled features, then the ansatz's trained ones."""

    wiring: torch.Tensor

    def __init__(self, n_features: int, n_trained: int, hybrid: bool) -> None:
        super().__init__()
        self.register_buffer("wiring", torch.tensor(1 / math.sqrt(n_features)))
        self.scale = nn.Parameter(torch.eye(n_features) if hybrid else torch.ones(n_features))
        self.shift = nn.Parameter(torch.zeros(n_features))
        self.bias = nn.Parameter(torch.randn(n_trained) * _INITIAL_SPREAD)

    def forward(self, X: torch.Tensor) -> torch.Tensor:
        X = bounded(X) @ self.scale if self.scale.ndim == 2 else bounded(X) * self.scale
        encoded = amplitude_angles((X + self.shift) * self.wiring)
        return torch.cat([encoded, self.bias.expand(len(X), -1)], dim=1)


class _CircuitClassifier(Network):
    def __init__(self, angles: nn.Module, circuit: CircuitLayer, n_outputs: int) -> None:
        super().__init__()
        self.angles, self.circuit = angles, circuit
        self.readout = nn.Linear(len(circuit.observables), n_outputs)

    def forward(self, X: torch.Tensor) -> torch.Tensor:
        return self.readout(self.circuit(self.angles(X))) * _READOUT_GAIN


@estimator
class VariationalClassifier(CircuitModel, Classifier, TorchModel):
    """A trained circuit whose log-odds are a weighted sum of each qubit's ⟨Z⟩.

    With angle encoding, every rotation's angle is a trained scale times a feature, plus a trained
    bias. Amplitude encoding and a Qiskit feature map are followed by `n_layers` trained layers.
    `hybrid` puts a dense classical layer in front, so that every input can reach every angle.
    """

    n_layers: Layers = 12
    hybrid: bool = False
    learning_rate: PositiveFloat = 0.02
    max_epochs: int = 100
    patience: PositiveInt = 6

    def _fit(self, train: Rows, validation: Rows, rng: np.random.Generator) -> None:
        n_features = train.X.shape[1]
        own_map = not isinstance(self.encoding, str)
        inputs = self.encoding.num_parameters if own_map and self.hybrid else n_features  # type: ignore[union-attr]
        encoding = self._encoding(self.n_layers, inputs)
        self.circuit_, self.wiring_ = encoding.circuit, encoding.wiring
        if self.hybrid and self.wiring_ is not None:
            self.wiring_ = np.ones((n_features, self.circuit_.num_parameters), np.float32)
        if own_map or self.wiring_ is None:
            ansatz = layered_circuit(self.circuit_.num_qubits, self.n_layers, self.entangle)
            self.circuit_ = in_sequence(self.circuit_, ansatz)
            if self.wiring_ is not None:
                self.wiring_ = np.pad(self.wiring_, ((0, 0), (0, ansatz.num_parameters)))
        super()._fit(train, validation, rng)

    def _network(self) -> Network:
        angles: nn.Module
        if self.wiring_ is None:
            n_trained = self.circuit_.num_parameters - (2**self.circuit_.num_qubits - 1)
            angles = _AmplitudeAngles(len(self.scaler_.columns), n_trained, self.hybrid)
        else:
            angles = _LinearAngles(self.wiring_)
        layer = CircuitLayer(self.circuit_, backend=self.backend)
        return _CircuitClassifier(angles, layer, self._n_outputs)
