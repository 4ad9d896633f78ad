"""Backends from their names, TOML files or settings."""

import importlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from qrmm.circuits.backends.base import Backend
from qrmm.core.errors import InputError, choose
from qrmm.core.files import find_files, shipped_configs
from qrmm.core.settings import AnyCase, Settings, read_toml

BackendLike = Any  # a name, a TOML file, a mapping of settings, a backend or a PennyLane device


class BackendConfig(Settings):
    kind: Annotated[Literal["simulator", "aer", "pennylane", "ibm"], AnyCase]
    shots: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    seed: NonNegativeInt = 0
    device: Annotated[str | None, AnyCase] = None
    layout: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1)] | None = None
    optimization_level: Annotated[int, Field(ge=0, le=3)] = 2
    mitigation: Annotated[Literal["none", "readout"], AnyCase] = "none"
    gradient: Annotated[Literal["adjoint", "parameter-shift", "spsa"], AnyCase] = "adjoint"
    pennylane_device: Annotated[str, AnyCase] = "default.qubit"
    max_circuits: PositiveInt | None = None
    # For IBM hardware:
    budget_seconds: PositiveFloat = 120
    twirling: bool = False
    dynamical_decoupling: bool = False
    max_tiles: PositiveInt = 16
    max_gate_error: PositiveFloat = 0.01
    max_readout_error: PositiveFloat = 0.06
    max_circuits_per_job: Annotated[int, Field(ge=3)] = 300

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.kind == "pennylane" and self.device:
            raise ValueError("Name a PennyLane device with pennylane_device, not device.")
        if self.kind == "simulator" and self.device and not self.shots:
            raise ValueError("The simulator draws a device's noise shot by shot: set shots.")
        if self.kind == "ibm" and not (self.device and self.shots):
            raise ValueError("IBM hardware needs a device and shots.")
        if not self.device and (self.layout or self.mitigation != "none"):
            raise ValueError("layout and mitigation need a device.")
        return self

    @property
    def transpiler_settings(self) -> tuple[Any, ...]:
        return self.device, self.optimization_level, self.layout, self.seed

    @property
    def implementation(self) -> str:
        if self.kind == "simulator" and self.shots:
            return "sampled.NoisyBackend" if self.device else "sampled.ShotBackend"
        return _IMPLEMENTATIONS[self.kind]


_IMPLEMENTATIONS = {
    "simulator": "exact.ExactBackend",
    "ibm": "ibm.IBMBackend",
    "aer": "aer.AerBackend",
    "pennylane": "pennylane.PennyLaneBackend",
}


def resolve_backend(backend: BackendLike, **changes: Any) -> Backend:
    """The backend that `backend` names, with `changes` to its settings."""
    if isinstance(backend, Backend):
        if not changes:
            return backend
        settings, name = backend.config.model_dump(), backend.name
    elif isinstance(backend, Mapping):
        settings, name = dict(backend), "custom"
    elif isinstance(backend, str | os.PathLike):
        path, lower = Path(backend), str(backend).lower()
        if re.fullmatch(r"ibm_\w+", lower) and lower not in shipped_configs():
            resolved = resolve_backend("ibm_kingston", device=lower, **changes)
            resolved.name = lower
            return resolved
        is_file = path.suffix.lower() == ".toml" or len(path.parts) > 1
        path = find_files(path)[0] if is_file else choose("backend", backend, shipped_configs())
        settings, name = BackendConfig.parse(read_toml(path), path).model_dump(), path.stem
    elif hasattr(backend, "execute") and hasattr(backend, "wires"):
        from qrmm.circuits.backends.pennylane import PennyLaneBackend

        settings = {
            "kind": "pennylane",
            "shots": backend.shots.total_shots,
            "gradient": "parameter-shift",
        }
        return PennyLaneBackend(
            BackendConfig.parse(settings | changes, backend.name), backend.name, backend
        )
    else:
        raise InputError(
            f"A backend is a name, a TOML file, settings or a backend: got {backend!r}."
        )
    config = BackendConfig.parse(settings | changes, name)
    module, _, implementation = config.implementation.partition(".")
    return getattr(importlib.import_module(f"{__package__}.{module}"), implementation)(config, name)
