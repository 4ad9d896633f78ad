"""What a format hands to the reader."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from qrmm.core.provenance import Provenance

CHUNK_EVENTS = 100_000


@dataclass(frozen=True)
class Chunk:
    """Consecutive entries of a file. `load` returns their fields of `Events`, on any thread."""

    start: int
    load: Callable[[], dict[str, Any]]


@dataclass(frozen=True)
class EventFile:
    """An opened file: what it says about itself, and its events in at least one chunk."""

    provenance: Provenance
    chunks: Iterable[Chunk]
    details: Mapping[str, Any] = field(default_factory=dict)


def entry_ranges(n_entries: int) -> list[tuple[int, int]]:
    starts = range(0, max(n_entries, 1), CHUNK_EVENTS)
    return [(start, min(start + CHUNK_EVENTS, n_entries)) for start in starts]
