"""Amplitude encoding as a tree of RY rotations, so one circuit serves every event."""

from functools import cache

import numpy as np
import torch
from qiskit.circuit import ParameterVector, QuantumCircuit


@cache
def rotation_tree(n_qubits: int) -> QuantumCircuit:
    """Qubit k turns by an angle that depends on the k qubits before it.

    That takes 2^k rotations, with CNOTs between them that run through a Gray code.
    """
    circuit = QuantumCircuit(n_qubits)
    angles = iter(ParameterVector("θ", 2**n_qubits - 1))
    for target in range(n_qubits):
        codes = _gray_codes(target)
        for code, following in zip(codes, np.roll(codes, -1), strict=True):
            circuit.ry(next(angles), target)
            if target:
                circuit.cx(int(code ^ following).bit_length() - 1, target)
    return circuit


def tree_angles(amplitudes: torch.Tensor) -> torch.Tensor:
    """Values for `rotation_tree` that prepare each row, normalised. Rows have 2^n real entries."""
    levels = []
    while amplitudes.shape[1] > 1:
        zero, one = amplitudes.chunk(2, dim=1)
        # The shift keeps the derivatives finite on empty branches.
        zero = zero + 1e-12
        levels.append(torch.atan2(one, zero) @ _gray_transform(zero.shape[1]).to(zero))
        amplitudes = torch.hypot(zero, one)
    return torch.cat(levels[::-1], dim=1)


def _gray_codes(bits: int) -> np.ndarray:
    """With the highest bit changing most often: its qubit is the target's neighbour."""
    codes = (step ^ step >> 1 for step in range(2**bits))
    return np.array([int(f"{code:0{bits}b}"[::-1], 2) for code in codes])


@cache
def _gray_transform(size: int) -> torch.Tensor:
    """From half-angles for each state of the controls to the angles of the rotations."""
    shared = np.bitwise_count(np.arange(size)[:, None] & _gray_codes(size.bit_length() - 1))
    return torch.tensor(np.where(shared % 2, -2 / size, 2 / size), dtype=torch.float32)
