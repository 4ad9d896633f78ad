"""A study's TOML file."""

import glob
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qrmm.core.errors import InputError, choose, unknown_name
from qrmm.core.files import BUNDLED, PathLike, find_files
from qrmm.core.settings import plain_key, read_toml
from qrmm.study.description import EVERY_MODEL, model_names, model_options
from qrmm.study.samples.sources import listed, sample_sources

_PATHS = ("files", "test_files", "table", "test_table", "card", "lhe", "layout", "sample_folder")
_NAMES_OR_PATHS = ("selection", "table_selection", "backend")
_COLUMNS_OR_PATHS = ("label", "test_label")


def read_study_file(path: PathLike, size: str | None = None) -> dict[str, Any]:
    """Its settings, changed by those of `[size.NAME]`. Its paths start from its own folder."""
    path = find_files(path)[0]
    settings = _plain(read_toml(path), path)
    sizes = settings.pop("size", {})
    if not isinstance(sizes, dict) or not all(isinstance(s, dict) for s in sizes.values()):
        raise InputError(f"{path}: sizes are tables, such as [size.small].")
    if size is not None:
        if not sizes:
            raise InputError(f"{path} has no [size.{size}] table.")
        settings = overridden(settings, _plain(choose("size", size, _plain(sizes, path)), path))
    for role in settings.keys() & {"background", "signal"}:
        try:
            settings[role] = sample_sources(settings[role])
        except ValueError as error:
            raise InputError(f"{path}: {error}") from error
    return _anchored(settings, "", path.parent)


def overridden(settings: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`changes` win. Options are merged, and those of models that are left out go."""
    options = model_options(settings.get("options", {}))
    if "models" in changes:
        kept = {*model_names(changes["models"]), EVERY_MODEL}
        options = {name: own for name, own in options.items() if name in kept}
    for name, own in model_options(changes.get("options", {})).items():
        options[name] = options.get(name, {}) | own
    return {**settings, **changes, "options": options}


def with_sample_settings(
    settings: Mapping[str, Any], cross_sections: Mapping[str, float], tests: Mapping[str, Any]
) -> dict[str, Any]:
    """Give the samples of these names their cross sections, and each role's their test files."""
    if not (cross_sections or any(tests.values())):
        return dict(settings)
    samples = {role: sample_sources(settings.get(role, ())) for role in ("background", "signal")}
    if not any(samples.values()):
        raise InputError("Cross sections and test files go with a background and a signal.")
    by_name = {sample["name"]: sample for group in samples.values() for sample in group}
    for name, cross_section in cross_sections.items():
        if name not in by_name:
            raise InputError(unknown_name("sample", name, by_name))
        by_name[name]["cross_section"] = cross_section
    for role, files in tests.items():
        if files and len(listed(files)) != len(samples[role]):
            raise InputError(f"Give one test_{role} for each {role}, in the same order.")
        for sample, pattern in zip(samples[role], listed(files or ()), strict=False):
            sample["test_files"] = pattern
    return {**settings, **samples}


def _plain(settings: Mapping[str, Any], path: Path) -> dict[str, Any]:
    keys = list(map(plain_key, settings))
    if len(set(keys)) < len(keys):
        raise InputError(f"{path}: the key {max(keys, key=keys.count)!r} is set twice.")
    return dict(zip(keys, settings.values(), strict=True))


def _anchored(value: Any, key: str, folder: Path) -> Any:
    if isinstance(value, dict):
        return {name: _anchored(item, plain_key(name), folder) for name, item in value.items()}
    if isinstance(value, list):
        return [_anchored(item, key, folder) for item in value]
    if not isinstance(value, str) or value.startswith(BUNDLED):
        return value
    if key in _COLUMNS_OR_PATHS and (folder / value).is_file():
        return str(folder / value)
    if key in _PATHS or (key in _NAMES_OR_PATHS and Path(value).suffix):
        path = folder / Path(value).expanduser()
        is_pattern = glob.escape(value) != value and not path.exists()
        return str(Path(glob.escape(str(folder)), Path(value).expanduser()) if is_pattern else path)
    return value
