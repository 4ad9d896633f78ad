"""The feature table: values, names, weights, event identities and provenance."""

import csv
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from qrmm.core import hdf5
from qrmm.core.errors import InputError
from qrmm.core.files import PathLike, atomic_path
from qrmm.core.provenance import Provenance, Source, merge_sources

FEATURES = hdf5.Format("features", 1)
SCORES = hdf5.Format("scores", 1)
CHUNK_BYTES = 2**24
_ROW_FIELDS = ("values", "weights", "ids")


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """One row per event. It converts to its `values`, so any estimator takes it as X."""

    values: np.ndarray
    names: tuple[str, ...]
    weights: np.ndarray
    ids: np.ndarray
    provenance: Provenance = Provenance()
    sources: tuple[Source, ...] = ()

    def __post_init__(self) -> None:
        rows = len(self.weights)
        if self.values.shape != (rows, len(self.names)) or len(self.ids) != rows:
            raise InputError(
                f"Values of shape {self.values.shape} do not fit {len(self.names)} names, "
                f"{rows} weights and {len(self.ids)} identities."
            )

    def __len__(self) -> int:
        return len(self.weights)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.values, dtype=dtype, copy=copy)

    def __getitem__(self, rows: Any) -> "FeatureTable":
        return replace(self, **{name: getattr(self, name)[rows] for name in _ROW_FIELDS})

    def __repr__(self) -> str:
        return f"<FeatureTable: {len(self)} events, {len(self.names)} features>"

    @staticmethod
    def concatenate(parts: Iterable["FeatureTable"]) -> "FeatureTable":
        parts = list(parts)
        if len(parts) == 1:
            return parts[0]
        rows: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in _ROW_FIELDS
        }
        return replace(parts[0], sources=merge_sources(part.sources for part in parts), **rows)

    def require_finite(self, label: object) -> None:
        for names, values in ((self.names, self.values), (("weight",), self.weights[:, None])):
            if not np.isfinite(values).all():
                row, column = np.argwhere(~np.isfinite(values))[0]
                found = "NaN" if np.isnan(values[row, column]) else "infinite"
                raise InputError(
                    f"{label}: {names[column]} is {found} at entry {self.ids['entry'][row]}. "
                    "Features and weights must be finite."
                )

    def write(self, path: PathLike) -> None:
        write_table([self], path)


def write_table(
    chunks: Iterable[FeatureTable], path: PathLike, kind: hdf5.Format = FEATURES
) -> int:
    """Stream chunks to a CSV file if `path` ends in .csv, else to HDF5. Returns the row count."""
    if Path(path).suffix.lower() == ".csv":
        return _write_csv(chunks, path)
    sources: tuple[Source, ...] = ()
    with kind.create(path) as file:
        for chunk in chunks:
            single = kind is not FEATURES and len(chunk.names) == 1
            hdf5.append(file, kind.kind, chunk.values[:, 0] if single else chunk.values)
            hdf5.append(file, "weights", chunk.weights)
            hdf5.append(file, "ids", chunk.ids)
            sources = merge_sources([sources, chunk.sources])
        header = {
            "names": chunk.names,
            "provenance": chunk.provenance.to_dict(),
            "sources": [asdict(source) for source in sources],
        }
        hdf5.write_header(file, header)
        return len(file["weights"])


def _write_csv(chunks: Iterable[FeatureTable], path: PathLike) -> int:
    rows = 0
    with atomic_path(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        for position, chunk in enumerate(chunks):
            if position == 0:
                names = [spreadsheet_text(name) for name in chunk.names]
                csv.writer(file, lineterminator="\n").writerow(["file", "entry", "weight", *names])
            # The prefix keeps a spreadsheet from reading a checksum such as 12e4... as a number.
            line = "sha256:%016x,%d,%r" + ",%.9g" * len(chunk.names) + "\n"
            columns = zip(chunk.ids.tolist(), chunk.weights.tolist(), chunk.values, strict=True)
            file.writelines(line % (*ids, weight, *row.tolist()) for ids, weight, row in columns)
            rows += len(chunk)
    return rows


def spreadsheet_text(text: str) -> str:
    """Keep a name from being run as a formula when the CSV is opened."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def iter_table(path: Path, kind: hdf5.Format = FEATURES) -> Iterator[FeatureTable]:
    """Read a stored table in chunks. An empty table gives one empty chunk."""
    with kind.open(path) as file:
        header = hdf5.read_header(file)
        names = tuple(header["names"])
        provenance = Provenance.from_dict(header["provenance"])
        sources = tuple(Source(**source) for source in header["sources"])
        step = max(1, CHUNK_BYTES // (4 * len(names)))
        for start in range(0, max(1, len(file["weights"])), step):
            values, weights, ids = (
                file[name][start : start + step] for name in (kind.kind, "weights", "ids")
            )
            values = values.reshape(len(ids), len(names))
            yield FeatureTable(values, names, weights, ids, provenance, sources)
