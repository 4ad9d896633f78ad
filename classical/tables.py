"""Feature tables that qrmm did not write: the RMM authors', and a user's own."""

import csv
import io
import logging
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import h5py
import numpy as np

from qrmm.classical.layout import C46_NAMES, matrix_layout
from qrmm.core.errors import InputError
from qrmm.core.files import reading
from qrmm.core.table import CHUNK_BYTES
from qrmm.core.text import Block, blocks, is_number

logger = logging.getLogger("qrmm")
Part = tuple[Sequence[str], np.ndarray]  # column names, and rows of numbers

WEIGHT_COLUMNS = ("weight", "weights", "event_weight", "evt_weight", "sample_weight")
# Columns that describe a row. As a feature, a label or an event number would leak the class.
_BOOKKEEPING = re.compile(
    r"(|unnamed: \d+|index|id|file|entry|in_entry|(run|event|evt)[_ ]?(id|number)?"
    r"|labels?|target|class|is_?signal)"
)
AUTHORS_FACTOR = 0.15  # on every cell below the diagonal


def read_parts(path: Path) -> Iterator[Part]:
    with path.open("rb") as file:
        magic = file.read(6)
    if magic.startswith((b"\x93NUMPY", b"PK\x03\x04")):
        with reading(path), path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            yield from _array_parts(
                path, {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
            )
    elif h5py.is_hdf5(path):
        with reading(path), h5py.File(path) as file:
            yield from _array_parts(
                path, {k: v for k, v in file.items() if isinstance(v, h5py.Dataset)}
            )
    else:
        yield from _text_parts(path)


def _array_parts(path: Path, arrays: dict) -> Iterator[Part]:
    """One matrix, with any weights beside it; or one array, or one field, for each column."""
    if len(arrays) == 1 and (fields := (only := next(iter(arrays.values()))).dtype.names):
        arrays = {name: only[name] for name in fields}
    numeric = {name: a for name, a in arrays.items() if a.dtype.kind in "biuf" and a.ndim}
    matrices = [name for name, array in numeric.items() if array.ndim > 1]
    if len(matrices) > 1 or not numeric:
        raise InputError(
            f"{path} must hold one matrix of numbers, or one array for each column. "
            f"It has: {', '.join(arrays) or 'nothing at its top level'}."
        )
    if matrices:
        numeric = {n: a for n, a in numeric.items() if n in matrices or n.lower() in WEIGHT_COLUMNS}
    if len({len(array) for array in numeric.values()}) > 1:
        raise InputError(f"{path}: {', '.join(numeric)} differ in length.")
    widths = {name: int(np.prod(array.shape[1:])) for name, array in numeric.items()}
    numeric = {
        n: a for n, a in numeric.items() if n in matrices or not _BOOKKEEPING.fullmatch(n.lower())
    }
    names = [
        n for name in numeric for n in (default_names(widths[name]) if name in matrices else [name])
    ]
    step = max(1, CHUNK_BYTES // (8 * len(names)))
    for start in range(0, max(1, len(next(iter(numeric.values())))), step):
        columns = (np.reshape(a[start : start + step], (-1, widths[n])) for n, a in numeric.items())
        yield names, np.hstack(list(columns), dtype=float)


def default_names(width: int) -> Sequence[str]:
    return C46_NAMES if width == len(C46_NAMES) else [f"x{column}" for column in range(width)]


def _text_parts(path: Path) -> Iterator[Part]:
    parts = blocks(path)
    first = next(parts)
    lines = first.text.split("\n", 200)[:200]
    delimiter, header, start = _find_start(path, lines)
    wanted = [i for i, name in enumerate(header) if not _BOOKKEEPING.fullmatch(name.lower())]
    if left_out := [name for i, name in enumerate(header) if name and i not in wanted]:
        logger.info("%s: these columns are not features: %s", path, ", ".join(left_out))
    if not wanted:
        raise InputError(f"{path} has no feature columns.")
    names = [header[column] for column in wanted]
    first = first._replace(
        text=first.text.split("\n", start)[-1] if start < len(lines) else "", first_line=start + 1
    )
    for block in chain([first], parts):
        yield names, _rows(block, delimiter, header, wanted)


def _cells(line: str, delimiter: str | None) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter or " ", skipinitialspace=True), [])
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _find_start(path: Path, lines: list[str]) -> tuple[str | None, list[str], int]:
    """The delimiter, the column names and the first line of data, past any title or empty rows."""
    filled = [(i, line) for i, line in enumerate(lines) if re.search(r"\w", line)]
    if not filled or "\0" in filled[0][1]:
        raise InputError(f"{path} is neither an event file nor a table that qrmm reads.")
    sample = filled[len(filled) // 2][1]
    delimiter = next((mark for mark in ";\t|," if mark in sample), None)
    rows = [(i, _cells(line.lstrip("# "), delimiter)) for i, line in filled]
    width = max(len(cells) for _, cells in rows[len(rows) // 2 :][:3])
    for position, (line, cells) in enumerate(rows):
        numbers = sum(is_number(cell.replace(",", ".")) for cell in cells)
        if (
            len(cells) >= min(width, 2)
            and numbers * 2 >= len(cells)
            and not lines[line].startswith("#")
        ):
            header = next((c for _, c in reversed(rows[:position]) if len(c) >= len(cells)), None)
            return delimiter, header or list(default_names(len(cells))), line
    if width < 2 or delimiter is None:
        raise InputError(f"{path} is neither an event file nor a table that qrmm reads.")
    return delimiter, rows[-1][1], len(lines)


def _rows(block: Block, delimiter: str | None, header: list[str], wanted: list[int]) -> np.ndarray:
    text = block.text if delimiter == "," else block.text.replace(",", ".")
    numbered = [
        (i, line)
        for i, line in enumerate(text.split("\n"))
        if line.strip(' \t,;|"')[:1] not in ("", "#")
    ]
    if not numbered:
        return np.empty((0, len(wanted)))
    if delimiter is None or all(line.count(delimiter) == len(header) - 1 for _, line in numbered):
        try:
            source = io.StringIO("\n".join(line for _, line in numbered))
            return np.loadtxt(source, delimiter=delimiter, usecols=wanted, ndmin=2, quotechar='"')
        except ValueError:
            pass  # the slow way below names the place
    rows = []
    for number, line in numbered:
        cells = _cells(line, delimiter)
        if cells == header:
            continue
        if not wanted[-1] < len(cells) <= len(header):
            raise block.error(number, f"{len(cells)} values under {len(header)} column names")
        for column in wanted:
            if not is_number(cells[column]):
                raise block.error(number, f"{header[column]} is {cells[column]!r}, not a number")
        rows.append([float(cells[column]) for column in wanted])
    return np.reshape(rows, (-1, len(wanted)))


def matrix_size(names: Sequence[str]) -> tuple[int, float] | None:
    """For the authors' matrix tables: the side, and the factor on the cells below the diagonal."""
    for pattern, factor in ((r"(?i)v_\d+", AUTHORS_FACTOR), (r"(?i)r\d+c\d+", 1.0)):
        side = round(len(names) ** 0.5)
        if (
            side > 5
            and side**2 == len(names)
            and all(re.fullmatch(pattern, name) for name in names)
        ):
            return side, factor
    return None


def as_c46(names: Sequence[str], values: np.ndarray) -> np.ndarray | None:
    """The values in qrmm's order and convention, if the columns are the 46 zones."""
    try:
        own = [matrix_layout().resolve(name)[0] for name in names]
    except InputError:
        return None
    if sorted(own) != sorted(C46_NAMES):
        return None
    columns = dict(zip(own, values.T, strict=True))
    # The authors write "bj", exchange the cross-type h and m zones, and keep the factor.
    if any("bj" in name.lower() for name in names):
        for name in C46_NAMES:
            if name.startswith("h_") and len(set(name.split("_"))) == 3:
                columns[name], columns[f"m{name[1:]}"] = columns[f"m{name[1:]}"], columns[name]
            if name.startswith(("h_", "L_")):
                columns[name] = columns[name] / AUTHORS_FACTOR
    return np.column_stack([columns[name] for name in C46_NAMES])
