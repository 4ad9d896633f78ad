"""Consecutive rows of a table, as every format hands them over."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from qrmm.core.errors import InputError


class Sheet(ABC):
    path: Path
    names: tuple[str, ...]
    # Columns that are features only on request, such as the arrays beside a matrix.
    aside: frozenset[str] = frozenset()
    unnamed: tuple[str, ...] = ()  # those whose names, x0 and so on, qrmm made up

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def holds_numbers(self, name: str) -> bool:
        """False for a column of words or of nothing. A few bad cells are errors instead."""

    @abstractmethod
    def numbers(self, names: Sequence[str]) -> np.ndarray:
        """Rows × these columns, with NaN in the gaps."""

    @abstractmethod
    def text(self, name: str) -> np.ndarray:
        """A column as it is written."""

    @abstractmethod
    def error(self, row: int, name: str, problem: str) -> InputError:
        """About one cell."""


@dataclass(frozen=True)
class ArraySheet(Sheet):
    """From a format whose columns have types."""

    path: Path
    columns: Mapping[str, np.ndarray]
    first_row: int
    aside: frozenset[str] = frozenset()
    unnamed: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "names", tuple(self.columns))

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def holds_numbers(self, name: str) -> bool:
        return self.columns[name].dtype.kind in "biuf"

    def numbers(self, names: Sequence[str]) -> np.ndarray:
        values = np.empty((len(names), len(self)))
        for position, name in enumerate(names):
            if not self.holds_numbers(name):
                raise InputError(f"{self.path}: the column {name!r} holds no numbers.")
            values[position] = self.columns[name]
        return values.T

    def text(self, name: str) -> np.ndarray:
        column = self.columns[name]
        if column.dtype.kind == "V":
            raise InputError(
                f"{self.path}: the column {name!r} holds lists or pickled objects, which qrmm "
                "does not load. Store it as numbers, or the table as Parquet or CSV."
            )
        if column.dtype == object:
            return np.array(["" if cell is None else str(cell) for cell in column], str)
        return column.astype(str)

    def error(self, row: int, name: str, problem: str) -> InputError:
        value = self.columns[name][row]
        shown = "NaN" if value != value else repr(str(value))
        return InputError(
            f"{self.path}: {name} is {shown} at entry {self.first_row + row}, {problem}."
        )


def unreadable(rows: int) -> np.ndarray:
    """Stands for a column that is neither numbers nor text."""
    return np.zeros(rows, "V1")
