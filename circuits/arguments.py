"""Checks of the values, qubits and observables that come with a circuit."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from qiskit.quantum_info import SparsePauliOp

from qrmm.circuits.simulator.cones import Pauli
from qrmm.core.errors import InputError


def as_values(values: Any, n_parameters: int) -> torch.Tensor:
    if not isinstance(values, torch.Tensor):
        values = torch.from_numpy(np.array(values))
    if values.ndim != 2 or values.is_complex():
        raise InputError(
            f"values must be real, of shape (batch, parameters): got {values.dtype}, "
            f"{tuple(values.shape)}."
        )
    if values.shape[1] != n_parameters:
        raise InputError(
            f"The circuit has {n_parameters} parameters, but values has {values.shape[1]} columns."
        )
    return values if values.dtype in (torch.float32, torch.float64) else values.float()


def require_finite(angles: np.ndarray) -> None:
    if not np.isfinite(angles).all():
        row = np.argwhere(~np.isfinite(angles))[0, 0]
        raise InputError(f"Row {row} of values gives a gate angle that is NaN or infinite.")


def check_qubits(qubits: Iterable[int], n_qubits: int) -> list[int]:
    qubits = list(qubits)
    if not qubits or len(set(qubits) & set(range(n_qubits))) < len(qubits):
        raise InputError(f"Expected distinct qubits from 0 to {n_qubits - 1}: {qubits}.")
    return [int(qubit) for qubit in qubits]


def check_observables(observables: Any, n_qubits: int) -> Sequence[SparsePauliOp]:
    listed = observables if isinstance(observables, Sequence) else [observables]
    if not listed or not all(isinstance(observable, SparsePauliOp) for observable in listed):
        raise InputError("observables must be a non-empty list of SparsePauliOp.")
    for observable in listed:
        if observable.num_qubits != n_qubits:
            raise InputError(
                f"An observable has {observable.num_qubits} qubits, but the circuit has {n_qubits}."
            )
    return listed


def _mask(bits: np.ndarray) -> int:
    return int.from_bytes(np.packbits(bits, bitorder="little").tobytes(), "little")


def pauli_sums(observables: Sequence[SparsePauliOp]) -> list[dict[Pauli, float]]:
    sums = []
    for observable in observables:
        masks = map(_mask, observable.paulis.x), map(_mask, observable.paulis.z)
        terms: dict[Pauli, complex] = defaultdict(complex)
        for x_mask, z_mask, coefficient in zip(*masks, observable.coeffs, strict=True):
            terms[Pauli(x_mask, z_mask)] += complex(coefficient)
        if any(abs(coefficient.imag) > 1e-7 for coefficient in terms.values()):
            raise InputError("An observable has complex coefficients, so it is not Hermitian.")
        sums.append({pauli: coefficient.real for pauli, coefficient in terms.items()})
    return sums
