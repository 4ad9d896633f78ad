"""The sets of features that qrmm computes from events.

To add one, subclass `FeatureSet` and list it in `FEATURE_SETS`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from qrmm.classical.layout import C46_NAMES, DEFAULT_SLOTS, MatrixLayout, matrix_layout
from qrmm.classical.rmm import AGGREGATIONS, add_cells
from qrmm.classical.topics import subsets
from qrmm.classical.topics.neutrinos import has_six_momenta
from qrmm.classical.variables import event_variable
from qrmm.core.errors import InputError, choose
from qrmm.core.provenance import Recipe
from qrmm.core.table import CHUNK_BYTES, FeatureTable
from qrmm.events.container import Events


@dataclass(frozen=True)
class FeatureSet(ABC):
    """Computes the columns that a recipe describes: its own, and then the extras."""

    recipe: Recipe

    takes_aggregation: ClassVar[bool] = False
    takes_observables: ClassVar[bool] = False

    @classmethod
    def completed(cls, asked: Recipe) -> Recipe:
        """The recipe in qrmm's spelling, with the defaults and only the settings that apply."""
        if asked.exclude:
            raise InputError(f"The features {asked.kind!r} have no cells or zones to exclude.")
        return Recipe(asked.kind, extras=asked.extras)

    @property
    @abstractmethod
    def own_names(self) -> tuple[str, ...]: ...

    @abstractmethod
    def _values(self, events: Events) -> np.ndarray:
        """Events × `names`, in which the extras' columns are yet to be filled."""

    def usable(self, events: Events) -> Events:
        """Those that have these features."""
        return events

    def zone_of(self, name: str) -> str:
        """The group in which a column's importance is measured."""
        return name

    def can_drop(self, names: Sequence[str]) -> bool:
        """Whether excluding these only takes whole columns out of a finished table."""
        return not names

    def from_matrices(self, cells: np.ndarray) -> np.ndarray:
        """Events × `own_names`, from flattened matrices."""
        raise InputError(f"The features {self.recipe.kind!r} need events, and not a table.")

    @property
    def names(self) -> tuple[str, ...]:
        if not self.own_names and not self.recipe.extras:
            raise InputError("Every feature is excluded.")
        return (*self.own_names, *self.recipe.extras)

    def tables(self, events: Events) -> Iterator[FeatureTable]:
        """In parts of bounded size. Small ones are computed now, and large ones on demand."""
        step = max(1, CHUNK_BYTES // (4 * len(self.names)))
        if len(events) <= 4 * step:
            return iter([self._table(events)])
        return (self._table(events[start : start + step]) for start in range(0, len(events), step))

    def _table(self, events: Events) -> FeatureTable:
        values = self._values(events)
        for position, name in enumerate(self.recipe.extras, start=len(self.own_names)):
            values[:, position] = event_variable(events, name)
        provenance = replace(events.provenance, recipe=self.recipe)
        return FeatureTable(
            values, self.names, events.weights, events.ids, provenance, events.sources
        )


class _FromCells(FeatureSet):
    """Each column adds up some cells of the rapidity-mass matrix."""

    @classmethod
    def completed(cls, asked: Recipe) -> Recipe:
        layout = matrix_layout(DEFAULT_SLOTS if asked.slots is None else asked.slots)
        excluded = layout.resolve(asked.exclude)
        return Recipe(asked.kind, slots=layout.slots, exclude=excluded, extras=asked.extras)

    @property
    def layout(self) -> MatrixLayout:
        return matrix_layout(self.recipe.slots or DEFAULT_SLOTS)

    @property
    def _in_quadrature(self) -> bool:
        return AGGREGATIONS.get(self.recipe.aggregation or "", False)

    @abstractmethod
    def _all_columns(self) -> tuple[Sequence[str], np.ndarray]:
        """The names if nothing were excluded, and each cell's position among them."""

    @cached_property
    def _columns(self) -> tuple[tuple[str, ...], np.ndarray]:
        """The names, and each cell's column or -1. A column goes if all its cells are excluded."""
        names, column_of = self._all_columns()
        kept = self.layout.kept_cells(self.recipe.exclude)
        emptied = np.setdiff1d(column_of[~kept], column_of[kept])
        columns = np.setdiff1d(np.arange(len(names)), emptied)
        targets = np.where(kept, np.searchsorted(columns, column_of), -1)
        return tuple(names[column] for column in columns), targets

    @property
    def own_names(self) -> tuple[str, ...]:
        return self._columns[0]

    def _values(self, events: Events) -> np.ndarray:
        slots, targets = self.layout.slots, self._columns[1]
        return add_cells(events, slots, targets, len(self.names), self._in_quadrature, np.float32)

    def from_matrices(self, cells: np.ndarray) -> np.ndarray:
        targets, power = self._columns[1].ravel(), 2 if self._in_quadrature else 1
        sums = np.zeros((len(self.own_names), len(cells)))
        np.add.at(sums, targets[targets >= 0], cells.T[targets >= 0].astype(float) ** power)
        return sums.T ** (1 / power)


class C46(_FromCells):
    """One number for each of the matrix's 46 zones."""

    takes_aggregation = True

    @classmethod
    def completed(cls, asked: Recipe) -> Recipe:
        names = {name: name for name in AGGREGATIONS}
        aggregation = choose("aggregation", asked.aggregation or "frobenius", names)
        return replace(super().completed(asked), aggregation=aggregation)

    def _all_columns(self) -> tuple[Sequence[str], np.ndarray]:
        return C46_NAMES, self.layout.zones

    def can_drop(self, names: Sequence[str]) -> bool:
        return set(names) <= set(C46_NAMES)


class Matrix(_FromCells):
    """Every cell of the matrix."""

    def _all_columns(self) -> tuple[Sequence[str], np.ndarray]:
        size = self.layout.size
        return self.layout.cell_names, np.arange(size**2).reshape(size, size)

    def can_drop(self, names: Sequence[str]) -> bool:
        return True

    def zone_of(self, name: str) -> str:
        return self._zones.get(name, name)

    @cached_property
    def _zones(self) -> dict[str, str]:
        zones = (C46_NAMES[zone] for zone in self.layout.zones.flat)
        return dict(zip(self.layout.cell_names, zones, strict=True))


class Subsets(FeatureSet):
    """The topic paper's observables, on the subsets of an event's six momenta."""

    takes_observables = True

    @classmethod
    def completed(cls, asked: Recipe) -> Recipe:
        chosen = subsets.resolve_observables(asked.observables or subsets.DEFAULT_OBSERVABLES)
        return replace(super().completed(asked), observables=chosen)

    @property
    def own_names(self) -> tuple[str, ...]:
        return subsets.column_names(self.recipe.observables)

    def usable(self, events: Events) -> Events:
        return events[has_six_momenta(events)]

    def tables(self, events: Events) -> Iterator[FeatureTable]:
        return iter([self._table(events)])  # the fit is slow, so it belongs on the worker

    def _values(self, events: Events) -> np.ndarray:
        values, width = np.empty((len(events), len(self.names)), np.float32), len(self.own_names)
        found = subsets.subset_observables(events, self.recipe.observables)
        values[:, :width] = found.reshape(len(events), width)
        return values


class OnlyExtras(FeatureSet):
    """No columns of its own."""

    @property
    def own_names(self) -> tuple[str, ...]:
        return ()

    def _values(self, events: Events) -> np.ndarray:
        return np.empty((len(events), len(self.names)), np.float32)


FEATURE_SETS: dict[str, type[FeatureSet]] = {
    "c46": C46,
    "rmm": Matrix,
    "subsets": Subsets,
    "none": OnlyExtras,
}


def feature_set(asked: Recipe) -> FeatureSet:
    kind = choose("kind of features", asked.kind, FEATURE_SETS)
    return kind(kind.completed(replace(asked, kind=asked.kind.strip().lower())))
