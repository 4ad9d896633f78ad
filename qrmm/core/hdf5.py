"""The envelope of every file that qrmm stores: HDF5 with a kind, a version and a JSON header."""

import io
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from qrmm import __version__
from qrmm.core.errors import InputError
from qrmm.core.files import PathLike, reading
from qrmm.core.outputs import atomic_path, check_output


class NewerFormatError(InputError):
    """A later qrmm wrote the file."""


def kind_of(path: Path) -> str | None:
    """What a qrmm file holds ("events", "features", ...), or None for any other file."""
    if not h5py.is_hdf5(path):
        return None
    with reading(path), h5py.File(path) as file:
        return file.attrs.get("qrmm_kind")


class _Sink(io.FileIO):
    """Keeps a failed write from HDF5, which crashes when it closes such a file."""

    failure: OSError | None = None

    def write(self, content: Any) -> int:
        rest = memoryview(content).cast("B")
        size = len(rest)
        try:
            while rest and self.failure is None:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return size or 0

    def check(self) -> None:
        if self.failure is not None:
            raise self.failure


class NewFile(h5py.File):
    def __init__(self, sink: _Sink) -> None:
        super().__init__(sink, "w")
        self.sink = sink


@dataclass(frozen=True)
class Format:
    kind: str
    version: int

    def check_output(self, path: PathLike, inputs: Iterable[Path] = ()) -> Path:
        return check_output(path, self.kind, self._is_own, inputs)

    def _is_own(self, path: Path) -> bool:
        try:
            return kind_of(path) == self.kind
        except InputError:
            return False

    @contextmanager
    def create(self, path: PathLike) -> Iterator[NewFile]:
        with atomic_path(self.check_output(path)) as scratch, _Sink(scratch, "w+") as sink:
            try:
                with NewFile(sink) as file:
                    file.attrs.update(
                        qrmm_kind=self.kind, format_version=self.version, qrmm_version=__version__
                    )
                    yield file
            finally:
                sink.check()

    def is_cached(self, path: Path) -> bool:
        """Whether an entry of qrmm's own cache is there and whole. A damaged one is removed."""
        if not path.exists():
            return False
        try:
            with self.open(path) as file:
                dict(file.attrs)
                file.visititems(_read_through)
        except NewerFormatError:
            raise
        except InputError:
            path.unlink()
            return False
        return True

    @contextmanager
    def open(self, path: Path) -> Iterator[h5py.File]:
        kind = kind_of(path)
        if kind != self.kind:
            holds = f"it holds qrmm {kind}" if kind else "qrmm did not write it"
            raise InputError(f"{path} is not a qrmm {self.kind} file: {holds}.")
        with reading(path), h5py.File(path) as file:
            if version_of(file) > self.version:
                raise NewerFormatError(
                    f"{path} was written by qrmm {file.attrs['qrmm_version']}, in a newer format "
                    f"than qrmm {__version__} reads. Upgrade qrmm."
                )
            yield file


def _read_through(name: str, item: Any) -> None:
    """Reading a chunk tests its checksum."""
    if isinstance(item, h5py.Dataset) and item.size:
        for chunk in item.iter_chunks():
            item[chunk]


def version_of(file: h5py.File) -> int:
    return int(file.attrs["format_version"])


def write_header(file: h5py.File, header: Mapping[str, Any]) -> None:
    file.attrs["header"] = json.dumps(header)


def read_header(file: h5py.File) -> dict[str, Any]:
    return json.loads(file.attrs["header"])


def append(file: NewFile, name: str, rows: np.ndarray, *, compress: bool = False) -> None:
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
    file.sink.check()
