"""Everything that defines a comparison, validated."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from qrmm.classical.features import Features
from qrmm.core.errors import choose
from qrmm.core.files import BUNDLED
from qrmm.core.settings import Settings
from qrmm.events.read import Reading
from qrmm.study.models import MODELS

BUNDLED_BACKGROUND = (f"{BUNDLED}ttbar",)
BUNDLED_SIGNALS = tuple(f"{BUNDLED}{name}" for name in ("sh1500", "sh500", "hh500"))


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | os.PathLike) else value


def _sample_arguments(value: Any) -> Any:
    if isinstance(value, Mapping):
        return [f"{name}={path}" for name, paths in value.items() for path in _listed(paths)]
    return [str(path) for path in _listed(value)]


def _model_names(value: Any) -> Any:
    names = (name for item in _listed(value) for name in str(item).replace(",", " ").split())
    return list(dict.fromkeys(choose("model", name, {n: n for n in MODELS}) for name in names))


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


Samples = Annotated[tuple[str, ...], BeforeValidator(_sample_arguments)]
Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Share = Annotated[float, Field(gt=0, lt=1)]


class Inputs(Settings):
    """How files become feature tables. None keeps the default, or what a stored table has."""

    features: str | None = None
    aggregation: str | None = None
    slots: Annotated[tuple[int, ...], BeforeValidator(_listed)] | None = None
    exclude: Names | None = None
    extras: Names | None = None
    selection: Annotated[str | dict[str, Any] | None, BeforeValidator(_path_as_text)] = None
    sqrt_s: float | None = None
    layout: Annotated[str | None, BeforeValidator(_path_as_text)] = None

    @property
    def reading(self) -> Reading:
        return Reading(self.sqrt_s, self.selection, self.layout)

    @property
    def recipe(self) -> Features | None:
        given = self.model_dump(include={"aggregation", "slots", "exclude", "extras"})
        given = {key: value for key, value in {"kind": self.features, **given}.items() if value}
        return Features(**given) if given else None


class Training(Inputs):
    background: Samples = ()
    signal: Samples = ()
    models: Annotated[tuple[str, ...], BeforeValidator(_model_names), Field(min_length=1)] = (
        "vqc",
        "mlp",
        "bdt",
    )
    options: dict[str, dict[str, Any]] = Field(default_factory=dict)  # by model
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    backend: Names = ()
    allow_mismatch: bool = False

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        for name in self.options.keys() - set(self.models):
            raise ValueError(f"There are options for {name!r}, which is not among the models.")
        return self


class Study(Training):
    validation_fraction: Share = 0.15
    test_fraction: Share = 0.25

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.background) != bool(self.signal):
            raise ValueError(
                "Give both a background and a signal, or neither for the bundled ones."
            )
        if self.validation_fraction + self.test_fraction >= 1:
            raise ValueError("validation_fraction and test_fraction leave no events to train on.")
        return self
