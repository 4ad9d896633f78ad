"""Feature tables from events or files."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from qrmm.classical import tables
from qrmm.classical.layout import C46_NAMES, DEFAULT_SLOTS, Names, Slots, matrix_layout
from qrmm.classical.rmm import AGGREGATIONS, add_cells
from qrmm.classical.topics import subsets
from qrmm.classical.topics.neutrinos import has_six_momenta
from qrmm.classical.variables import event_variable
from qrmm.core import hdf5
from qrmm.core.errors import InputError, choose
from qrmm.core.files import Paths, checksum, find_files
from qrmm.core.provenance import Provenance, Source, require_match
from qrmm.core.table import CHUNK_BYTES, FeatureTable, iter_table
from qrmm.events.container import Events, checked_sqrt_s
from qrmm.events.formats import native
from qrmm.events.read import Reading, event_format, map_events
from qrmm.events.selection import SelectionLike, resolve_selection

KINDS = {kind: kind for kind in ("c46", "rmm", "subsets", "none")}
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
    extras: tuple[str, ...] = ()  # stored columns or computed variables to append
    observables: tuple[str, ...] = subsets.DEFAULT_OBSERVABLES  # for the kind "subsets"

    @property
    def _kind(self) -> str:
        return choose("kind of features", self.kind, KINDS)

    @property
    def names(self) -> tuple[str, ...]:
        if self._kind == "subsets":
            own = subsets.column_names(subsets.resolve_observables(self.observables))
        else:
            own = () if self._kind == "none" else self._columns().names
        if not own and not self.extras:
            raise InputError("Every feature is excluded.")
        return (*own, *self.extras)

    def describe(self, events: Provenance) -> Provenance:
        """The provenance of a table that this recipe makes."""
        if self._kind in ("subsets", "none"):
            if self.exclude:
                raise InputError(f"The features {self._kind!r} have no cells or zones to exclude.")
            return replace(events, features=self._kind)
        layout = matrix_layout(self.slots)
        return replace(
            events,
            features=self._kind,
            slots=layout.slots,
            aggregation=self.aggregation.strip().lower() if self._kind == "c46" else None,
            excluded=layout.resolve(self.exclude),
        )

    def table(self, events: Events) -> FeatureTable:
        """For "subsets", events without the six momenta are left out, and counted in the log."""
        tables, left_out = self._tables(events)
        _report(left_out, len(events), events.sources[0])
        return FeatureTable.concatenate(tables)

    def _table(self, events: Events) -> FeatureTable:
        names, provenance = self.names, self.describe(events.provenance)
        own = len(names) - len(self.extras)
        if self._kind in ("c46", "rmm"):
            slots, (_, targets, quadrature) = matrix_layout(self.slots).slots, self._columns()
            values = add_cells(events, slots, targets, len(names), quadrature, np.float32)
        else:
            values = np.empty((len(events), len(names)), np.float32)
            if own:
                found = subsets.subset_observables(events, self.observables)
                values[:, :own] = found.reshape(len(events), own)
        for position, name in enumerate(self.extras, start=own):
            values[:, position] = event_variable(events, name)
        return FeatureTable(values, names, events.weights, events.ids, provenance, events.sources)

    def _columns(self) -> _Columns:
        layout = matrix_layout(self.slots)
        kept = layout.kept_cells(self.exclude)
        quadrature = choose("aggregation", self.aggregation, AGGREGATIONS)
        if self._kind == "c46":
            names, column_of = C46_NAMES, layout.zones
            columns = np.setdiff1d(
                np.arange(len(names)), np.setdiff1d(column_of[~kept], column_of[kept])
            )
        else:
            names, column_of = layout.cell_names, np.arange(kept.size).reshape(kept.shape)
            columns, quadrature = column_of[kept], False
        targets = np.where(kept, np.searchsorted(columns, column_of), -1)
        return _Columns(tuple(names[column] for column in columns), targets, quadrature)

    def _tables(self, events: Events) -> tuple[Iterator[FeatureTable], int]:
        """Tables of bounded size, and the number of events left out. Matrices come on demand."""
        usable = events[has_six_momenta(events)] if self._kind == "subsets" else events
        step = CHUNK_BYTES // (4 * matrix_layout(self.slots).size ** 2)
        if self._kind != "rmm" or len(events) <= step:
            return iter([self._table(usable)]), len(events) - len(usable)
        parts = [events[start : start + step] for start in range(0, len(events), step)]
        return map(self._table, parts), 0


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
    stored = [path for path in files if not holds_events(path)]
    if not stored:
        yield from _computed_tables(files, features or Features(), how)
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
            if features is None or stored_as_is:
                yield table
                continue
            wanted = features.names if table.provenance.features else features.extras
            if lacking := sorted(set(wanted).difference(table.names)):
                raise InputError(
                    f"{path} is a table without the column {lacking[0]}. Make it again from the "
                    "events, or ask for the extras and observables that it has."
                )
            yield with_columns(table, wanted) if table.provenance.features else table
        if not ours:
            logger.warning(
                "%s: a table does not record its cuts, so none are checked or applied.", path
            )


def with_columns(table: FeatureTable, names: tuple[str, ...]) -> FeatureTable:
    if names == table.names:
        return table
    position = {name: column for column, name in enumerate(table.names)}
    return replace(table, names=names, values=table.values.take([position[n] for n in names], 1))


def _computed_tables(files: list[Path], features: Features, how: Reading) -> Iterator[FeatureTable]:
    chunks = map_events(features._tables, files, how, remote=True)
    for _, of_one_file in groupby(chunks, key=lambda chunk: chunk[0].checksum):
        kept = left_out = 0
        for source, (found, lacking) in of_one_file:
            left_out += lacking
            for table in found:
                kept += len(table)
                yield replace(table, sources=(source,))
        _report(left_out, kept + left_out, source)
        if left_out:
            cast(dict, source.details)["without_six_momenta"] = left_out


def _report(left_out: int, total: int, source: Source) -> None:
    if left_out:
        counts = f"{left_out:,} of {total:,}"
        logger.warning(
            "%s: %s events lack two b-jets and two leptons, and are left out.", source.name, counts
        )


def holds_events(path: Path) -> bool:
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
    if recipe._kind in ("subsets", "none"):
        raise InputError(f"{path} is a table, and the features {recipe.kind!r} need events.")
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
