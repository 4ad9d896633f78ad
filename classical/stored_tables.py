"""Fitting stored tables to a request: by their record, or else by what the user states."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from qrmm.classical import authors
from qrmm.classical.feature_request import FeatureRequest
from qrmm.classical.feature_sets import C46, FeatureSet
from qrmm.classical.layout import C46_NAMES, DEFAULT_SLOTS, matrix_layout
from qrmm.core import hdf5
from qrmm.core.errors import InputError
from qrmm.core.files import checksum
from qrmm.core.normalisation import Normalisation, Production, Rate, Reweighting
from qrmm.core.provenance import Joiner, Provenance, require_match
from qrmm.core.sources import identity_hashes, require_no_overlap
from qrmm.core.table import FeatureTable, column_difference
from qrmm.core.table_files import TableRecord, iter_table, record_of_hdf5
from qrmm.events.container import checked_sqrt_s
from qrmm.events.read import Reading
from qrmm.events.selection import resolve_selection
from qrmm.tables.columns import Columns, lookup
from qrmm.tables.read import TableReader, record_of_text, sheets

logger = logging.getLogger("qrmm")
_MAKE_AGAIN = "Make the table again from the events."


@dataclass(frozen=True)
class StoredTables:
    """The table files of one sample."""

    files: list[Path]
    request: FeatureRequest
    how: Reading
    columns: Columns
    as_is: bool = False  # whether tables with a record are exempt from the request

    def chunks(self) -> Iterator[FeatureTable]:
        joiner, identities = Joiner(), defaultdict(list)
        names: tuple[str, ...] = ()
        for path, table in self._weighted():
            joiner.add(path, replace(table.provenance, normalisation=None))
            names = names or table.names
            if problem := column_difference(names, table.names):
                raise InputError(f"{path} and {self.files[0]} have different columns: {problem}.")
            table.require_finite(path, gaps_allowed=self._may_have_gaps(table))
            if len(self.files) > 1:
                identities[path].append(identity_hashes(table.ids))
            yield table.with_columns(names)
        if identities:
            require_no_overlap(identities)

    def _may_have_gaps(self, table: FeatureTable) -> bool:
        return self.columns.gaps_allowed and table.provenance.recipe is None

    def _weighted(self) -> Iterator[tuple[Path, FeatureTable]]:
        own = {path for path in self.files if hdf5.kind_of(path) is not None}
        records = {p: record_of_hdf5(p) if p in own else record_of_text(p) for p in self.files}
        reweighting, reader = self._reweighting(records), TableReader(self.columns)
        for path, record in records.items():
            for table in iter_table(path) if path in own else reader.read(path, record):
                if table.provenance.recipe is not None:
                    table = self._as_requested(path, table)
                else:
                    table = self._as_stated(path, table, reader.unnamed)
                if path in own:
                    table = chosen_columns(table, self.columns)
                if reweighting is not None:
                    table = self._reweighted(table, reweighting)
                yield path, table

    def _reweighting(self, records: dict[Path, TableRecord | None]) -> Reweighting | None:
        rate = self.how.rate
        productions: list[Production] = []
        for path, record in records.items():
            if record is not None and record.provenance.normalisation is not None:
                productions += record.provenance.normalisation.productions
            elif rate == Rate():
                return None
            elif rate.sum_of_weights is None:
                raise InputError(
                    f"{path} does not record its sum of weights before cuts, which a cross section "
                    "needs. Give the sample its sum_of_weights."
                )
            else:
                productions.append(Production(checksum(path), rate.sum_of_weights, frozenset()))
        return rate.reweighting(Normalisation.join(productions))

    def _reweighted(self, table: FeatureTable, reweighting: Reweighting) -> FeatureTable:
        normalisation = reweighting.normalisation
        if self.how.rate.sum_of_weights is None:
            weights = reweighting.weights(table.weights, table.ids)
        else:  # one factor serves all, and only the rows tell which identities the table holds
            (production,) = normalisation.productions
            files = frozenset(np.unique(table.ids["file"]).tolist())
            normalisation = Normalisation((replace(production, files=files),))
            weights = table.weights * production.scale
        provenance = replace(table.provenance, normalisation=normalisation)
        return replace(table, weights=weights, provenance=provenance)

    def _as_requested(self, path: Path, table: FeatureTable) -> FeatureTable:
        """A table with a record can lose columns, and no more."""
        known = table.provenance
        self._check_reading(path, known)
        if self.as_is or self.request.is_empty:
            return table
        assert known.recipe is not None
        features = self.request.feature_set(known.recipe)
        more_excluded = set(features.recipe.exclude) - set(known.recipe.exclude)
        if features.can_drop(sorted(more_excluded)):
            exclude = tuple(sorted({*known.recipe.exclude, *more_excluded}))
            known = replace(known, recipe=replace(known.recipe, exclude=exclude))
        wanted = Provenance(recipe=features.recipe)
        require_match("The options given", wanted, path, known, _MAKE_AGAIN)
        if lacking := [name for name in features.names if name not in table.names]:
            raise InputError(
                f"{path} is a table without the column {lacking[0]}. Make it again from the "
                "events, or ask for the extras and observables that it has."
            )
        provenance = replace(known, recipe=features.recipe)
        return replace(table.with_columns(features.names), provenance=provenance)

    def _check_reading(self, path: Path, known: Provenance) -> None:
        require_match("The options given", Provenance(self.how.sqrt_s), path, known, _MAKE_AGAIN)
        if not self.how.selection:
            return
        if known.cuts is None:
            raise InputError(
                f"{path} is a table without a record of its cuts, so --selection can neither be "
                "applied to it nor checked. If it was made with that selection, say so with "
                "--table-selection."
            )
        if not resolve_selection(self.how.selection).is_part_of(known.cuts):
            raise InputError(f"{path} is a feature table, so no more cuts can be applied.")

    def _as_stated(self, path: Path, table: FeatureTable, unnamed: tuple[str, ...]) -> FeatureTable:
        """A table without a recipe: matrices and C46 in qrmm's convention, and others as is."""
        known, stated = table.provenance, self.request.table_selection
        if known.sqrt_s is None and self.how.sqrt_s is not None:
            known = replace(known, sqrt_s=checked_sqrt_s(self.how.sqrt_s))
        if known.cuts is None and stated is not None:
            known = replace(known, cuts=resolve_selection(stated).cuts)
        self._check_reading(path, known)
        table = replace(table, provenance=known)
        if table.names == unnamed and len(unnamed) == len(C46_NAMES):
            table = replace(table, names=C46_NAMES)
        if matrices := authors.matrices_in(table):
            return self._from_matrices(path, table, *matrices)
        if (zones := authors.as_c46(table)) is not None:
            return self._from_c46(path, zones)
        return self._plain(path, table)

    def _from_matrices(
        self, path: Path, table: FeatureTable, cells: np.ndarray, cell_names: list[str]
    ) -> FeatureTable:
        features, side = self._computable_part(), round(len(cell_names) ** 0.5)
        if matrix_layout(self.request.slots or DEFAULT_SLOTS).size != side:
            raise InputError(f"{path} holds {side} × {side} matrices. Say which --slots they have.")
        others = table.without_columns(cell_names)
        return replace(
            table,
            values=np.hstack([features.from_matrices(cells), others.values], dtype=np.float32),
            names=(*features.own_names, *others.names),
            provenance=replace(table.provenance, recipe=features.recipe),
        )

    def _from_c46(self, path: Path, table: FeatureTable) -> FeatureTable:
        features, request = self._computable_part(), self.request
        if not isinstance(features, C46):
            raise InputError(f"{path} holds C46, not the features {features.recipe.kind!r}.")
        if not features.can_drop(features.recipe.exclude):
            cell = min(set(features.recipe.exclude) - set(C46_NAMES))
            raise InputError(f"{path} holds C46, from which the cell {cell} cannot be taken out.")
        table = table.without_columns(features.recipe.exclude)
        if request.states_aggregation:
            return replace(table, provenance=replace(table.provenance, recipe=features.recipe))
        usual = FeatureRequest(exclude=features.recipe.exclude).feature_set()
        if not self.as_is and features.recipe != usual.recipe:
            raise InputError(
                f"{path} holds C46 without a record, so its aggregation and slots cannot be "
                "changed or scanned. Say how it was made with one --aggregation, or use the events."
            )
        return table

    def _computable_part(self) -> FeatureSet:
        """Extras cannot be computed from a table. Those that it has stay as foreign columns."""
        return replace(self.request, extras=None, watched=()).feature_set()

    def _plain(self, path: Path, table: FeatureTable) -> FeatureTable:
        if authors.is_authors_c46(table.names):
            logger.warning(
                "%s: its columns are not exactly the 46 zones, so they are read as they stand, "
                "without undoing the authors' factor and exchanged zones.",
                path,
            )
        if self.as_is:
            return table
        if self.request.names_features:
            raise InputError(
                f"{path} holds neither events, nor the authors' matrices, nor C46, so no features "
                "can be computed from it. Without --features, --aggregation and --slots, its "
                "columns are used as they are."
            )
        for name in (*(self.request.extras or ()), *(self.request.exclude or ())):
            if name not in table.names:
                raise InputError(f"{path} is a table without the column {name}.")
        return table.without_columns(self.request.exclude or ())


def stored_names(path: Path) -> tuple[str, ...]:
    return record_of_hdf5(path).names if hdf5.kind_of(path) else next(sheets(path)).names


def chosen_columns(table: FeatureTable, asked: Columns) -> FeatureTable:
    """What `asked` leaves of a table that is already in memory."""
    if asked.features is not None:
        names = [lookup(table.names, name) or name for name in asked.features]
        names += [name for name in asked.also if name in table.names and name not in names]
        table = table.with_columns(names)
    return table.without_columns(filter(None, (lookup(table.names, name) for name in asked.drop)))
