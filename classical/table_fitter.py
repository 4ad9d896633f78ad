"""Fitting a finished table to a request: by its record, or else by what the user states."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from qrmm.classical import authors
from qrmm.classical.feature_request import FeatureRequest
from qrmm.classical.feature_sets import C46, FeatureSet
from qrmm.classical.layout import C46_NAMES, DEFAULT_SLOTS, matrix_layout
from qrmm.core.errors import InputError
from qrmm.core.provenance import Provenance, require_match
from qrmm.core.table import FeatureTable, numbered_names
from qrmm.events.container import checked_sqrt_s
from qrmm.events.read import Reading
from qrmm.events.selection import resolve_selection

logger = logging.getLogger("qrmm")
_MAKE_AGAIN = "Make the table again from the events."


@dataclass(frozen=True)
class TableFitter:
    request: FeatureRequest
    how: Reading
    as_is: bool = False  # whether tables with a record are exempt from the request

    def fitted(self, path: Path, table: FeatureTable) -> FeatureTable:
        if table.provenance.recipe is not None:
            return self._as_requested(path, table)
        return self._as_stated(path, table)

    def check_sqrt_s(self, path: Path, known: Provenance) -> None:
        require_match("The options given", Provenance(self.how.sqrt_s), path, known, _MAKE_AGAIN)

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
        self.check_sqrt_s(path, known)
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

    def _as_stated(self, path: Path, table: FeatureTable) -> FeatureTable:
        """A table without a recipe: matrices and C46 in qrmm's convention, and others as is."""
        known, stated = table.provenance, self.request.table_selection
        if known.sqrt_s is None and self.how.sqrt_s is not None:
            known = replace(known, sqrt_s=checked_sqrt_s(self.how.sqrt_s))
        if known.cuts is None and stated is not None:
            known = replace(known, cuts=resolve_selection(stated).cuts)
        self._check_reading(path, known)
        table = replace(table, provenance=known)
        if known.unnamed_columns and table.names == numbered_names(len(C46_NAMES)):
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
