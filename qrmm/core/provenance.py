"""How a sample was made and which files it came from.

Two samples that were made differently can be told apart for that reason alone, which gives a
fine and false AUC. So this record travels with events, feature tables and models.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

import numpy as np

from qrmm.core.errors import InputError

# An event's identity: the first 64 bits of its file's SHA-256, and its entry in that file.
EVENT_ID = np.dtype([("file", "<u8"), ("entry", "<i8")])


@dataclass(frozen=True)
class Source:
    """One input file. `details` holds what is known of it, such as generator settings."""

    name: str
    checksum: str
    details: Mapping[str, Any] = field(default_factory=dict)

    def event_ids(self, entries: np.ndarray) -> np.ndarray:
        ids = np.empty(len(entries), EVENT_ID)
        ids["file"], ids["entry"] = int(self.checksum[:16], 16), entries
        return ids


def merge_sources(groups: Iterable[Iterable[Source]]) -> tuple[Source, ...]:
    return tuple({source.checksum: source for group in groups for source in group}.values())


@dataclass(frozen=True)
class Provenance:
    """Everything that must agree between samples. None means unknown, and matches anything."""

    sqrt_s: float | None = None
    level: str | None = None  # "parton", "particle" or "detector"
    cuts: Mapping[str, float] | None = None
    generator_filter: Mapping[str, float] | None = None
    reconstruction: Mapping[str, float] | None = None  # where it departs from the default
    tagger: str | None = None
    missing: tuple[str, ...] | None = None  # collections that the file lacks
    features: str | None = None
    slots: tuple[int, ...] | None = None
    aggregation: str | None = None
    excluded: tuple[str, ...] | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        restored: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in values.items()
        }
        return cls(**restored)

    def differences(self, other: Self) -> list[str]:
        found = []
        for name in (entry.name for entry in fields(self)):
            ours, theirs = self._comparable(name), other._comparable(name)
            if ours is None or theirs is None or ours == theirs:
                continue
            if name == "sqrt_s":
                if not math.isclose(ours, theirs, rel_tol=1e-4):
                    found.append(f"√s ({ours:g} GeV against {theirs:g} GeV)")
            elif isinstance(ours, Mapping):
                changes = ", ".join(
                    f"{key} {_cut_value(ours, key)} against {_cut_value(theirs, key)}"
                    for key in {**ours, **theirs}
                    if ours.get(key) != theirs.get(key)
                )
                found.append(f"{name.replace('_', ' ')} ({changes})")
            else:
                label = "missing collections" if name == "missing" else name
                found.append(f"{label} ({ours or 'none'} against {theirs or 'none'})")
        return found

    def _comparable(self, name: str) -> Any:
        if name != "generator_filter" or self.generator_filter is None:
            return getattr(self, name)
        # A filter that the event cuts repeat only saved generator time.
        cuts = self.cuts or {}
        return {key: n for key, n in self.generator_filter.items() if cuts.get(key, 0) < n}


def mismatches(samples: Mapping[str, Provenance]) -> list[str]:
    """One sentence for each sample that is known to differ from an earlier one."""
    named = list(samples.items())
    found = []
    for position, (name, provenance) in enumerate(named):
        for earlier_name, earlier in named[:position]:
            if differences := earlier.differences(provenance):
                found.append(f"{earlier_name} and {name} differ in {' and in '.join(differences)}.")
                break
    return found


def require_match(samples: Mapping[str, Provenance], advice: str = "") -> None:
    if found := mismatches(samples):
        raise InputError(f"{found[0]} {advice}".strip())


def _cut_value(cuts: Mapping[str, float], key: str) -> str:
    return f"{cuts[key]:g}" if key in cuts else "none"
