"""What commands print."""

import logging
import sys
from collections.abc import Iterable, Sequence

import typer


def log(message: str) -> None:
    typer.echo(message, err=True)


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log(("Note: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def show_log() -> None:
    logger = logging.getLogger("qrmm")
    logger.handlers = [_ToStandardError()]
    logger.setLevel(logging.INFO)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(*(Column(name, overflow="fold") for name in header), box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*map(str, row))
    # Sample names are text, not markup. A pipe or file gets whole lines.
    width = None if sys.stdout.isatty() else 1000
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)
