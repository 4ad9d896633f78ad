"""Feature tables from events or files."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qrmm.classical import tables
from qrmm.classical.layout import C46_NAMES, DEFAULT_SLOTS, Names, Slots, matrix_layout
from qrmm.classical.rmm import AGGREGATIONS, add_cells
from qrmm.core import hdf5
from qrmm.core.errors import InputError, choose
from qrmm.core.files import Paths, checksum, find_files
from qrmm.core.provenance import Provenance, Source, require_match
from qrmm.core.table import CHUNK_BYTES, FeatureTable, iter_table
from qrmm.events.container import Events, checked_sqrt_s
from qrmm.events.formats import native
from qrmm.events.read import Reading, event_format, map_events
from qrmm.events.selection import SelectionLike, resolve_selection

KINDS = {"c46": "c46", "rmm": "rmm"}
logger = logging.getLogger("qrmm")


class _Columns(NamedTuple):
    names: tuple[str, ...]
    targets: np.ndarray  # each cell's column, or -1
    quadrature: bool


@dataclass(frozen=True)
class Features:
    """A recipe for a feature table. Excluded zones and matrix cells get no column."""

    kind: str = "c46"
    aggregation: str = "frobenius"
    slots: Slots = DEFAULT_SLOTS
    exclude: Names = ()
    extras: tuple[str, ...] = ()  # extra columns of the events to append

    def describe(self, events: Provenance) -> Provenance:
        """The provenance of a table that this recipe makes."""
        layout = matrix_layout(self.slots)
        kind = choose("kind of features", self.kind, KINDS)
        return replace(
            events,
            features=kind,
            slots=layout.slots,
            aggregation=self.aggregation.strip().lower() if kind == "c46" else None,
            excluded=layout.resolve(self.exclude),
        )

    def table(self, events: Events) -> FeatureTable:
        own, targets, quadrature = self._columns()
        names, provenance = (*own, *self.extras), self.describe(events.provenance)
        slots = matrix_layout(self.slots).slots
        values = add_cells(events, slots, targets, len(names), quadrature, np.float32)
        for position, name in enumerate(self.extras, start=len(own)):
            values[:, position] = _extra_column(events, name)
        return FeatureTable(values, names, events.weights, events.ids, provenance, events.sources)

    def _columns(self) -> _Columns:
        layout = matrix_layout(self.slots)
        kept = layout.kept_cells(self.exclude)
        quadrature = choose("aggregation", self.aggregation, AGGREGATIONS)
        if choose("kind of features", self.kind, KINDS) == "c46":
            names, column_of = C46_NAMES, layout.zones
            columns = np.setdiff1d(
                np.arange(len(names)), np.setdiff1d(column_of[~kept], column_of[kept])
            )
        else:
            names, column_of = layout.cell_names, np.arange(kept.size).reshape(kept.shape)
            columns, quadrature = column_of[kept], False
        if not len(columns) and not self.extras:
            raise InputError("Every feature is excluded.")
        targets = np.where(kept, np.searchsorted(columns, column_of), -1)
        return _Columns(tuple(names[column] for column in columns), targets, quadrature)

    def _tables(self, events: Events) -> Iterator[FeatureTable]:
        """Tables of bounded size. C46 is computed at once, and matrices on demand."""
        step = CHUNK_BYTES // (4 * matrix_layout(self.slots).size ** 2)
        if self.kind.strip().lower() == "c46" or len(events) <= step:
            return iter([self.table(events)])
        return (self.table(events[start : start + step]) for start in range(0, len(events), step))


def read_features(
    paths: Paths,
    features: Features | None = None,
    sqrt_s: float | None = None,
    selection: SelectionLike | None = None,
    **options: Any,
) -> FeatureTable:
    """One sample's table, from event files or from tables. `options` are those of `read_events`."""
    return FeatureTable.concatenate(
        iter_features(paths, features, Reading(sqrt_s, selection, **options))
    )


def iter_features(
    paths: Paths, features: Features | None, how: Reading, *, stored_as_is: bool = False
) -> Iterator[FeatureTable]:
    """Like `read_features`, in chunks of bounded size.

    A stored table must match `features`, unless `stored_as_is` leaves that check to the caller.
    """
    files = find_files(paths)
    stored = [path for path in files if not _holds_events(path)]
    if not stored:
        for chunk in map_events((features or Features())._tables, files, how):
            yield from chunk
        return
    if len(stored) < len(files):
        raise InputError(f"{stored[0]} holds no events, so event files cannot join its sample.")
    if how.cross_section is not None or how.luminosity is not None:
        raise InputError(f"{stored[0]} is a table, whose sum of weights before cuts is not known.")
    requested = Provenance(sqrt_s=how.sqrt_s)
    if features is not None and not stored_as_is:
        requested = features.describe(requested)
    seen, names = {"The options given": requested}, None
    for path in stored:
        ours = hdf5.kind_of(path) is not None
        for table in iter_table(path) if ours else _foreign_tables(path, features, how.sqrt_s):
            seen[str(path)] = table.provenance
            require_match(seen, "Make the table again from the events.")
            cuts = table.provenance.cuts
            if (
                how.selection
                and cuts is not None
                and not resolve_selection(how.selection).is_part_of(cuts)
            ):
                raise InputError(f"{path} is a feature table, so no more cuts can be applied.")
            if table.names != (names := names or table.names):
                raise InputError(f"{path} and {stored[0]} have different columns.")
            table.require_finite(path)
            yield table
        if not ours:
            logger.warning(
                "%s: a table does not record its cuts, so none are checked or applied.", path
            )


def _holds_events(path: Path) -> bool:
    found = event_format(path)
    return hdf5.kind_of(path) == native.EVENTS.kind if found is native else found is not None


def _foreign_tables(
    path: Path, features: Features | None, sqrt_s: float | None
) -> Iterator[FeatureTable]:
    source, start = Source(path.name, checksum(path)), 0
    known = Provenance(sqrt_s=sqrt_s and checked_sqrt_s(sqrt_s))
    for header, rows in tables.read_parts(path):
        is_weight = np.array([name.lower() in tables.WEIGHT_COLUMNS for name in header])
        weights = rows[:, is_weight.argmax()] if is_weight.any() else np.ones(len(rows))
        names: Sequence[str] = [
            name for name, skip in zip(header, is_weight, strict=True) if not skip
        ]
        if len(set(names)) < len(names):
            raise InputError(f"{path} has two columns named {max(names, key=names.count)!r}.")
        names, values, provenance = _converted(path, names, rows[:, ~is_weight], features, known)
        ids = source.event_ids(start + np.arange(len(rows)))
        with np.errstate(over="ignore"):
            yield FeatureTable(
                values.astype(np.float32), tuple(names), weights, ids, provenance, (source,)
            )
        start += len(rows)


def _converted(
    path: Path,
    names: Sequence[str],
    values: np.ndarray,
    features: Features | None,
    known: Provenance,
) -> tuple[Sequence[str], np.ndarray, Provenance]:
    """Matrices and C46 in qrmm's convention, as the recipe asks. Other columns stay as they are."""
    recipe = features or Features()
    if matrix := tables.matrix_size(names):
        side, factor = matrix
        if matrix_layout(recipe.slots).size != side:
            raise InputError(f"{path} holds {side} × {side} matrices. Say which --slots they have.")
        own, targets, quadrature = recipe._columns()
        cells = (values / np.where(np.tri(side, k=-1), factor, 1).ravel()) ** (
            2 if quadrature else 1
        )
        kept, sums = targets.ravel() >= 0, np.zeros((len(own), len(values)))
        np.add.at(sums, targets.ravel()[kept], cells.T[kept])
        return own, np.sqrt(sums.T) if quadrature else sums.T, recipe.describe(known)
    if (zones := tables.as_c46(names, values)) is not None:
        excluded = matrix_layout(recipe.slots).resolve(recipe.exclude)
        for name in set(excluded) - set(C46_NAMES):
            raise InputError(f"{path} holds C46, from which the cell {name} cannot be taken out.")
        kept = ~np.isin(C46_NAMES, excluded)
        return (
            np.array(C46_NAMES)[kept].tolist(),
            zones[:, kept],
            replace(known, features="c46", excluded=excluded),
        )
    if recipe.exclude:
        raise InputError(f"{path} holds neither matrices nor C46, so nothing can be excluded.")
    return names, values, known


def _extra_column(events: Events, name: str) -> np.ndarray:
    if name not in events.extras:
        raise InputError(
            f"{events.sources[0].name} has no extra column {name!r}. "
            f"It has: {', '.join(events.extras) or 'none'}."
        )
    return events.extras[name]
