"""The variational quantum classifier."""

import math
import os

_AN = _XN = _RD = _REACH = 0
_INITIAL_READOUT = 4.0

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import nn

from qrmm.circuits.encodings import amplitude_angles, bounded
from qrmm.circuits.layers import in_sequence, layered_circuit, z_strings
from qrmm.circuits.models.base import CircuitModel, CircuitNetwork, Layers
from qrmm.circuits.requests import Expectations, Request
from qrmm.circuits.backends.config import resolve_backend
from collections.abc import Sequence
from qiskit.quantum_info import SparsePauliOp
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
        self.register_buffer("start", torch.randn(wiring.shape[1]) * _INITIAL_SPREAD)
        self.bias = nn.Parameter(torch.zeros(wiring.shape[1]))

    def forward(self, X: torch.Tensor) -> torch.Tensor:
        return torch.addmm(self.start + self.bias, bounded(X), self.scale * self.wiring)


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


class _CircuitClassifier(CircuitNetwork):
    def __init__(self, model: "VariationalClassifier", angles: nn.Module) -> None:
        super().__init__(model.circuit_, resolve_backend(model.backend))
        self.angles = angles
        self.readout = nn.Linear(len(z_strings(self.circuit.num_qubits, _REACH)), model._n_outputs)
        with torch.no_grad():
            self.readout.weight *= _INITIAL_READOUT / _READOUT_GAIN
            self.readout.bias.zero_()

    def request(self, X: torch.Tensor) -> Request:
        if self.training and _XN:
            X = X + _XN * torch.randn_like(X)
        angles = self.angles(X)
        if self.training and _AN:
            angles = angles + _AN * torch.randn_like(angles)
        return Expectations(self.circuit, angles, z_strings(self.circuit.num_qubits, _REACH))

    def scores(self, result: torch.Tensor) -> torch.Tensor:
        result = nn.functional.dropout(result, _RD, self.training)
        return self.readout(result) * _READOUT_GAIN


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
        return _CircuitClassifier(self, angles)

    def observables(self) -> Sequence[SparsePauliOp]:
        """For each score, the readout's weighted sum of Z operators plus its bias."""
        n_qubits = self.circuit_.num_qubits
        labels = [*(z.paulis[0].to_label() for z in z_strings(n_qubits, _REACH)), "I" * n_qubits]
        rows = np.c_[self.weights_["readout.weight"], self.weights_["readout.bias"]]
        return [SparsePauliOp(labels, row * _READOUT_GAIN) for row in rows]
