"""Read event files of any known format, in chunks, through one selection."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from qrmm.core.errors import InputError
from qrmm.core.files import Paths, checksum, find_files, reading
from qrmm.core.parallel import parallel_map
from qrmm.core.provenance import Provenance, Source, require_match
from qrmm.events.container import Events, checked_sqrt_s
from qrmm.events.formats import native, root
from qrmm.events.formats.base import Chunk, EventFile
from qrmm.events.selection import Selection, SelectionLike, resolve_selection

T = TypeVar("T")

# Each has recognises(first bytes) and open_file(path).
FORMATS = (native, root)


def read_events(
    path: Paths, sqrt_s: float | None = None, selection: SelectionLike = "default"
) -> Events:
    """Read one sample from a file, a glob or a list of them.

    `sqrt_s`, in GeV, is for files that do not store it. `selection` is a preset ("default":
    object cuts and overlap removal; "none": objects as stored; "c46-paper": also two leptons
    and two b-jets), a TOML file, or a mapping of cuts.
    """
    return Events.concatenate(map_events(lambda events: events, path, sqrt_s, selection))


def map_events(
    function: Callable[[Events], T],
    paths: Paths,
    sqrt_s: float | None = None,
    selection: SelectionLike = "default",
) -> Iterator[T]:
    """Yield `function` of each chunk of selected events, in order and in bounded memory."""
    cuts = resolve_selection(selection)

    def work(task: _Task) -> tuple[Path, Provenance, T]:
        events = task.read(cuts)
        return task.path, events.provenance, function(events)

    seen: dict[str, Provenance] = {}
    tasks = _tasks(find_files(paths), sqrt_s)
    for path, provenance, result in parallel_map(work, tasks, threads=True):
        if provenance not in seen.values():
            seen[str(path)] = provenance
            require_match(seen, "They cannot form one sample.")
        yield result


@dataclass(frozen=True)
class _Task:
    path: Path
    source: Source
    provenance: Provenance
    chunk: Chunk

    def read(self, selection: Selection) -> Events:
        with reading(self.path, f"entry {self.chunk.start} or later"):
            fields = self.chunk.load()
        ids = self.source.event_ids(self.chunk.start + np.arange(len(fields["met"])))
        events = Events(**fields, ids=ids, provenance=self.provenance, sources=(self.source,))
        return selection.apply(events.checked(self.path))


def _tasks(paths: list[Path], sqrt_s: float | None) -> Iterator[_Task]:
    seen: dict[str, Path] = {}
    for path in paths:
        file = _open(path)
        source = Source(path.name, checksum(path), file.details)
        provenance = replace(file.provenance, sqrt_s=_sqrt_s(path, file.provenance.sqrt_s, sqrt_s))
        if seen.setdefault(source.checksum, path) != path:
            raise InputError(f"{path} is a copy of {seen[source.checksum]}. Give it once.")
        for chunk in file.chunks:
            yield _Task(path, source, provenance, chunk)


def _open(path: Path) -> EventFile:
    with path.open("rb") as file:
        start = file.read(4096)
    if not start:
        raise InputError(f"{path} is empty (0 bytes).")
    for file_format in FORMATS:
        if file_format.recognises(start):
            with reading(path):
                return file_format.open_file(path)
    raise InputError(f"{path} is not an event file that qrmm reads (ROOT, or qrmm's HDF5).")


def _sqrt_s(path: Path, stored: float | None, given: float | None) -> float:
    if given is None:
        if stored is None:
            raise InputError(
                f"{path} does not store √s. Give it in GeV: --sqrt-s 13600, or sqrt_s=13600."
            )
        return stored
    checked_sqrt_s(given)
    if stored is not None and not math.isclose(stored, given, rel_tol=1e-4):
        raise InputError(f"{path} stores √s = {stored:g} GeV, but {given:g} GeV was given.")
    return float(given)
