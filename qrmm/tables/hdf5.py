"""HDF5 tables, including pandas' own.

PyTables unpickles a file's attributes as it opens it, which can run code. So pandas' two formats
are read here with h5py.
"""

import pickletools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401 - registers Blosc and the other filters that pandas writes with
import numpy as np

from qrmm.core.errors import InputError
from qrmm.core.table import CHUNK_BYTES, numbered_names
from qrmm.tables.arrays import array_sheets
from qrmm.tables.sheet import ArraySheet, Sheet, unreadable

_PICKLED_NAMES = ("UNICODE", "BINUNICODE", "SHORT_BINUNICODE", "STRING", "INT", "LONG")


def hdf5_sheets(path: Path) -> Iterator[Sheet]:
    with h5py.File(path) as file:
        frames = []
        file.visititems(lambda _, item: frames.append(item) if _is_frame(item) else None)
        if len(frames) > 1:
            keys = ", ".join(frame.name for frame in frames)
            raise InputError(f"{path} holds several DataFrames ({keys}). Store one in a file.")
        if not frames:
            datasets = {name: item for name, item in file.items() if isinstance(item, h5py.Dataset)}
            yield from array_sheets(path, datasets)
        elif "table" in frames[0]:
            yield from _appendable_frame(path, frames[0])
        else:
            yield from _fixed_frame(path, frames[0])


def _is_frame(item: Any) -> bool:
    return isinstance(item, h5py.Group) and item.attrs.get("pandas_type") in (
        b"frame",
        b"frame_table",
    )


def _fixed_frame(path: Path, frame: h5py.Group) -> Iterator[Sheet]:
    """format="fixed": a block of columns for each type, with their names beside it."""
    if "axis0" not in frame:
        raise InputError(f"{path} has columns on several levels. Give each a single name.")
    order = _names(frame["axis0"][:])
    blocks = [
        (_names(frame[f"block{n}_items"][:]), frame[f"block{n}_values"])
        for n in range(int(frame.attrs["nblocks"]))
    ]
    n_rows = len(frame["axis1" if "axis1" in frame else "axis1_label0"])
    for start, stop in _row_ranges(n_rows, len(order)):
        columns: dict[str, np.ndarray] = {}
        for names, block in blocks:
            if block.dtype.kind in "biuf" and "value_type" not in block.attrs:
                columns |= zip(
                    names, _rows(block, start, stop).reshape(stop - start, -1).T, strict=True
                )
            else:
                columns |= dict.fromkeys(names, unreadable(stop - start))
        yield _sheet(path, {name: columns[name] for name in order}, start)


def _appendable_frame(path: Path, frame: h5py.Group) -> Iterator[Sheet]:
    """format="table": one record for each row, whose fields are blocks of columns."""
    table = frame["table"]
    fields = _pickled_names(frame.attrs["values_cols"])
    order = _pickled_names(frame.attrs["non_index_axes"])[1:]  # after the number of the axis
    for start, stop in _row_ranges(len(table), len(order)):
        rows = _rows(table, start, stop)
        columns: dict[str, np.ndarray] = {}
        for field in fields:
            names = _pickled_names(table.attrs[f"{field}_kind"])
            block = rows[field].reshape(len(rows), len(names)).T
            if table.attrs[f"{field}_meta"] == b"category":
                categories = frame[f"meta/{field}/meta/table"]["values"]
                block = np.append(categories.astype(str), "")[block]  # -1 is a gap
            elif table.attrs[f"{field}_dtype"].startswith((b"datetime", b"timedelta")):
                block = block.astype(str)
            columns |= zip(names, block, strict=True)
        yield _sheet(path, {name: columns[name] for name in order}, start)


def _rows(dataset: h5py.Dataset, start: int, stop: int) -> np.ndarray:
    """In the file's own type, as h5py cannot convert the bit fields that hold booleans."""
    rows = np.empty((stop - start, *dataset.shape[1:]), dataset.dtype)
    if rows.dtype.hasobject or rows.itemsize != dataset.id.get_type().get_size():
        return dataset[start:stop]
    if rows.size:
        selected = dataset.id.get_space()
        selected.select_hyperslab((start, *[0] * (rows.ndim - 1)), rows.shape)
        memory = h5py.h5s.create_simple(rows.shape)
        dataset.id.read(memory, selected, rows, dataset.id.get_type())
    return rows


def _sheet(path: Path, columns: dict[str, np.ndarray], start: int) -> Sheet:
    """Columns named 0, 1, 2 and so on are those of an array."""
    renamed = {f"x{name}" if name.isdigit() else name: column for name, column in columns.items()}
    unnamed = numbered_names(sum(name.isdigit() for name in columns))
    return ArraySheet(path, renamed, start, unnamed=unnamed)


def _row_ranges(n_rows: int, width: int) -> Iterator[tuple[int, int]]:
    step = max(1, CHUNK_BYTES // (8 * max(1, width)))
    return ((start, min(start + step, n_rows)) for start in range(0, max(1, n_rows), step))


def _names(stored: Sequence[Any]) -> list[str]:
    return [name.decode() if isinstance(name, bytes) else str(name) for name in stored]


def _pickled_names(pickled: bytes) -> list[str]:
    """The text and numbers in a pickled list. Its instructions are listed, and never run."""
    instructions = pickletools.genops(bytes(pickled))
    return [str(value) for code, value, _ in instructions if code.name in _PICKLED_NAMES]
