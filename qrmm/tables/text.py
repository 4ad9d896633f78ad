"""Text tables. Arrow splits the rows into cells and converts them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from qrmm.core.errors import InputError
from qrmm.core.table import numbered_names, require_unique
from qrmm.core.text import Block, blocks, is_comment
from qrmm.tables.notation import BadCellError, Notation, is_gap, looks_numeric
from qrmm.tables.preamble import Preamble, counts_columns, filled_width, find_preamble, records
from qrmm.tables.sheet import Sheet

_SUMMARY = re.compile(r"(?i)(totals?|sum|mean|average)\b(?![-_.])")
_UNUSUAL_LINE = re.compile(r"\n(?!-?\d|sha256:|$)")
_CELLS_LOOKED_AT = 1000


def text_sheets(path: Path) -> Iterator[Sheet]:
    parts = blocks(path)
    first = next(parts)
    preamble = find_preamble(first)
    names, unnamed, aside = _column_names(preamble)
    require_unique(names, path)
    rows = "".join(first.text.split("\n", preamble.lines)[preamble.lines :])
    table = _Table(path, preamble, names, unnamed, aside)
    for block in chain([first._replace(text=rows, first_line=preamble.lines + 1)], parts):
        yield _TextSheet(table, block)


def _column_names(preamble: Preamble) -> tuple[tuple[str, ...], tuple[str, ...], frozenset[str]]:
    """All names, those of them that only count the columns, and those that stand for none."""
    if preamble.header is None:
        names = numbered_names(preamble.width)
        return names, names, frozenset()
    unnamed = numbered_names(counts_columns(preamble.header))
    blank = {n: f"column {n + 1}" for n, name in enumerate(preamble.header) if not name}
    names = tuple(
        blank.get(n) or (f"x{name}" if unnamed and name.isdigit() else name)
        for n, name in enumerate(preamble.header)
    )
    return names, unnamed, frozenset(blank.values())


@dataclass
class _Table:
    """What holds for all the blocks of one file."""

    path: Path
    preamble: Preamble
    names: tuple[str, ...]
    unnamed: tuple[str, ...]
    aside: frozenset[str]
    notation: Notation | None = None  # known once the first numbers are read


class _TextSheet(Sheet):
    def __init__(self, table: _Table, block: Block) -> None:
        self.path, self.names = table.path, table.names
        self.unnamed, self.aside = table.unnamed, table.aside
        self._table, self._block = table, block
        self._lines, columns = _cells(block, table.preamble)
        self._columns = dict(zip(self.names, columns, strict=True))

    def __len__(self) -> int:
        return len(self._lines)

    def holds_numbers(self, name: str) -> bool:
        column = self._columns[name]
        if len(column) == 0 or looks_numeric((column[0].as_py() or "").strip()):
            return True
        cells = [
            cell.strip() for cell in pc.unique(column).drop_null()[:_CELLS_LOOKED_AT].to_pylist()
        ]
        words = [cell for cell in cells if not is_gap(cell)]
        if not words:
            return any(cells)
        # Numbers with a unit, such as 3 GeV, are an error and not a column of words.
        return any(map(looks_numeric, words)) or all(re.match(r"\W*\d", word) for word in words)

    def numbers(self, names: Sequence[str]) -> np.ndarray:
        chunks = [chunk for name in names for chunk in self._columns[name].chunks]
        cells = pa.chunked_array(chunks, pa.string())
        if cells.null_count:
            row = pc.index(cells.is_null(), True).as_py() % len(self)
            found = sum(column[row].is_valid for column in self._columns.values())
            problem = f"{found} values under {len(self.names)} column names"
            raise self._block.error(self._lines[row], problem)
        if self._table.notation is None:
            with_commas = pc.utf8_trim_whitespace(cells.filter(pc.match_substring(cells, ",")))
            found = list(filter(looks_numeric, with_commas[: 100 * _CELLS_LOOKED_AT].to_pylist()))
            self._table.notation = Notation.of(self.path, self._table.preamble.separator, found)
        try:
            values = self._table.notation.parse(cells)
        except BadCellError as bad:
            column, row = divmod(bad.position, len(self))
            raise self.error(row, names[column], bad.problem) from None
        return values.to_numpy().reshape(len(names), len(self)).T

    def text(self, name: str) -> np.ndarray:
        return pc.utf8_trim_whitespace(self._columns[name].fill_null("")).to_numpy().astype(str)

    def error(self, row: int, name: str, problem: str) -> InputError:
        cell = (self._columns[name][row].as_py() or "").strip()
        return self._block.error(self._lines[row], f"{name} is {cell!r}, {problem}")


def _cells(block: Block, preamble: Preamble) -> tuple[Sequence[int], list[pa.ChunkedArray]]:
    """Each row's line in the block, and each column's text. Cells that a row lacks are null."""
    separator = preamble.separator
    if separator and not _UNUSUAL_LINE.search("\n" + block.text):
        numbers = range(block.text.count("\n") + (not block.text.endswith("\n")))
        if columns := _even_cells(block.text, len(numbers), separator, preamble.width):
            return numbers, columns
    lines = [
        line if _is_row(block, n, line, preamble) else ""
        for n, line in enumerate(block.text.split("\n"))
    ]
    rows = [line if separator else "\t".join(line.split()) for line in lines if line]
    if columns := _even_cells("\n".join([*rows, ""]), len(rows), separator or "\t", preamble.width):
        return [n for n, line in enumerate(lines) if line], columns
    return _uneven_cells(block, lines, preamble)


def _even_cells(text: str, n_rows: int, separator: str, width: int) -> list[pa.ChunkedArray]:
    """The columns, if each line is a row of this width. Else nothing."""
    names = numbered_names(width)
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(text.encode()),
            pyarrow.csv.ReadOptions(column_names=names, block_size=2**22),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values='"' in text),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return []
    return table.columns if len(table) == n_rows else []


def _is_row(block: Block, number: int, line: str, preamble: Preamble) -> bool:
    """False for an empty row, a comment, and the column names again."""
    start = line.lstrip(' \t,;|"')
    if not start or start[0].isdigit():
        return bool(start)
    if is_comment(line.lstrip(' \t"')):
        if "qrmm-features-" in line:
            raise block.error(number, "another table starts here. Give them as separate files")
        return False
    header = preamble.header or [""]
    if start.startswith(next(filter(None, header), "\n")):
        ((_, cells),) = records([line], preamble.separator)
        if cells[: filled_width(cells)] == header[: filled_width(header)]:
            return False
    if _SUMMARY.match(start):
        raise block.error(number, "this row is a summary, not an event. Delete it")
    return True


def _uneven_cells(
    block: Block, lines: list[str], preamble: Preamble
) -> tuple[list[int], list[pa.ChunkedArray]]:
    """For rows of different lengths and cells of several lines, whose place Arrow does not tell."""
    numbers, rows, width = [], [], preamble.width
    for number, cells in records(lines, preamble.separator):
        if any("\n" in c and c.count(preamble.separator or " ") >= width - 1 for c in cells):
            raise block.error(number, "a quotation mark is not closed, and takes in later rows")
        if filled_width(cells) > width:
            raise block.error(number, f"{filled_width(cells)} values under {width} column names")
        numbers.append(number)
        rows.append([*cells, *[None] * width][:width])
    columns = zip(*rows, strict=True) if rows else [()] * width
    return numbers, [pa.chunked_array([pa.array(column, pa.string())]) for column in columns]
