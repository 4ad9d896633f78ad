"""Feature tables from events or files."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from qrmm.classical.layout import C46_NAMES, DEFAULT_SLOTS, Names, Slots, matrix_layout
from qrmm.classical.rmm import AGGREGATIONS, add_cells
from qrmm.core import hdf5
from qrmm.core.errors import InputError, choose
from qrmm.core.files import Paths, find_files
from qrmm.core.provenance import Provenance, require_match
from qrmm.core.table import CHUNK_BYTES, FEATURES, FeatureTable, iter_table
from qrmm.events.container import Events
from qrmm.events.read import map_events
from qrmm.events.selection import SelectionLike, resolve_selection

KINDS = {"c46": "c46", "rmm": "rmm"}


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
        layout = matrix_layout(self.slots)
        kept = layout.kept_cells(self.exclude)
        kind = choose("kind of features", self.kind, KINDS)
        quadrature = choose("aggregation", self.aggregation, AGGREGATIONS) and kind == "c46"
        if kind == "c46":
            all_names, column_of = C46_NAMES, layout.zones
            columns = np.setdiff1d(
                np.arange(len(C46_NAMES)), np.setdiff1d(column_of[~kept], column_of[kept])
            )
        else:
            all_names, column_of = layout.cell_names, np.arange(kept.size).reshape(kept.shape)
            columns = column_of[kept]
        targets = np.where(kept, np.searchsorted(columns, column_of), -1)
        names = (*(all_names[column] for column in columns), *self.extras)
        if not names:
            raise InputError("Every feature is excluded.")

        values = add_cells(events, layout.slots, targets, len(names), quadrature, np.float32)
        for position, name in enumerate(self.extras, start=len(columns)):
            values[:, position] = _extra_column(events, name)
        provenance = self.describe(events.provenance)
        return FeatureTable(values, names, events.weights, events.ids, provenance, events.sources)

    def _tables(self, events: Events) -> Iterator[FeatureTable]:
        """Tables of bounded size. If one is enough it is computed at once, else on demand."""
        row_bytes = 4 * (matrix_layout(self.slots).size ** 2 if self.kind.lower() == "rmm" else 40)
        step = CHUNK_BYTES // row_bytes
        if len(events) <= step:
            return iter([self.table(events)])
        return (self.table(events[start : start + step]) for start in range(0, len(events), step))


def read_features(
    paths: Paths,
    features: Features | None = None,
    sqrt_s: float | None = None,
    selection: SelectionLike | None = None,
) -> FeatureTable:
    """One sample's table, from event files or stored feature tables."""
    return FeatureTable.concatenate(iter_features(paths, features, sqrt_s, selection))


def iter_features(
    paths: Paths,
    features: Features | None = None,
    sqrt_s: float | None = None,
    selection: SelectionLike | None = None,
    *,
    stored_as_is: bool = False,
) -> Iterator[FeatureTable]:
    """Like `read_features`, in chunks of bounded size.

    A stored table must match `features`, unless `stored_as_is` leaves that check to the caller.
    """
    files = find_files(paths)
    stored = [path for path in files if hdf5.kind_of(path) == FEATURES.kind]
    if not stored:
        recipe = features or Features()
        for tables in map_events(recipe._tables, files, sqrt_s, selection or "default"):
            yield from tables
    elif len(stored) < len(files):
        raise InputError(f"{stored[0]} is a feature table, so event files cannot join its sample.")
    else:
        requested = Provenance(sqrt_s=sqrt_s)
        if features is not None and not stored_as_is:
            requested = features.describe(requested)
        yield from _stored_tables(stored, requested, selection)


def _stored_tables(
    paths: list[Path], requested: Provenance, selection: SelectionLike | None
) -> Iterator[FeatureTable]:
    """Stored tables cannot be remade, so they have to be what was asked for already."""
    seen = {"the options given": requested}
    names = None
    for path in paths:
        for table in iter_table(path):
            seen[str(path)] = table.provenance
            require_match(seen, "Make the table again from the events.")
            if selection and not resolve_selection(selection).is_part_of(table.provenance.cuts):
                raise InputError(f"{path} is a feature table, so no more cuts can be applied.")
            names = names or table.names
            if table.names != names:
                raise InputError(f"{path} and {paths[0]} have different columns.")
            table.require_finite(path)
            yield table


def _extra_column(events: Events, name: str) -> np.ndarray:
    if name not in events.extras:
        raise InputError(
            f"{events.sources[0].name} has no extra column {name!r}. "
            f"It has: {', '.join(events.extras) or 'none'}."
        )
    return events.extras[name]
