"""Feature tables that qrmm did not write: the RMM authors', and a user's own."""

import csv
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from qrmm.classical.layout import C46_NAMES, matrix_layout
from qrmm.core.errors import InputError
from qrmm.core.files import reading
from qrmm.core.table import CHUNK_BYTES
from qrmm.core.text import Block, blocks, is_comment, is_number

logger = logging.getLogger("qrmm")
Part = tuple[Sequence[str], np.ndarray]  # column names, and rows of numbers

WEIGHT_COLUMNS = ("weight",)  # `read_parts` gives every spelling this name
# These two match a name without its punctuation and letter case.
_WEIGHT = re.compile(r"(event|evt|sample|mc|gen)?weights?")
# Columns that describe a row. As a feature, a label or an event number would leak the class.
_BOOKKEEPING = re.compile(
    r"|unnamed\d+|index|id|file|entry|inentry|(run|event|evt)(id|number|no|nr|num)?"
    r"|(class)?labels?|target|class|issignal|(process|sample|dataset)(id|name)?|dsid"
    r"|(mc)?channelnumber|lumi(nosity)?block"
)
_MISSING = re.compile(r"(?i)n/?a|null|none|#n/a|#name\?|#[a-z/0]+!|#{3,}")
_UNIT = re.compile(r"(?i)|-+|units?|[kmgt]ev\S*|rad|deg|[pf]b|mm|counts?|%|\[.*\]|\(.*\)")
_SUMMARY = re.compile(r"(?i)\W*(totals?|sum|mean|average)\b(?![-_.])")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,'\s])\d{3}(?:\1\d{3})*(?:(?!\1)([.,])\d+)?")
_GROUPED_INTEGER = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")
_BOOLEANS = {"true": "1", "false": "0"}
AUTHORS_FACTOR = 0.15  # on every cell below the diagonal


def read_parts(path: Path) -> Iterator[Part]:
    for part, (names, rows) in enumerate(_stored_parts(path)):
        weights = [name for name in names if _is(_WEIGHT, name)]
        if len(weights) > 1:
            raise InputError(f"{path} has the weights {' and '.join(weights)}. Keep one of them.")
        cells = [name for name in names if name not in weights]
        if matrix_size(cells):
            # HDF5 and sorted tables list V_10 before V_2.
            cells.sort(key=lambda name: [int(n) for n in re.findall(r"\d+", name)])
        elif part == 0 and _is_authors(cells) and as_c46(cells, np.empty((0, len(cells)))) is None:
            logger.warning(
                "%s: its columns are not exactly the 46 zones, so they are read as they stand, "
                "without undoing the authors' factor and exchanged zones.",
                path,
            )
        position = {name: column for column, name in enumerate(names)}
        if len(position) < len(names):
            raise InputError(f"{path} has two columns named {max(names, key=names.count)!r}.")
        order = [position[name] for name in (*cells, *weights)]
        yield [*cells, *WEIGHT_COLUMNS[: len(weights)]], rows[:, order]


def _is(kind: re.Pattern[str], name: str) -> bool:
    return bool(kind.fullmatch(re.sub(r"[\W_]", "", name.lower())))


def _stored_parts(path: Path) -> Iterator[Part]:
    with path.open("rb") as file:
        magic = file.read(6)
    if magic.startswith((b"\x93NUMPY", b"PK\x03\x04")):
        with reading(path), path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            if hasattr(loaded, "zip") and not any(".npy" in n for n in loaded.zip.namelist()):
                raise InputError(f"{path} is a spreadsheet or a zip archive. Give a CSV file.")
            yield from _array_parts(
                path, {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
            )
    elif h5py.is_hdf5(path):
        with reading(path), h5py.File(path) as file:
            yield from _array_parts(
                path, {k: v for k, v in file.items() if isinstance(v, h5py.Dataset)}
            )
    else:
        with reading(path):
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
        numeric = {n: a for n, a in numeric.items() if n in matrices or _is(_WEIGHT, n)}
    if len({len(array) for array in numeric.values()}) > 1:
        raise InputError(f"{path}: {', '.join(numeric)} differ in length.")
    widths = {name: int(np.prod(array.shape[1:])) for name, array in numeric.items()}
    numeric = {n: a for n, a in numeric.items() if n in matrices or not _is(_BOOKKEEPING, n)}
    names = [
        n for name in numeric for n in (default_names(widths[name]) if name in matrices else [name])
    ]
    if not names:
        raise InputError(f"{path} has no feature columns.")
    step = max(1, CHUNK_BYTES // (8 * len(names)))
    for start in range(0, max(1, len(next(iter(numeric.values())))), step):
        columns = (np.reshape(a[start : start + step], (-1, widths[n])) for n, a in numeric.items())
        yield names, np.hstack(list(columns), dtype=float)


def default_names(width: int) -> Sequence[str]:
    return C46_NAMES if width == len(C46_NAMES) else [f"x{column}" for column in range(width)]


class _Shape(NamedTuple):
    """What the first lines of a text table say about the rest."""

    delimiter: str | None
    header: list[str]  # as written; default names if there is none
    start: int  # the first line of data
    sample: list[list[str]]  # the first rows of data


class _Notation(NamedTuple):
    decimal: str = "."
    grouped: bool = False  # whether the other of point and comma separates thousands

    @classmethod
    def of(cls, path: Path, delimiter: str | None, cells: list[str]) -> "_Notation":
        for cell in cells:
            if (found := _THOUSANDS.fullmatch(cell)) and found[1] in ".," and found[2]:
                return cls(found[2], grouped=True)
        commas = [cell for cell in cells if "," in cell]
        # Only where semicolons separate the cells is 1,234 sure to be a little more than one.
        if commas and delimiter != ";" and all(map(_GROUPED_INTEGER.fullmatch, commas)):
            raise InputError(
                f"{path}: {commas[0]!r} has a decimal or a thousands comma. Write it as 1234.5."
            )
        return cls("," if commas else ".")

    def read(self, cell: str) -> float:
        """The message of its ValueError says what is wrong with the cell."""
        other = "," if self.decimal == "." else "."
        found = _THOUSANDS.fullmatch(cell)
        if found and found[1] != self.decimal and (self.grouped or found[1] != other):
            cell = cell.replace(found[1], "")
        if other in cell and _is_numeric(cell):
            raise ValueError("in a table with both points and commas. Write numbers as 1234.5")
        try:
            return float(_BOOLEANS.get(cell.lower()) or cell.replace(",", "."))
        except ValueError:
            raise ValueError("not a number") from None


def _text_parts(path: Path) -> Iterator[Part]:
    parts = blocks(path)
    first = next(parts)
    shape = _find_shape(first)
    header = shape.header
    wanted = [i for i, name in enumerate(header) if not _is(_BOOKKEEPING, name)]
    if left_out := [name for i, name in enumerate(header) if name and i not in wanted]:
        logger.info("%s: these columns are not features: %s", path, ", ".join(left_out))
    columns = {i: ["".join(row[i : i + 1]) for row in shape.sample] for i in wanted}
    if text := [i for i in wanted if _holds_text(columns[i]) and not _is(_WEIGHT, header[i])]:
        left_out = [header[i] for i in text]
        logger.warning(
            "%s: these columns hold no numbers, so are left out: %s", path, ", ".join(left_out)
        )
    if not (wanted := [i for i in wanted if i not in text]):
        raise InputError(f"{path} has no feature columns.")
    names = [header[column] for column in wanted]
    if numbered := _numbered(names):
        names[:numbered] = default_names(numbered)
    notation = _Notation.of(path, shape.delimiter, [c for i in wanted for c in columns[i]])
    rest = first.text.split("\n", shape.start)[shape.start :]
    first = first._replace(text="".join(rest), first_line=shape.start + 1)
    for block in chain([first], parts):
        yield names, _rows(block, shape, wanted, notation)


def _records(lines: list[str], delimiter: str | None) -> Iterator[tuple[int, list[str]]]:
    """The cells of each row that has any, and its first line. A quoted cell can span lines."""
    plain = ((line if delimiter else line.replace("\t", " ")) + "\n" for line in lines)
    reader = csv.reader(plain, delimiter=delimiter or " ", skipinitialspace=True)
    start = 0
    for row in reader:
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield start, cells
        start = reader.line_num


def _cells(line: str, delimiter: str | None) -> list[str]:
    return next(_records([line], delimiter), (0, []))[1]


def _is_numeric(cell: str) -> bool:
    """A number, although maybe written in a way that is refused later."""
    return is_number(re.sub(r"(?<=\d)[,.'\s](?=\d)", "", cell)) or cell.lower() in _BOOLEANS


def _holds_text(cells: list[str]) -> bool:
    """Words or nothing at all, as against gaps or numbers with a unit, which are errors."""
    words = [cell for cell in cells if cell and not _MISSING.fullmatch(cell)]
    if not words:
        return len(cells) > 1 and not any(cells)
    return not any(map(_is_numeric, words)) and not all(re.match(r"\W*\d", w) for w in words)


def _numbered(cells: list[str]) -> int:
    """How many columns are named 0, 1, 2 and so on, as pandas names those of an array."""
    count = next((n for n, cell in enumerate(cells) if cell != str(n)), len(cells))
    return 0 if count < 2 or any(map(_is_numeric, cells[count:])) else count


def _find_shape(block: Block) -> _Shape:
    """Look past any title, units and empty rows."""
    unknown = InputError(
        f"{block.path} is neither an event file nor a table that qrmm reads. Text must be UTF-8."
    )
    lines = block.text.split("\n", 1000)[:1000]
    filled = [i for i, line in enumerate(lines) if re.search(r"\w", line)]
    if not filled or "\0" in lines[filled[0]]:
        raise unknown
    comments = {i for i in filled if is_comment(lines[i].lstrip())}
    plain = [i for i in filled if i not in comments] or filled
    # Titles come first and totals last, so the late rows show what data looks like.
    late = lines[next((i for i in reversed(plain) if re.search(r"\d", lines[i])), plain[-1])]
    delimiter = max(
        (mark for mark in ";\t|," if mark in late),
        default=None,
        key=lambda mark: sum(map(_is_numeric, _cells(late, mark))),
    )
    rows = dict(_records(["" if i in comments else s for i, s in enumerate(lines)], delimiter))
    rows |= {i: _cells(lines[i].lstrip("# "), delimiter) for i in comments}
    filled, plain = ([i for i in numbers if i in rows] for numbers in (filled, plain))
    if not plain:
        raise unknown
    last = [rows[i] for i in plain if re.search(r"\d", "".join(rows[i]))][-3:] or [rows[plain[-1]]]
    typical = max(last, key=lambda cells: sum(map(_is_numeric, cells)))
    numeric = [column for column, cell in enumerate(typical) if _is_numeric(cell)]
    if not numeric:
        if delimiter is None or len(rows[plain[-1]]) < 2 or len(plain) > 5:
            raise unknown
        return _Shape(delimiter, rows[plain[-1]], len(lines), [])

    def is_data(cells: list[str]) -> bool:
        values = [cells[column] for column in numeric if column < len(cells)]
        found = sum(_is_numeric(value) or bool(_MISSING.fullmatch(value)) for value in values)
        return len(cells) >= min(len(typical), 2) and found * 2 >= len(numeric)

    if (start := next((i for i in plain if is_data(rows[i])), None)) is None:
        raise unknown
    sample = [rows[i] for i in plain if i >= start]
    top, width = sample[0], max(len(sample[0]), len(typical))
    names = [i for i in filled if i < start and not all(map(_UNIT.fullmatch, rows[i]))]
    header = next((rows[i] for i in reversed(names) if len(rows[i]) >= len(top)), None)
    if header is None and _numbered(top[1:] if top[:1] == [""] else top) and len(top) > 2:
        return _Shape(delimiter, top, start + 1, sample[1:])
    if header is None:
        # Without its names, a label or a weight would become a feature.
        if start - 1 in set(names) - comments and len(rows[start - 1]) >= max(2, width / 2):
            raise block.error(start - 1, f"{len(rows[start - 1])} names above {width} values")
        header = list(default_names(width))
    elif any(map(_is_numeric, header)) and sum(len(rows[i]) >= len(top) for i in names) > 1:
        raise block.error(names[-1], "this is neither column names nor a row of numbers")
    return _Shape(delimiter, header, start, [row for row in sample if row != header])


def _rows(block: Block, shape: _Shape, wanted: list[int], notation: _Notation) -> np.ndarray:
    delimiter, header = shape.delimiter, shape.header
    lines = ["" if is_comment(line.lstrip(' \t"')) else line for line in block.text.split("\n")]
    filled = [line for line in lines if line.strip(' \t,;|"')]
    for number, line in enumerate(lines):
        if _SUMMARY.match(line) and _cells(line, delimiter) != header:
            raise block.error(number, "this row is a summary, not an event. Delete it")
    widths = {line.count(delimiter) + 1 if delimiter else len(line.split()) for line in filled}
    if notation == _Notation() and widths == {len(header)}:
        with suppress(ValueError):  # the slow way below names the place
            table = np.loadtxt(
                filled, delimiter=delimiter, usecols=wanted, ndmin=2, quotechar='"', comments=None
            )
            if len(table) == len(filled):
                return table
    rows = []
    for number, cells in _records(lines, delimiter):
        if cells == header or not "".join(cells).strip(",;|"):
            continue
        if any("\n" in c and c.count(delimiter or " ") >= len(header) - 1 for c in cells):
            raise block.error(number, "a quotation mark is not closed, and takes in later rows")
        if not wanted[-1] < len(cells) <= len(header):
            raise block.error(number, f"{len(cells)} values under {len(header)} column names")
        for column in wanted:
            try:
                rows.append(notation.read(cells[column]))
            except ValueError as problem:
                message = f"{header[column]} is {cells[column]!r}, {problem}"
                raise block.error(number, message) from None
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


def _is_authors(names: Sequence[str]) -> bool:
    """Only their C46 calls b-jets "bj"."""
    return any(re.fullmatch(r"(?i)[hm][\W_]+bj[\W_]+\w+\W*", name) for name in names)


def as_c46(names: Sequence[str], values: np.ndarray) -> np.ndarray | None:
    """The values in qrmm's order and convention, if the columns are the 46 zones."""
    try:
        own = [matrix_layout().resolve(name)[0] for name in names]
    except InputError:
        return None
    if sorted(own) != sorted(C46_NAMES):
        return None
    columns = dict(zip(own, values.T, strict=True))
    # They exchange the cross-type h and m zones, and keep the factor.
    if _is_authors(names):
        for name in C46_NAMES:
            if name.startswith("h_") and len(set(name.split("_"))) == 3:
                columns[name], columns[f"m{name[1:]}"] = columns[f"m{name[1:]}"], columns[name]
            if name.startswith(("h_", "L_")):
                columns[name] = columns[name] / AUTHORS_FACTOR
    return np.column_stack([columns[name] for name in C46_NAMES])
