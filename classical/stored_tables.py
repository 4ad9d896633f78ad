"""The table files of one sample: read, weighted, and checked against each other."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from qrmm.classical.feature_request import FeatureRequest
from qrmm.classical.table_fitter import TableFitter
from qrmm.core import hdf5
from qrmm.core.errors import InputError
from qrmm.core.files import checksum
from qrmm.core.normalisation import Normalisation, Production, Rate, Reweighting
from qrmm.core.provenance import Joiner
from qrmm.core.sources import identity_hashes, require_no_overlap
from qrmm.core.table import FeatureTable, column_difference
from qrmm.core.table_files import TableRecord, iter_table, record_of_hdf5
from qrmm.events.read import Reading
from qrmm.tables.columns import Columns
from qrmm.tables.read import TableReader, record_of_text, sheets

_TELLING_VALUES = 100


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
        starts: dict[bytes, Path] = {}
        for path, table in self._weighted():
            joiner.add(path, replace(table.provenance, normalisation=None))
            names = names or table.names
            if problem := column_difference(names, table.names):
                raise InputError(f"{path} and {self.files[0]} have different columns: {problem}.")
            table.require_finite(path, gaps_allowed=self._may_have_gaps(table))
            if len(self.files) > 1:
                if path not in identities and table.values.size >= _TELLING_VALUES:
                    _require_new_start(path, table.with_columns(names), starts)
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
        fitter = TableFitter(self.request, self.how, self.as_is)
        for path, record in records.items():
            tables: Iterator[FeatureTable]
            if path in own:
                tables = (reader.narrowed(path, table) for table in iter_table(path))
            else:
                tables = reader.read(path, record)
            for table in (fitter.fitted(path, table) for table in tables):
                if reweighting is not None:
                    table = _reweighted(table, reweighting, self.how.rate)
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
                raise _lacks_sum(path)
            else:
                productions.append(Production(checksum(path), rate.sum_of_weights, frozenset({0})))
        return rate.reweighting(Normalisation.join(productions))


def with_rate(label: object, table: FeatureTable, rate: Rate) -> FeatureTable:
    """A table in memory, weighted as it would be on reading."""
    recorded = table.provenance.normalisation
    if recorded is None and rate == Rate():
        return table
    if recorded is None and rate.sum_of_weights is None:
        raise _lacks_sum(label)
    reweighting = rate.reweighting(
        recorded or Normalisation((Production("", 1.0, frozenset({0})),))
    )
    return table if reweighting is None else _reweighted(table, reweighting, rate)


def _reweighted(table: FeatureTable, reweighting: Reweighting, rate: Rate) -> FeatureTable:
    normalisation = reweighting.normalisation
    if rate.sum_of_weights is not None:
        # One factor serves all, and only the rows tell which identities the table holds.
        files = frozenset(np.unique(table.ids["file"]).tolist())
        normalisation = Normalisation((replace(normalisation.productions[0], files=files),))
        weights = table.weights * next(iter(reweighting.factors.values()))
    elif table.provenance.normalisation is not None:
        weights = reweighting.weights(table.weights, table.ids)
    elif rate == Rate():  # the user has chosen other weights than the recorded ones
        return table
    else:
        raise _lacks_sum("A table with other weights than its own")
    provenance = replace(table.provenance, normalisation=normalisation)
    return replace(table, weights=weights, provenance=provenance)


def _lacks_sum(label: object) -> InputError:
    return InputError(
        f"{label} does not record its sum of weights before cuts, which a cross section needs. "
        "Give the sample its sum_of_weights (--sum-of-weights). If it has had no cuts, that is the "
        "sum of its weights, or its number of rows."
    )


def _require_new_start(path: Path, table: FeatureTable, starts: dict[bytes, Path]) -> None:
    """A table that was saved again in another way has new identities, but the same rows."""
    digest = hashlib.sha256(table.values[:100].tobytes()).digest()
    if table.values[:100].any() and starts.setdefault(digest, path) != path:
        raise InputError(f"{path} is a copy of {starts[digest]}: it starts with the same rows.")


def stored_names(path: Path) -> tuple[str, ...]:
    return record_of_hdf5(path).names if hdf5.kind_of(path) else next(sheets(path)).names
