"""The backends on which a comparison scores each trained quantum model."""

from collections.abc import Iterable, Mapping
from typing import Any

from qrmm.circuits.backends.base import Backend
from qrmm.circuits.backends.config import resolve_backend

SHOT_SCAN = (16, 64, 256, 1024, 4096)


def scoring_backends(names: Iterable[str]) -> list[Backend]:
    """The exact simulator, those named, and what it takes to tell where their losses come from.

    A backend with shots brings a scan over shots without other noise. A simulated device comes
    both with and without mitigation.
    """
    named = [resolve_backend(name) for name in dict.fromkeys(names)]
    backends = [resolve_backend("simulator")]
    if any(backend.config.shots for backend in named):
        backends += [_variant("simulator_shots", str(n), shots=n) for n in SHOT_SCAN]
    for backend in named:
        if backend.config.device and backend.config.kind != "ibm":
            raw = backend.config.mitigation == "none"
            label, mitigation = ("mitigated", "readout") if raw else ("unmitigated", "none")
            backends.append(_variant(backend, label, mitigation=mitigation))
        if backend.config != backends[0].config:
            backends.append(backend)
    return backends


def _variant(base: Backend | str, label: str, **changes: object) -> Backend:
    backend = resolve_backend(base, **changes)
    backend.name = f"{backend.name} ({label})"
    return backend


def describe_cost(cost: Mapping[str, Any]) -> str:
    text = f"{cost['two_qubit_gates']} two-qubit gates, depth {cost['depth']}"
    return f"{text}, qubits {' '.join(map(str, cost['qubits']))}" if cost["qubits"] else text
