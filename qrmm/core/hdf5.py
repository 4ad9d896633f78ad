"""The envelope of every file that qrmm stores: HDF5 with a kind, a version and a JSON header."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from qrmm import __version__
from qrmm.core.errors import InputError
from qrmm.core.files import PathLike, atomic_path, reading


def kind_of(path: Path) -> str | None:
    """What a qrmm file holds ("events", "features", ...), or None for any other file."""
    if not h5py.is_hdf5(path):
        return None
    with reading(path), h5py.File(path) as file:
        return file.attrs.get("qrmm_kind")


@dataclass(frozen=True)
class Format:
    kind: str
    version: int

    @contextmanager
    def create(self, path: PathLike) -> Iterator[h5py.File]:
        with atomic_path(path) as scratch, h5py.File(scratch, "w") as file:
            file.attrs.update(
                qrmm_kind=self.kind, format_version=self.version, qrmm_version=__version__
            )
            yield file

    @contextmanager
    def open(self, path: Path) -> Iterator[h5py.File]:
        kind = kind_of(path)
        if kind != self.kind:
            holds = f"it holds qrmm {kind}" if kind else "qrmm did not write it"
            raise InputError(f"{path} is not a qrmm {self.kind} file: {holds}.")
        with reading(path), h5py.File(path) as file:
            if file.attrs["format_version"] > self.version:
                raise InputError(
                    f"{path} was written by qrmm {file.attrs['qrmm_version']}, in a newer format "
                    f"than qrmm {__version__} reads. Upgrade qrmm."
                )
            yield file


def write_header(file: h5py.File, header: Mapping[str, Any]) -> None:
    file.attrs["header"] = json.dumps(header)


def read_header(file: h5py.File) -> dict[str, Any]:
    return json.loads(file.attrs["header"])


def append(file: h5py.File, name: str, rows: np.ndarray, *, compress: bool = False) -> None:
    """Add rows to a growing dataset. Every chunk has a checksum, so damage cannot go unseen."""
    if name not in file:
        row_bytes = rows.itemsize * int(np.prod(rows.shape[1:]))
        chunk_rows = int(np.clip(len(rows), 1, max(1, 2**18 // row_bytes)))
        file.create_dataset(
            name,
            shape=(0, *rows.shape[1:]),
            maxshape=(None, *rows.shape[1:]),
            chunks=(max(chunk_rows, 2**14 // row_bytes), *rows.shape[1:]),
            dtype=rows.dtype,
            fletcher32=True,
            shuffle=compress,
            compression="gzip" if compress else None,
        )
    dataset = file[name]
    start = len(dataset)
    dataset.resize(start + len(rows), axis=0)
    dataset[start:] = rows
