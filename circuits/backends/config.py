"""Backends from their names or TOML files."""

from importlib.resources import files
from pathlib import Path
from typing import Literal

from qrmm.circuits.backends.base import Backend
from qrmm.circuits.backends.exact import ExactBackend
from qrmm.core.errors import choose
from qrmm.core.files import find_files
from qrmm.core.settings import Settings, read_toml

BackendLike = str | Path | Backend


class BackendConfig(Settings):
    kind: Literal["simulator"]


def shipped_configs() -> dict[str, Path]:
    folder = Path(str(files("qrmm.hardware_configs")))
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def resolve_backend(backend: BackendLike) -> Backend:
    if isinstance(backend, Backend):
        return backend
    if Path(backend).suffix:
        path = find_files(backend)[0]
    else:
        path = choose("backend", backend, shipped_configs())
    BackendConfig.parse(read_toml(path), path)
    return ExactBackend()
