"""NumPy files and plain HDF5: one matrix, or one array for each column."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from qrmm.core.errors import InputError
from qrmm.core.table import CHUNK_BYTES, numbered_names
from qrmm.tables.sheet import ArraySheet, Sheet


def numpy_sheets(path: Path) -> Iterator[Sheet]:
    with path.open("rb") as file:
        loaded = np.load(file, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            yield from array_sheets(path, {"x0": loaded})
        elif any(name.endswith(".npy") for name in loaded.zip.namelist()):
            yield from array_sheets(path, dict(loaded))
        else:
            raise InputError(f"{path} is a spreadsheet or a zip archive. Give a CSV file.")


def array_sheets(path: Path, arrays: Mapping[str, Any]) -> Iterator[Sheet]:
    """`arrays` may be HDF5 datasets, which are then read in chunks."""
    if len(arrays) == 1 and (fields := (only := next(iter(arrays.values()))).dtype.names):
        arrays = {name: only[name] for name in fields}
    matrices = [name for name, array in arrays.items() if _width(array) > 1]
    columns = {name: array for name, array in arrays.items() if _width(array) == 1}
    if len(matrices) > 1 or not (matrices or columns):
        raise InputError(
            f"{path} must hold one matrix of numbers, or one array for each column. "
            f"It has: {', '.join(arrays) or 'nothing at its top level'}."
        )
    matrix, names = None, numbered_names(0)
    if matrices:
        matrix = arrays[matrices[0]]
        names = numbered_names(_width(matrix))
        columns = {name: array for name, array in columns.items() if len(array) == len(matrix)}
    lengths = {len(array) for array in (*columns.values(), matrix) if array is not None}
    if len(lengths) > 1:
        raise InputError(f"{path}: {', '.join(columns)} differ in length.")
    aside = frozenset(columns if matrices else ())
    step = max(1, CHUNK_BYTES // (8 * (len(names) + len(columns))))
    for start in range(0, max(1, *lengths), step):
        rows = slice(start, start + step)
        chunk = {name: np.ravel(array[rows]) for name, array in columns.items()}
        if matrix is not None:
            chunk = (
                dict(zip(names, np.reshape(matrix[rows], (-1, len(names))).T, strict=True)) | chunk
            )
        yield ArraySheet(path, chunk, start, aside, names)


def _width(array: Any) -> int:
    return int(np.prod(array.shape[1:])) if array.ndim else 0
