"""Amplitude encoding as a tree of RY rotations, so one circuit serves every event.

The fast simulator needs no tree: it loads the amplitudes themselves.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import torch
from qiskit.circuit import ParameterVector, QuantumCircuit

from qrmm.circuits.requests import Overlaps, Request, once_per_circuit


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


@once_per_circuit
def with_load(circuit: QuantumCircuit) -> QuantumCircuit:
    """A circuit that starts with `rotation_tree`, changed to take 2^n amplitudes in its place."""
    from qiskit_machine_learning.circuit.library import raw_feature_vector

    loading = raw_feature_vector(2**circuit.num_qubits)  # its "x" sorts before "θ"
    for instruction in circuit.data[len(rotation_tree(circuit.num_qubits).data) :]:
        loading.append(instruction)
    return loading


def in_gates(request: Request, circuit: QuantumCircuit) -> Request:
    """A request for `circuit`, from one for that or for `with_load(circuit)`."""
    if request.circuit is circuit:
        return request

    def angles(values: torch.Tensor) -> torch.Tensor:
        amplitudes, rest = values.tensor_split([2**circuit.num_qubits], dim=1)
        return torch.cat([tree_angles(amplitudes), rest], dim=1)

    if isinstance(request, Overlaps) and request.others is not None:
        request = replace(request, others=angles(request.others))
    return replace(request, circuit=circuit, values=angles(request.values))


def _gray_codes(bits: int) -> np.ndarray:
    """With the highest bit changing most often: its qubit is the target's neighbour."""
    codes = (step ^ step >> 1 for step in range(2**bits))
    return np.array([int(f"{code:0{bits}b}"[::-1], 2) for code in codes])


@cache
def _gray_transform(size: int) -> torch.Tensor:
    """From half-angles for each state of the controls to the angles of the rotations."""
    shared = np.bitwise_count(np.arange(size)[:, None] & _gray_codes(size.bit_length() - 1))
    return torch.tensor(np.where(shared % 2, -2 / size, 2 / size), dtype=torch.float32)
