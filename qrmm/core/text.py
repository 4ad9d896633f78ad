"""Text inputs, compressed or not, and errors that name the line."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
from xopen import xopen

from qrmm.core.errors import InputError
from qrmm.core.files import reading

BLOCK_CHARACTERS = 2**23
_MAX_RECORD_CHARACTERS = 2**28
_COMMENT = re.compile(r"(?i)#(?!n/a|name\?|[a-z/0]+!|#{2,}[,;])")  # but not #N/A, #DIV/0! or ###


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    # Given a stream without a name, xopen goes by the content.
    with (
        reading(path),
        os.fdopen(os.open(path, os.O_RDONLY), "rb") as file,
        xopen(file, "rt", threads=0, encoding="utf-8-sig", errors="replace") as text,
    ):
        yield text


def head(path: Path) -> str:
    """Enough of the start to get past any banner."""
    with open_text(path) as text:
        return text.read(2**20)


class Block(NamedTuple):
    path: Path
    first_line: int
    text: str
    last: bool

    def error(self, line: int, problem: str) -> InputError:
        """About the block's line number `line`, counted from zero."""
        content = "".join(self.text.split("\n", line + 1)[line : line + 1]).strip()
        shown = content if len(content) < 80 else f"{content[:77]}..."
        return InputError(f"{self.path}, line {self.first_line + line}: {problem}: {shown!r}")

    def numbers(
        self, rows: Sequence[str], lines: Sequence[int], width: int, what: str
    ) -> np.ndarray:
        """The first `width` numbers of each row. `lines` says where in the block each row is."""
        if not rows:
            return np.empty((0, width))
        try:
            return np.loadtxt(rows, usecols=range(width), ndmin=2, comments=None)
        except ValueError:
            for row, line in zip(rows, lines, strict=True):
                cells = row.split()[:width]
                if len(cells) < width:
                    problem = f"{what} needs {width} numbers. One is empty, or the file is cut off"
                    raise self.error(line, problem) from None
                for cell in cells:
                    if not is_number(cell):
                        raise self.error(line, f"{cell!r} in {what} is not a number") from None
            raise


def is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line))


def blocks(
    path: Path, last_cut: Callable[[str], int] = lambda text: text.rfind("\n") + 1
) -> Iterator[Block]:
    """One or more blocks of whole records. `last_cut` finds where a text's last record starts."""
    with open_text(path) as stream:

        def read() -> str:
            return stream.read(BLOCK_CHARACTERS).replace("\N{MINUS SIGN}", "-")

        text, line = read(), 1
        while more := read():
            if (cut := last_cut(text)) > 0:
                yield Block(path, line, text[:cut], last=False)
                text, line = text[cut:], line + text.count("\n", 0, cut)
            elif len(text) > _MAX_RECORD_CHARACTERS:
                raise InputError(f"{path}, line {line}: an event or row runs past 256 MB.")
            text += more
        yield Block(path, line, text, last=True)
