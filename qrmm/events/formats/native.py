"""qrmm's own HDF5 event format."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from qrmm.core import hdf5
from qrmm.core.files import PathLike
from qrmm.core.provenance import Provenance
from qrmm.events.container import COLUMNS, OBJECT_TYPES, Collection, Events
from qrmm.events.formats.base import Chunk, EventFile, Options, entry_ranges

MAGIC = b"\x89HDF"
EVENTS = hdf5.Format("events", 1)
_PER_EVENT = ("met", "met_phi", "weights")


def write_events(events: Events, path: PathLike) -> None:
    """Store events, with their provenance and the sources they came from."""
    datasets = {name: getattr(events, name) for name in _PER_EVENT}
    # By position, as a name may hold a slash.
    datasets |= {f"extras/{i}": values for i, values in enumerate(events.extras.values())}
    for name, objects in events.collections.items():
        datasets[f"{name}/offsets"] = objects.offsets
        datasets |= {f"{name}/{column}": getattr(objects, column) for column in COLUMNS}
    header = {
        "provenance": events.provenance.to_dict(),
        "sources": [asdict(source) for source in events.sources],
        "extras": list(events.extras),
    }
    with EVENTS.create(path) as file:
        hdf5.write_header(file, header)
        for name, values in datasets.items():
            hdf5.append(file, name, values, compress=True)


def open_file(path: Path, options: Options) -> EventFile:
    with EVENTS.open(path) as file:
        header, n_events = hdf5.read_header(file), len(file["met"])
    chunks = [
        Chunk(start, partial(_load, path, start, stop)) for start, stop in entry_ranges(n_events)
    ]
    details = {"made_from": header["sources"]}
    origins = [source["details"] for source in header["sources"]]
    # The sum before cuts holds only if no event has been taken out since.
    if (
        all("cut_flow" in d for d in origins)
        and sum([*d["cut_flow"].values()][-1] for d in origins) == n_events
    ):
        shared = {d.get("data_set_sum_of_weights", 0) * d.get("weight_scale", 1) for d in origins}
        own = (
            d["sum_of_weights"] * d.get("weight_scale", 1)
            for d in origins
            if "data_set_sum_of_weights" not in d
        )
        details["sum_of_weights"] = sum(own) + sum(shared)
    return EventFile(
        Provenance.from_dict(header["provenance"]), chunks, {"format": "qrmm events"}, details
    )


def _load(path: Path, start: int, stop: int) -> dict[str, Any]:
    with EVENTS.open(path) as file:
        fields: dict[str, Any] = {name: file[name][start:stop] for name in _PER_EVENT}
        extras = enumerate(hdf5.read_header(file)["extras"])
        fields["extras"] = {name: file[f"extras/{i}"][start:stop] for i, name in extras}
        for name in OBJECT_TYPES:
            offsets = file[f"{name}/offsets"][start : stop + 1]
            columns = (file[f"{name}/{column}"][offsets[0] : offsets[-1]] for column in COLUMNS)
            fields[name] = Collection.from_columns(np.diff(offsets), *columns)
    return fields
