"""What a model can ask of a backend.

A request holds one parameterised circuit without measurements, and one row of parameter values
per event, in `circuit.parameters` order. Backends prepare a circuit once and remember it, so it
must not change after its first request.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import torch
from qiskit import QuantumCircuit
from qiskit.quantum_info import SparsePauliOp

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Expectations:
    """Gives (events, observables)."""

    circuit: QuantumCircuit
    values: torch.Tensor
    observables: Sequence[SparsePauliOp]


@dataclass(frozen=True, eq=False)
class Probabilities:
    """Gives (events, 2 ** len(qubits)). The first of `qubits` is the lowest bit."""

    circuit: QuantumCircuit
    values: torch.Tensor
    qubits: Sequence[int]


@dataclass(frozen=True, eq=False)
class Overlaps:
    """Gives |⟨ψ(values[i])|ψ(others[j])⟩|². Without `others`, that is among `values`."""

    circuit: QuantumCircuit
    values: torch.Tensor
    others: torch.Tensor | None = None


Request = Expectations | Probabilities | Overlaps


class _Identity:
    """Makes a circuit a cache key."""

    def __init__(self, circuit: QuantumCircuit) -> None:
        self.circuit, self.key = circuit, (id(circuit), len(circuit.data))

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: Any) -> bool:
        return self.key == other.key


def once_per_circuit(
    prepare: Callable[Concatenate[QuantumCircuit, P], T],
) -> Callable[Concatenate[QuantumCircuit, P], T]:
    """Remember the result for the last few circuit objects and other (hashable) arguments."""
    cached: Any = lru_cache(32)(lambda key, *args, **kwargs: prepare(key.circuit, *args, **kwargs))

    @wraps(prepare)
    def lookup(circuit: QuantumCircuit, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return cached(_Identity(circuit), *args, **kwargs)

    return lookup
