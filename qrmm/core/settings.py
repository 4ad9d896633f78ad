"""Validated settings, from keywords or a TOML file."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from qrmm.core.errors import InputError, unknown_name

AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


class Settings(BaseModel):
    """Immutable settings whose errors name the key, and the nearest valid one for a typo."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        values = {}
        for key, value in given.items():
            name = plain_key(key)
            if name not in cls.model_fields:
                raise ValueError(unknown_name("key", key, cls.model_fields))
            if name in values:
                raise ValueError(f"The key {name!r} is set twice.")
            values[name] = value
        return values

    @classmethod
    def parse(cls, values: Mapping[str, Any], where: object) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = "; ".join(map(_describe, error.errors()))
            raise InputError(f"{where}: {problems}") from error


def read_toml(path: Path) -> dict[str, Any]:
    # Text pasted from a web page has no-break spaces.
    text = path.read_text(encoding="utf-8-sig", errors="replace").replace("\xa0", " ")
    try:
        values = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1 if place else -1]
        raise InputError(
            f"{path} is not valid TOML: {error}: {line[:80]!r}. "
            'Write each key once, as key = "text" or key = 1.5, and save it as UTF-8.'
        ) from error
    if not values:
        raise InputError(f"{path} is empty: it sets no key.")
    return values


def plain_key(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def _describe(problem: Any) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "value_error":
        text = str(problem["ctx"]["error"])
    elif problem["type"] == "missing":
        text = "this key is required"
    else:
        text = f"{problem['msg']}, got {problem['input']!r}"
    return f"{key}: {text}" if key else text
