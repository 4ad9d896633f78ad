"""What the quantum models share: an encoding and a backend."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveInt
from qiskit import QuantumCircuit

from qrmm.circuits.encodings import ENCODINGS, Encoding, EncodingRequest
from qrmm.circuits.simulator.walk import MAX_QUBITS
from qrmm.core.errors import InputError, choose
from qrmm.learning.estimators import Model, estimator

Layers = Annotated[int, Field(ge=1, le=500)]


@estimator
class CircuitModel(Model):
    """`n_qubits` is for the angle encodings. Amplitude encoding takes as few as it needs."""

    encoding: str | QuantumCircuit = "angle"
    n_qubits: Annotated[int, Field(ge=1, le=MAX_QUBITS)] = 10
    n_layers: Layers = 5
    features_per_angle: PositiveInt = 1
    feature_groups: tuple[str, ...] | None = None
    entangle: bool = True
    backend: Any = "simulator"

    def check_parameters(self) -> None:
        super().check_parameters()
        if isinstance(self.encoding, str):
            choose("encoding", self.encoding, ENCODINGS)

    def _keeps_width(self) -> bool:
        return isinstance(self.encoding, QuantumCircuit)

    def _encoding(self, n_layers: int, n_features: int) -> Encoding:
        if isinstance(self.encoding, QuantumCircuit):
            if self.encoding.num_parameters != n_features:
                raise InputError(
                    f"The feature map has {self.encoding.num_parameters} parameters, but X has "
                    f"{n_features} features. Put a PCA or a column selection in front of the model."
                )
            return Encoding(self.encoding.copy(), np.eye(n_features, dtype=np.float32))
        groups = self.feature_groups
        if groups is not None:
            if len(groups) != self.n_features_in_:
                raise InputError(
                    f"feature_groups has {len(groups)} labels for {self.n_features_in_} features."
                )
            groups = tuple(groups[column] for column in self.scaler_.columns)
        request = EncodingRequest(
            n_features, self.n_qubits, n_layers, self.entangle, self.features_per_angle, groups
        )
        return choose("encoding", self.encoding, ENCODINGS)(request)
