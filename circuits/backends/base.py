"""The interface behind which every simulator and device sits."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch

from qrmm.circuits.requests import Request


@dataclass(frozen=True)
class Cost:
    circuits: int  # bound circuits to run
    shots: int | None  # for each; None if results are exact
    two_qubit_gates: int
    depth: int


class Backend(ABC):
    name: str

    @abstractmethod
    def price(self, request: Request) -> Cost:
        """What `run` would cost. Refuses a request that does not fit, and runs nothing."""

    @abstractmethod
    def run(self, request: Request) -> torch.Tensor:
        """The result, differentiable in the request's values."""
