"""Where a study's samples come from: files, or the generator."""

import os
from collections.abc import Iterator, Mapping
from itertools import cycle
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from qrmm.core.settings import Settings
from qrmm.events.processes import built_in_process
from qrmm.study.samples.naming import name_samples

_ORIGINS = ("files", "process", "card", "lhe")


def listed(value: Any) -> Any:
    values = list(value) if isinstance(value, list | tuple) else [value]
    return [path_as_text(item) for item in values]


def path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


Names = Annotated[tuple[str, ...], BeforeValidator(listed)]
PathText = Annotated[str | None, BeforeValidator(path_as_text)]


class SampleSource(Settings):
    name: str
    files: Names = ()
    test_files: Names = ()  # to test on these, and train on all of the others
    process: str | None = None
    card: PathText = None
    lhe: PathText = None
    mass: PositiveFloat | None = None  # with files, it only labels the sample
    events: PositiveInt | None = None
    seed: NonNegativeInt = 0
    cross_section: PositiveFloat | None = None  # in pb, before cuts
    sum_of_weights: PositiveFloat | None = None  # before cuts, for a skim that lacks it
    group: str | None = None  # backgrounds of one group are one class

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.files) == bool(self.process or self.card or self.lhe):
            raise ValueError(f"{self.name} needs either files, or a process, card or lhe.")
        if self.files and self.events:
            raise ValueError(f"{self.name} has files, so it takes no events: see max_events.")
        if self.process:
            built_in_process(self.process, self.mass)
        return self


def sample_sources(value: Any) -> list[dict[str, Any]]:
    """From `[NAME=]GLOB` texts and tables, in a list or by name."""
    if isinstance(value, Mapping) and not _is_table(value):
        value = [
            {"name": name, **(item if isinstance(item, Mapping) else {"files": item})}
            for name, item in value.items()
        ]
    items = [
        item.model_dump() if isinstance(item, SampleSource) else item for item in listed(value)
    ]
    for item in items:
        if not isinstance(item, str | Mapping):
            raise ValueError(
                f"A sample is a file or a table of settings, not {type(item).__name__}. "
                "Store events with qrmm.write_events first."
            )
    named = name_samples(item for item in items if not isinstance(item, Mapping))
    found: list[dict[str, Any]] = [{"name": name, "files": files} for name, files in named.items()]
    found += [entry for item in items if isinstance(item, Mapping) for entry in _by_mass(item)]
    names = [entry["name"] for entry in found]
    if len(set(names)) < len(names):
        raise ValueError(f"Two samples are named {max(names, key=names.count)!r}.")
    return found


def _is_table(value: Mapping[str, Any]) -> bool:
    return any(str(key).lower() in (*_ORIGINS, "name") for key in value) and not any(
        isinstance(item, Mapping) for item in value.values()
    )


def _by_mass(given: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """A list of masses gives a sample for each, with consecutive seeds."""
    table = {key.strip().lower(): value for key, value in given.items()}
    masses, unnamed = table.get("mass"), not table.get("name")
    if unnamed:
        origin = next((table[key] for key in _ORIGINS if table.get(key)), "sample")
        table["name"] = next(iter(name_samples(listed(origin))))
    if not isinstance(masses, list | tuple):
        yield _at_mass(table, masses, rename=unnamed) if masses else table
        return
    if "files" in table and not all("{mass}" in str(f) for f in listed(table["files"])):
        raise ValueError(f"{table['name']} has several masses, so its files need {{mass}} in them.")
    seed, rates = table.get("seed", 0), listed(table.get("cross_section"))
    if len(rates) not in (1, len(masses)):
        raise ValueError(f"{table['name']} needs one cross_section, or one for each mass.")
    for step, (mass, rate) in enumerate(zip(masses, cycle(rates), strict=False)):
        own = {"seed": seed + step if isinstance(seed, int) else seed, "cross_section": rate}
        yield _at_mass(table | own, mass, rename=True)


def _at_mass(table: dict[str, Any], mass: Any, *, rename: bool) -> dict[str, Any]:
    label = f"{mass:g}" if isinstance(mass, float) else str(mass)
    name = str(table["name"])
    name += "{mass}" * (rename and "{mass}" not in name and label not in name)
    files = {
        key: [str(path).replace("{mass}", label) for path in listed(table.get(key, ()))]
        for key in ("files", "test_files")
    }
    return table | files | {"name": name.replace("{mass}", label), "mass": mass}


Samples = Annotated[tuple[SampleSource, ...], BeforeValidator(sample_sources)]
