"""The backends on which a comparison scores each trained quantum model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from qrmm.circuits.backends.base import Backend
from qrmm.circuits.backends.config import BackendConfig, resolve_backend
from qrmm.circuits.backends.devices import fake_device
from qrmm.study.results import EXACT, BackendRole

SHOT_SCAN = (16, 64, 256, 1024, 4096)


@dataclass(frozen=True)
class ScoringBackend:
    name: str
    config: BackendConfig
    role: BackendRole

    def resolve(self) -> Backend:
        backend = resolve_backend(self.config.model_dump())
        backend.name = self.name
        return backend

    def variant(
        self, label: object, role: BackendRole = BackendRole.VARIATION, **changes: Any
    ) -> "ScoringBackend":
        config = BackendConfig.parse(self.config.model_dump() | changes, self.name)
        return ScoringBackend(f"{self.name} ({label})", config, role)


def scoring_backends(names: Iterable[str], shots: Sequence[int] = ()) -> list[ScoringBackend]:
    """The exact simulator, those named, and what it takes to tell where their losses come from.

    A backend with shots brings a scan over shots without other noise. A simulated device comes
    both with and without mitigation, and at each of `shots`.
    """
    exact, sampled, *named = (
        ScoringBackend(backend.name, backend.config, BackendRole.ASKED_FOR)
        for backend in map(resolve_backend, (EXACT, "simulator_shots", *dict.fromkeys(names)))
    )
    backends = [replace(exact, role=BackendRole.EXACT)]
    if shots or any(backend.config.shots for backend in named):
        backends += [
            sampled.variant(n, BackendRole.SHOT_SCAN, shots=n)
            for n in dict.fromkeys(shots or SHOT_SCAN)
        ]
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
