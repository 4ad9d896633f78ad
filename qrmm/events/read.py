"""Read event files of any known format, in chunks, through one selection.

What was used for each file, and its cut flow, go to the logger "qrmm" and into the `details` of
its source.
"""

import logging
import math
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from qrmm.core.errors import InputError
from qrmm.core.files import PathLike, Paths, checksum, find_files, reading
from qrmm.core.parallel import on_cluster, parallel_map
from qrmm.core.provenance import Provenance, Source, require_match
from qrmm.core.text import head
from qrmm.events.container import Events, checked_sqrt_s
from qrmm.events.formats import darkmachines, hepmc, lhco, lhe, native, root
from qrmm.events.formats.base import Chunk, EventFile, Options
from qrmm.events.formats.layouts import read_layout
from qrmm.events.selection import Selection, SelectionLike, resolve_selection

T = TypeVar("T")
logger = logging.getLogger("qrmm")

# Each has open_file(path, options). A text format also has recognises(start of the text).
BINARY_FORMATS = (native, root)
TEXT_FORMATS = (hepmc, lhe, darkmachines, lhco)


@dataclass(frozen=True)
class Reading:
    """How to read one sample. The fields are the arguments of `read_events`."""

    sqrt_s: float | None = None
    selection: SelectionLike | None = None
    layout: PathLike | None = None
    cross_section: float | None = None
    luminosity: float | None = None


def read_events(
    path: Paths,
    sqrt_s: float | None = None,
    selection: SelectionLike = "default",
    *,
    layout: PathLike | None = None,
    cross_section: float | None = None,
    luminosity: float | None = None,
) -> Events:
    """Read one sample from a file, a glob or a list of them.

    `sqrt_s`, in GeV, is for files that do not store it. `selection` is a preset ("default":
    object cuts and overlap removal; "none": objects as stored; "c46-paper": also two leptons
    and two b-jets), a TOML file, or a mapping of cuts. `layout` is a TOML file that maps a ROOT
    tree. With `cross_section` in pb, the weights before cuts add up to it or, with `luminosity`
    in 1/fb too, to the expected number of events.
    """
    how = Reading(sqrt_s, selection, layout, cross_section, luminosity)
    return Events.concatenate(events for _, events in map_events(lambda e: e, path, how))


def map_events(
    function: Callable[[Events], T], paths: Paths, how: Reading, *, remote: bool = False
) -> Iterator[tuple[Source, T]]:
    """Yield the source and `function` of each chunk of selected events, in bounded memory.

    With `remote`, the chunks go to the cluster if one is in use.
    """
    files = find_files(paths)
    options = Options(
        resolve_selection(how.selection or "default"),
        (how.layout and read_layout(how.layout)) or None,
    )
    scale = _weight_scale(files, how, options)

    tasks: deque[_Task] = deque()

    def pieces() -> Iterator[_Piece]:
        for task in _tasks(files, how.sqrt_s, options):
            tasks.append(task)
            yield task.piece

    def work(piece: _Piece) -> tuple[_Tally, T]:
        events, tally = piece.read(options.selection, scale)
        return tally, function(events)

    seen: dict[str, Provenance] = {}
    finished = parallel_map(work, pieces(), threads=not (remote and on_cluster()))
    done = ((tasks.popleft(), *result) for result in finished)
    for path, results in groupby(done, key=lambda result: result[0].piece.path):
        cut_flow, total = Counter[str](), 0.0
        notes: dict[str, None] = {}
        for task, tally, result in results:
            if tally.provenance not in seen.values():
                seen[str(path)] = tally.provenance
                require_match(seen, "They cannot form one sample.")
            cut_flow.update(tally.cut_flow)
            total += tally.sum_of_weights
            notes |= dict.fromkeys([*task.file.notes, *tally.notes])
            details: Any = task.piece.source.details
            details |= {"cut_flow": dict(cut_flow), "notes": list(notes), "weight_scale": scale}
            details |= {"sum_of_weights": total} | task.file.details
            yield task.piece.source, result
        used = "; ".join(f"{key}: {value}" for key, value in details["used"].items())
        flow = " → ".join(f"{count:,} {step}" for step, count in cut_flow.items())
        logger.info("%s: %s\n  %s", path, used, flow)
        for note in notes:
            logger.warning("%s: %s.", path, note)


@dataclass(frozen=True)
class _Tally:
    provenance: Provenance
    cut_flow: Counter[str]
    sum_of_weights: float
    notes: list[str]


@dataclass(frozen=True)
class _Piece:
    """All that a worker needs to read one chunk."""

    path: Path
    source: Source
    provenance: Provenance
    shared_particles: bool
    chunk: Chunk

    def read(self, selection: Selection, scale: float) -> tuple[Events, _Tally]:
        with reading(self.path, f"entry {self.chunk.start} or later"):
            fields = self.chunk.load()
        notes, weights = fields.pop("notes", []), np.asarray(fields["weights"], float)
        fields |= {name: fields[name].astype(np.float32, copy=False) for name in ("met", "met_phi")}
        fields |= {
            "weights": weights * scale,
            "ids": self.source.event_ids(self.chunk.start + np.arange(len(weights))),
        }
        events = Events(**fields, provenance=self.provenance, sources=(self.source,)).checked(
            self.path
        )
        cut_flow = Counter({"events": len(events)})
        events = selection.apply(events, cut_flow, shared_particles=self.shared_particles)
        return events, _Tally(events.provenance, cut_flow, float(weights.sum()), notes)


class _Task(NamedTuple):
    file: EventFile
    piece: _Piece


def _weight_scale(files: list[Path], how: Reading, options: Options) -> float:
    if how.cross_section is None:
        if how.luminosity is not None:
            raise InputError("A luminosity needs a cross section.")
        return 1.0
    wanted = how.cross_section * (1 if how.luminosity is None else 1000 * how.luminosity)
    if not (0 < wanted < math.inf and how.cross_section > 0):
        raise InputError("The cross section and the luminosity must be positive.")
    total, data_sets = 0.0, set()
    for path in files:
        file = _open(path, options)
        if "data_set_sum_of_weights" in file.details:
            data_sets.add(file.details["data_set_sum_of_weights"])
        elif "sum_of_weights" in file.details:
            total += file.details["sum_of_weights"]
        else:
            with reading(path):
                total += sum(
                    parallel_map(
                        lambda c: np.sum(c.load()["weights"], dtype=float),
                        file.chunks,
                        threads=True,
                    )
                )
    if not (total := total + sum(data_sets)) > 0:
        raise InputError(f"The weights add up to {total:g}, so no cross section can scale them.")
    return float(wanted / total)


def _tasks(paths: list[Path], sqrt_s: float | None, options: Options) -> Iterator[_Task]:
    seen: dict[str, Path] = {}
    for path in paths:
        file = _open(path, options)
        provenance = replace(file.provenance, sqrt_s=_sqrt_s(path, file, sqrt_s))
        source = Source(
            path.name, checksum(path), {"used": file.used | {"√s": f"{provenance.sqrt_s:g} GeV"}}
        )
        if seen.setdefault(source.checksum, path) != path:
            raise InputError(f"{path} is a copy of {seen[source.checksum]}. Give it once.")
        for chunk in file.chunks:
            yield _Task(file, _Piece(path, source, provenance, file.shared_particles, chunk))


def event_format(path: Path) -> Any:
    """The module that reads this file, told by its content. None if it holds no events."""
    with path.open("rb") as file:
        magic = file.read(8)
    if not magic:
        raise InputError(f"{path} is empty (0 bytes).")
    for binary in BINARY_FORMATS:
        if magic.startswith(binary.MAGIC):
            return binary
    start = head(path)
    if start.startswith(("root\0", "\ufffdHDF")):
        raise InputError(f"{path} is a compressed ROOT or HDF5 file. Unpack it first.")
    return next((text for text in TEXT_FORMATS if text.recognises(start)), None)


def _open(path: Path, options: Options) -> EventFile:
    if (file_format := event_format(path)) is None:
        raise InputError(
            f"{path} is not an event file that qrmm reads: ROOT, LHE, HepMC, LHCO, "
            "Dark Machines CSV or qrmm's HDF5. Text must be UTF-8."
        )
    with reading(path):
        return file_format.open_file(path, options)


def _sqrt_s(path: Path, file: EventFile, given: float | None) -> float:
    stored = file.provenance.sqrt_s
    if given is None:
        if known := stored or file.usual_sqrt_s:
            return float(known)
        raise InputError(
            f"{path} does not store √s. Give it in GeV: --sqrt-s 13600, or sqrt_s=13600."
        )
    if stored is None:
        return checked_sqrt_s(given)
    if not math.isclose(stored, given, rel_tol=1e-4):
        # One --sqrt-s serves all samples of a command, so overriding would hide a mismatch.
        raise InputError(f"{path} stores √s = {stored:g} GeV, but {given:g} GeV was given.")
    return float(given)
