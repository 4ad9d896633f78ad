"""The interface behind which every simulator and device sits."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from qiskit import QuantumCircuit

from qrmm.circuits.requests import Request, once_per_circuit
from qrmm.circuits.simulator.walk import MAX_QUBITS
from qrmm.circuits.simulator.wide import MAX_WIDE_QUBITS
from qrmm.core.errors import InputError

if TYPE_CHECKING:
    from qrmm.circuits.backends.config import BackendConfig


@dataclass(frozen=True)
class Cost:
    circuits: int  # bound circuits to run
    shots: int | None  # for each; None if results are exact
    two_qubit_gates: int
    depth: int
    qubits: tuple[int, ...] = ()  # those chosen on a device

    @classmethod
    def of(cls, circuit: QuantumCircuit, circuits: int, shots: int | None) -> "Cost":
        return cls(circuits, shots, *_size(circuit))


@once_per_circuit
def _size(circuit: QuantumCircuit) -> tuple[int, int]:
    return circuit.num_nonlocal_gates(), circuit.depth()


class Backend(ABC):
    # A slow backend gets work in steps of this many circuits, so that progress shows early.
    circuits_per_step: int | None = None
    has_states = True  # else an overlap takes a circuit for each pair
    max_qubits = MAX_QUBITS
    runs_wide = False  # whether it gives expectations of wider circuits than that
    max_circuits: int | None = None  # for one call; about a day's work

    def __init__(self, config: "BackendConfig", name: str) -> None:
        self.config, self.name = config, name

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    @abstractmethod
    def price(self, request: Request) -> Cost:
        """What `run` would cost. Refuses a circuit that does not fit, and runs nothing."""

    @abstractmethod
    def run(self, request: Request) -> torch.Tensor:
        """The result, differentiable in the request's values."""

    def check_width(self, n_qubits: int, *, for_expectations: bool = False) -> None:
        limit = MAX_WIDE_QUBITS if for_expectations and self.runs_wide else self.max_qubits
        if n_qubits > limit:
            raise InputError(
                f"The backend {self.name} takes at most {limit} qubits, "
                f"but the circuit needs {n_qubits}."
            )

    def check_affordable(self, circuits: int) -> None:
        limit = self.config.max_circuits or self.max_circuits
        if limit is not None and circuits > limit:
            raise InputError(
                f"This needs {circuits:,} circuits on {self.name}, over its limit of {limit:,}. "
                "Use fewer events or, for a kernel, fewer landmarks; or raise max_circuits."
            )
