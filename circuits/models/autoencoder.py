"""The quantum autoencoder."""

import copy
from collections.abc import Sequence
from functools import reduce

import numpy as np
import scipy.linalg
import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from qiskit.quantum_info import SparsePauliOp
from torch import nn

from qrmm.circuits.backends.exact import simulator_for
from qrmm.circuits.encodings import fixed_values
from qrmm.circuits.layers import in_sequence, layered_circuit
from qrmm.circuits.models.base import CircuitModel, CircuitNetwork, Layers
from qrmm.circuits.requests import Probabilities, Request
from qrmm.learning.bandwidths import bandwidths_for
from qrmm.learning.data import Rows
from qrmm.learning.estimators import Detector, Fraction, estimator
from qrmm.learning.training import Network, TorchModel

# The loss and its floor are computed on the same events, so their gap is precise with few.
_FLOOR_EVENTS = 4096
_FLOOR_AMPLITUDES = 2**25  # events × amplitudes
_FLOOR_MATRIX_SIZE = 1024


class _Compressor(CircuitNetwork):
    """Returns the probability that some trash qubit is not |0⟩."""

    def __init__(self, model: "QuantumAutoencoder") -> None:
        super().__init__(model)
        self.encode, self.trash = model._encode, list(model.trash_qubits_)
        self.angles = nn.Parameter(torch.tensor(model.initial_angles_, dtype=torch.float32))

    def request(self, X: torch.Tensor) -> Request:
        values = torch.cat([self.encode(X), self.angles.expand(len(X), -1)], dim=1)
        return Probabilities(self.circuit, values, self.trash)

    def scores(self, result: torch.Tensor) -> torch.Tensor:
        return 1 - result[:, 0]

    def losses(self, X: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return self(X)


@estimator
class QuantumAutoencoder(CircuitModel, Detector, TorchModel):
    """Learns to compress the background's states into `n_latent` qubits.

    The score is the probability that the other, trash qubits are not all |0⟩. The encoding is
    fixed: if it were trained, it would map every event to one state. It takes the features times
    `input_scale`, which by default puts the median overlap of background states at `similarity`.

    The trained part starts as the encoding's inverse for an average event, and `extra_layers`
    follow. After fitting, `loss_` is the exact mean score of up to 4,096 training events, and
    `loss_floor_` the lowest that any circuit could reach on them with this encoding.
    """

    whiten: bool = True
    n_layers: Layers = 4
    extra_layers: Layers = 2
    n_latent: NonNegativeInt = 2
    input_scale: PositiveFloat | None = None
    similarity: Fraction = 0.8
    learning_rate: PositiveFloat = 0.005
    max_epochs: NonNegativeInt = 60
    patience: PositiveInt = 4

    def _encode(self, X: torch.Tensor) -> torch.Tensor:
        return fixed_values(X, self.input_scale_, self.wiring_, self.offsets_)

    def _build(self, train: Rows, rng: np.random.Generator) -> None:
        encoder = self._fix_encoding(train.X.shape[1])
        n_qubits = encoder.num_qubits
        # The latent qubits are spread along the line, so that each is within reach of some trash.
        n_latent = min(self.n_latent, n_qubits - 1)
        latent = ((np.arange(n_latent) + 0.5) * n_qubits / max(n_latent, 1)).astype(int)
        self.trash_qubits_ = tuple(q for q in range(n_qubits) if q not in latent)
        simulator = simulator_for(self._loading(encoder))

        def overlaps(X: torch.Tensor, _: None, scale: float) -> torch.Tensor:
            states = simulator.states(fixed_values(X, scale, self.wiring_, self.offsets_))
            return (states @ states.mH).abs().square()

        some = torch.from_numpy(train.at_most(64, rng).X)
        self.input_scale_ = self.input_scale or bandwidths_for([self.similarity], some, overlaps)[0]
        # Amplitude encoding leaves an average event in |0...0⟩ already.
        if self.wiring_ is None:
            parts, start = (
                [layered_circuit(n_qubits, self.n_layers + self.extra_layers, self.entangle)],
                [],
            )
        else:
            ansatz = layered_circuit(n_qubits, self.extra_layers, self.entangle)
            parts, start = [encoder.inverse(), ansatz], self.offsets_.tolist()
        self.circuit_ = in_sequence(encoder, *parts)
        self.initial_angles_ = np.r_[start, rng.normal(0, 0.01, parts[-1].num_parameters)]

    def _fit(self, train: Rows, validation: Rows, rng: np.random.Generator) -> None:
        if not self._continues():
            self._build(train, rng)
        super()._fit(train, validation, rng)

        size = 2**self.circuit_.num_qubits
        limit = min(_FLOOR_EVENTS, _FLOOR_AMPLITUDES // size)
        rows = train.at_most(
            limit if size <= _FLOOR_MATRIX_SIZE else min(limit, _FLOOR_MATRIX_SIZE), rng
        )
        exact = copy.copy(self).set_params(backend="simulator")
        self.loss_ = float(np.average(exact._in_chunks(rows.X), weights=rows.weights))
        encoder = self._encoding(self.n_layers, rows.X.shape[1]).circuit
        simulator = simulator_for(self._loading(encoder))
        states = simulator.states(self._encode(torch.from_numpy(rows.X)))
        self.loss_floor_ = _loss_floor(states, rows.weights, size >> len(self.trash_qubits_))

    def _network(self) -> Network:
        return _Compressor(self)

    def observables(self) -> Sequence[SparsePauliOp]:
        """One minus the projector on all trash qubits being |0⟩."""
        n_qubits = self.circuit_.num_qubits
        zeros = (
            SparsePauliOp.from_sparse_list([("I", [q], 0.5), ("Z", [q], 0.5)], n_qubits)
            for q in self.trash_qubits_
        )
        return [(SparsePauliOp("I" * n_qubits) - reduce(SparsePauliOp.compose, zeros)).simplify(0)]


def _loss_floor(states: torch.Tensor, weights: np.ndarray, dimension: int) -> float:
    """One minus the `dimension` largest eigenvalues of the mean density matrix."""
    states *= torch.tensor(weights / weights.sum()).sqrt().float()[:, None]
    # The Gram matrix has the same non-zero eigenvalues, so take the smaller of the two.
    gram = len(states) < states.shape[1]
    upper = scipy.linalg.blas.cherk(1, states.numpy().T, trans=2 if gram else 0)
    largest = max(0, len(upper) - dimension), len(upper) - 1
    eigenvalues = scipy.linalg.eigvalsh(upper, lower=False, subset_by_index=largest)
    return max(0.0, 1 - float(eigenvalues.sum()))
