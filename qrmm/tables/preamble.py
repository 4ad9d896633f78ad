"""What stands above a text table's rows: a title, comments, the column names and their units."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from qrmm.core.errors import InputError
from qrmm.core.text import Block, is_comment
from qrmm.tables.notation import is_gap, looks_numeric

_SEPARATORS = ";\t|,"
_LINES_LOOKED_AT = 200
_UNIT = re.compile(r"(?i)|-+|units?|[kmgt]ev\S*|rad|deg|[pf]b|mm|counts?|%|\[.*\]|\(.*\)")


@dataclass(frozen=True)
class Preamble:
    separator: str | None  # None stands for runs of spaces
    header: list[str] | None  # as written, if there is one
    width: int
    lines: int  # how many come before the first row


def records(lines: Sequence[str], separator: str | None) -> Iterator[tuple[int, list[str]]]:
    """The first line and the cells of each row that has any. A quoted cell can span lines."""
    if separator is None:
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader(
        (line + "\n" for line in lines), delimiter=separator or " ", skipinitialspace=True
    )
    start = 0
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield start, cells
        start = reader.line_num


def filled_width(cells: Sequence[str]) -> int:
    """Without the empty cells at the end, which a separator after the last value makes."""
    return next((width for width in range(len(cells), 0, -1) if cells[width - 1]), 0)


def find_preamble(block: Block) -> Preamble:
    lines = block.text.split("\n", _LINES_LOOKED_AT)[:_LINES_LOOKED_AT]
    comments = {n for n, line in enumerate(lines) if is_comment(line.lstrip(' \t"'))}
    plain = ["" if n in comments else line for n, line in enumerate(lines)]
    with_digits = [line for line in plain if re.search(r"\d", line)]
    if "\0" in block.text[:1000] or not any(re.search(r"\w", line) for line in plain):
        raise _not_a_table(block)
    # Titles come first and totals last, so the late rows show what data looks like.
    separator = _separator_of((with_digits or [line for line in plain if line.strip()])[-1])
    rows = dict(records(plain, separator))
    typical = max(list(rows.values())[-3:], key=_count_numbers)
    if not _count_numbers(typical):
        return _without_numbers(block, separator, rows)
    start = next(n for n, cells in rows.items() if _is_like(cells, typical))
    above = {n: cells for n, cells in rows.items() if n < start}
    uncommented = [lines[n].lstrip("# ") if n in comments else "" for n in range(start)]
    above |= dict(records(uncommented, separator))
    above = {n: cells for n, cells in sorted(above.items()) if not all(map(_UNIT.fullmatch, cells))}

    first = rows[start]
    width = max(filled_width(first), filled_width(typical))
    wide_enough = [n for n, cells in above.items() if filled_width(cells) >= filled_width(first)]
    if wide_enough:
        header = above[wide_enough[-1]]
        if _count_numbers(header) and len(wide_enough) > 1 and not counts_columns(header):
            raise block.error(wide_enough[-1], "this is neither column names nor a row of numbers")
        return Preamble(separator, header, len(header), start)
    if counts_columns(first) > 1 and len(first) > 2:
        return Preamble(separator, first, len(first), start + 1)
    # Without its names, a label or a weight would become a feature.
    if start - 1 in above.keys() - comments and filled_width(above[start - 1]) >= max(2, width / 2):
        raise block.error(start - 1, f"{filled_width(above[start - 1])} names above {width} values")
    return Preamble(separator, None, max(width, len(first)), start)


def counts_columns(cells: Sequence[str]) -> int:
    """How many columns are named 0, 1, 2 and so on, as pandas names those of an array."""
    numbers = [cell for cell in cells if looks_numeric(cell)]
    counting = [str(n) for n in range(len(numbers))]
    return len(numbers) if numbers == counting else 0


def _separator_of(line: str) -> str | None:
    """The one that splits this row into the most numbers."""

    def numbers_with(separator: str) -> int:
        return sum(_count_numbers(cells) for _, cells in records([line], separator))

    return max((mark for mark in _SEPARATORS if mark in line), default=None, key=numbers_with)


def _count_numbers(cells: Sequence[str]) -> int:
    return sum(map(looks_numeric, cells))


def _is_like(cells: Sequence[str], typical: Sequence[str]) -> bool:
    """Whether a row has numbers, or gaps, in at least half the places where a typical one does."""
    places = [position for position, cell in enumerate(typical) if looks_numeric(cell)]
    width = filled_width(cells)
    values = [cells[position] for position in places if position < width]
    found = sum(looks_numeric(value) or (bool(value) and is_gap(value)) for value in values)
    sparse_row = found > 0 and found == sum(map(bool, cells)) and len(cells) == len(typical)
    enough = width >= min(filled_width(typical), 2) and found * 2 >= len(places)
    return enough or (sparse_row and found > 1)


def _without_numbers(block: Block, separator: str | None, rows: dict[int, list[str]]) -> Preamble:
    """Column names with no rows under them, or one column of words, such as labels."""
    last_line, last = list(rows.items())[-1]
    if separator is not None and filled_width(last) > 1 and len(rows) <= 5:
        return Preamble(separator, last, len(last), last_line + 1)
    (first_line, first), *others = rows.items()
    if len(others) < 2 or any(len(cells) != 1 for cells in rows.values()):
        raise _not_a_table(block)
    if first in (cells for _, cells in others):
        return Preamble(separator, None, 1, first_line)
    return Preamble(separator, first, 1, first_line + 1)


def _not_a_table(block: Block) -> InputError:
    return InputError(
        f"{block.path} is neither an event file nor a table that qrmm reads. Text must be UTF-8."
    )
