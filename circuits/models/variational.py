"""The variational quantum classifier."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from qiskit.quantum_info import SparsePauliOp
from torch import nn

from qrmm.circuits.encodings import bounded, with_reference
from qrmm.circuits.layers import in_sequence, layered_circuit, single_qubit_paulis
from qrmm.circuits.models.base import CircuitModel, CircuitNetwork, Layers
from qrmm.circuits.requests import Expectations, Request
from qrmm.learning.data import Rows
from qrmm.learning.estimators import Classifier, estimator
from qrmm.learning.scaling import Scaling
from qrmm.learning.training import Network, TorchModel

# Small angles start the circuit as a smooth function, away from barren plateaus.
_INITIAL_SCALE = 0.02
_INITIAL_SPREAD = 0.4
_UNTRAINED_SCALE = 0.1  # where it cannot grow, the small one would hide the features
_READOUT_GAIN = 6.0  # expectations lie within ±1, and log-odds need a wider range


class _LinearAngles(nn.Module):
    """angle = Σ scale × bounded feature + bias, over the features that the wiring lets in."""

    wiring: torch.Tensor
    start: torch.Tensor

    def __init__(self, wiring: np.ndarray, scale: float) -> None:
        super().__init__()
        inputs = np.maximum(wiring.sum(axis=0), 1)
        self.register_buffer("wiring", torch.tensor(wiring / np.sqrt(inputs)))
        # Apart from the bias, so that weight decay pulls towards it and not towards zero.
        self.register_buffer("start", torch.randn(wiring.shape[1]) * _INITIAL_SPREAD)
        self.scale = nn.Parameter(torch.randn(wiring.shape) * scale)
        self.bias = nn.Parameter(torch.zeros(wiring.shape[1]))

    def forward(self, X: torch.Tensor) -> torch.Tensor:
        return torch.addmm(self.start + self.bias, bounded(X), self.scale * self.wiring)


class _AmplitudeAngles(nn.Module):
    """The rescaled features as amplitudes, then the ansatz's trained angles."""

    wiring: torch.Tensor

    def __init__(self, n_features: int, n_trained: int, hybrid: bool) -> None:
        super().__init__()
        self.register_buffer("wiring", torch.tensor(1 / math.sqrt(n_features)))
        self.scale = nn.Parameter(torch.eye(n_features) if hybrid else torch.ones(n_features))
        self.shift = nn.Parameter(torch.zeros(n_features))
        self.bias = nn.Parameter(torch.randn(n_trained) * _INITIAL_SPREAD)

    def forward(self, X: torch.Tensor) -> torch.Tensor:
        X = bounded(X) @ self.scale if self.scale.ndim == 2 else bounded(X) * self.scale
        encoded = with_reference((X + self.shift) * self.wiring)
        return torch.cat([encoded, self.bias.expand(len(X), -1)], dim=1)


class _CircuitClassifier(CircuitNetwork):
    def __init__(self, model: "VariationalClassifier", angles: nn.Module) -> None:
        super().__init__(model)
        self.angles = angles.requires_grad_(model.train_circuit)
        # Amplitudes are many and small, and the same jitter would drown them.
        self.jitter = model.jitter * (model.train_circuit and isinstance(angles, _LinearAngles))
        self.readout = nn.Linear(self.circuit.num_qubits, model._n_outputs)
        nn.init.uniform_(self.readout.weight, -0.2, 0.2)
        nn.init.zeros_(self.readout.bias)

    def request(self, X: torch.Tensor) -> Request:
        angles = self.angles(X)
        if self.training and self.jitter:
            angles = angles.add(torch.randn_like(angles), alpha=self.jitter)
        return Expectations(self.circuit, angles, single_qubit_paulis(self.circuit.num_qubits))

    def scores(self, result: torch.Tensor) -> torch.Tensor:
        return self.readout(result) * _READOUT_GAIN


@estimator
class VariationalClassifier(CircuitModel, Classifier, TorchModel):
    """A trained circuit whose log-odds are a weighted sum of each qubit's ⟨Z⟩.

    With angle encoding, every rotation's angle is a trained bias plus `features_per_angle`
    features, each with a trained scale. Amplitude encoding and a Qiskit feature map are followed
    by `n_layers` trained layers. `hybrid` puts a dense classical layer in front, so that every
    input reaches every angle. `jitter` is noise on the angles in training, as a dropout.
    Without `train_circuit`, the circuit stays as it was drawn, and only the readout learns.
    """

    scaling: Scaling = "quantile"
    n_layers: Layers = 6
    features_per_angle: PositiveInt = 8
    hybrid: bool = False
    train_circuit: bool = True
    jitter: NonNegativeFloat = 0.07
    learning_rate: PositiveFloat = 0.02
    weight_decay: NonNegativeFloat = 0.1
    max_epochs: NonNegativeInt = 100
    patience: PositiveInt = 12

    def _fit(self, train: Rows, validation: Rows, rng: np.random.Generator) -> None:
        if not self._continues():
            self._build(train.X.shape[1])
        super()._fit(train, validation, rng)

    def _build(self, n_features: int) -> None:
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

    def _network(self) -> Network:
        angles: nn.Module
        if self.wiring_ is None:
            n_trained = self.circuit_.num_parameters - (2**self.circuit_.num_qubits - 1)
            angles = _AmplitudeAngles(len(self.scaler_.columns), n_trained, self.hybrid)
        else:
            scale = _INITIAL_SCALE if self.train_circuit else _UNTRAINED_SCALE
            angles = _LinearAngles(self.wiring_, scale)
        return _CircuitClassifier(self, angles)

    def observables(self) -> Sequence[SparsePauliOp]:
        """For each score, the readout's weighted sum of Z operators plus its bias."""
        n_qubits = self.circuit_.num_qubits
        labels = [*(z.paulis[0].to_label() for z in single_qubit_paulis(n_qubits)), "I" * n_qubits]
        rows = np.c_[self.weights_["readout.weight"], self.weights_["readout.bias"]]
        return [SparsePauliOp(labels, row * _READOUT_GAIN) for row in rows]
