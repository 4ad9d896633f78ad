"""The backends on which a comparison scores each trained quantum model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from qrmm.circuits.backends.base import Backend
from qrmm.circuits.backends.config import BackendConfig, resolve_backend
from qrmm.circuits.backends.devices import fake_device

SHOT_SCAN = (16, 64, 256, 1024, 4096)
EXACT, CLASSICAL = "simulator", "classical"


@dataclass(frozen=True)
class ScoringBackend:
    name: str
    config: BackendConfig
    asked_for: bool = True

    def resolve(self) -> Backend:
        backend = resolve_backend(self.config.model_dump())
        backend.name = self.name
        return backend

    def variant(self, label: object, **changes: Any) -> "ScoringBackend":
        config = BackendConfig.parse(self.config.model_dump() | changes, self.name)
        return ScoringBackend(f"{self.name} ({label})", config, asked_for=False)


def scoring_backends(names: Iterable[str], shots: Sequence[int] = ()) -> list[ScoringBackend]:
    """The exact simulator, those named, and what it takes to tell where their losses come from.

    A backend with shots brings a scan over shots without other noise. A simulated device comes
    both with and without mitigation, and at each of `shots`.
    """
    exact, sampled, *named = (
        ScoringBackend(backend.name, backend.config)
        for backend in map(resolve_backend, (EXACT, "simulator_shots", *dict.fromkeys(names)))
    )
    backends = [exact]
    if shots or any(backend.config.shots for backend in named):
        backends += [sampled.variant(n, shots=n) for n in dict.fromkeys(shots or SHOT_SCAN)]
    for backend in named:
        if backend.config.device and backend.config.kind != "ibm":
            fake_device(backend.config.device)  # a typo or a missing extra shows before training
            raw = backend.config.mitigation == "none"
            label, mitigation = ("mitigated", "readout") if raw else ("unmitigated", "none")
            backends.append(backend.variant(label, mitigation=mitigation))
            backends += [backend.variant(n, shots=n) for n in shots if n != backend.config.shots]
        if backend.config != exact.config:
            backends.append(backend)
    return backends


def describe_cost(cost: Mapping[str, Any]) -> str:
    text = f"{cost['two_qubit_gates']} two-qubit gates, depth {cost['depth']}"
    return f"{text}, qubits {' '.join(map(str, cost['qubits']))}" if cost["qubits"] else text
