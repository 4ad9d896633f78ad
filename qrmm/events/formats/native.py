"""qrmm's own HDF5 event format."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from qrmm.core import hdf5
from qrmm.core.files import PathLike, checksum
from qrmm.core.headers import header_of, in_one_file, record_in
from qrmm.core.normalisation import Normalisation
from qrmm.core.sources import Source
from qrmm.events.container import COLUMNS, OBJECT_TYPES, Collection, Events
from qrmm.events.formats.base import Chunk, EventFile, Options, entry_ranges

MAGIC = b"\x89HDF"
EVENTS = hdf5.Format("events", 2)
_PER_EVENT = ("met", "met_phi", "weights", "ids")  # version 1 has no ids


def write_events(events: Events, path: PathLike) -> None:
    """Store events, with their identities, their record and the sources they came from."""
    datasets = {name: getattr(events, name) for name in _PER_EVENT}
    # By position, as a name may hold a slash.
    datasets |= {f"extras/{i}": values for i, values in enumerate(events.extras.values())}
    for name, objects in events.collections.items():
        datasets[f"{name}/offsets"] = objects.offsets
        datasets |= {f"{name}/{column}": getattr(objects, column) for column in COLUMNS}
    header = header_of(events.provenance, events.sources) | {"extras": list(events.extras)}
    with EVENTS.create(path) as file:
        hdf5.write_header(file, header)
        for name, values in datasets.items():
            hdf5.append(file, name, values, compress=True)


def open_file(path: Path, options: Options) -> EventFile:
    with EVENTS.open(path) as file:
        version, n_events = hdf5.version_of(file), len(file["met"])
        provenance, sources = record_in(hdf5.read_header(file), version)
    if version == 1 and provenance.normalisation is not None:
        file_id = Source(path.name, checksum(path)).file_id
        productions = in_one_file(provenance.normalisation.productions, file_id)
        provenance = replace(provenance, normalisation=Normalisation.join(productions))
    chunks = [
        Chunk(start, partial(_load, path, start, stop)) for start, stop in entry_ranges(n_events)
    ]
    return EventFile(provenance, chunks, {"format": "qrmm events"}, made_from=sources)


def _load(path: Path, start: int, stop: int) -> dict[str, Any]:
    with EVENTS.open(path) as file:
        fields: dict[str, Any] = {
            name: file[name][start:stop] for name in _PER_EVENT if name in file
        }
        extras = enumerate(hdf5.read_header(file)["extras"])
        fields["extras"] = {name: file[f"extras/{i}"][start:stop] for i, name in extras}
        for name in OBJECT_TYPES:
            offsets = file[f"{name}/offsets"][start : stop + 1]
            columns = (file[f"{name}/{column}"][offsets[0] : offsets[-1]] for column in COLUMNS)
            fields[name] = Collection.from_columns(np.diff(offsets), *columns)
    return fields
