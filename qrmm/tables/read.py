"""From a table file of any format to feature tables."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import h5py
import numpy as np

from qrmm.core.errors import InputError
from qrmm.core.files import checksum, reading
from qrmm.core.provenance import Provenance
from qrmm.core.sources import EVENT_ID, Source
from qrmm.core.table import FeatureTable
from qrmm.core.table_files import TableRecord, record_of_csv, spreadsheet_text
from qrmm.tables.columns import Columns, Roles, assign_roles, find_column
from qrmm.tables.sheet import Sheet

logger = logging.getLogger("qrmm")
_GAP_ADVICE = "a missing value. A comparison fills those in, and missing='keep' reads them as NaN"


def sheets(path: Path) -> Iterator[Sheet]:
    """At least one, even if the table is empty. Each format's library is imported on first use."""
    with reading(path):
        match _format_of(path):
            case "numpy":
                from qrmm.tables.arrays import numpy_sheets as read
            case "parquet":
                from qrmm.tables.parquet import parquet_sheets as read
            case "hdf5":
                from qrmm.tables.hdf5 import hdf5_sheets as read
            case _:
                from qrmm.tables.text import text_sheets as read
        yield from read(path)


def _format_of(path: Path) -> str:
    with path.open("rb") as file:
        magic = file.read(6)
    if magic.startswith((b"\x93NUMPY", b"PK\x03\x04")):
        return "numpy"
    if magic.startswith(b"PAR1"):
        return "parquet"
    return "hdf5" if h5py.is_hdf5(path) else "text"


def record_of_text(path: Path) -> TableRecord | None:
    """The record of a CSV file that qrmm wrote."""
    return record_of_csv(path) if _format_of(path) == "text" else None


@dataclass
class TableReader:
    """Reads the files of one sample, and says each thing about them once."""

    columns: Columns
    unnamed: tuple[str, ...] = ()  # the columns of the latest file that have no name of their own
    _said: set[str] = field(default_factory=set)
    _labels: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))

    def read(self, path: Path, record: TableRecord | None) -> Iterator[FeatureTable]:
        source, start, roles = Source(path.name, checksum(path)), 0, None
        for sheet in sheets(path):
            if roles is None:
                roles, self.unnamed = self._roles(sheet, record), sheet.unnamed
            self._require_one_class(sheet, roles.labels)
            values, weights = self._numbers(sheet, roles)
            ids = _stored_ids(sheet)
            if ids is None:
                ids = source.event_ids(start + np.arange(len(sheet)))
            table = FeatureTable(values, roles.features, weights, ids, Provenance(), (source,))
            yield table if record is None else _with_record(table, record)
            start += len(sheet)

    def _roles(self, sheet: Sheet, record: TableRecord | None) -> Roles:
        asked = self.columns
        if record is not None and asked.features is None:
            asked = replace(asked, also=(*asked.also, *map(spreadsheet_text, record.names)))
        roles = assign_roles(sheet, asked)
        for note in roles.notes:
            if note not in self._said and _stored_ids(sheet) is None:
                logger.warning("%s: %s.", sheet.path, note)
            self._said.add(note)
        return roles

    def _numbers(self, sheet: Sheet, roles: Roles) -> tuple[np.ndarray, np.ndarray]:
        names = [*roles.features, *filter(None, [roles.weight])]
        numbers, width = sheet.numbers(names), len(roles.features)
        if self.columns.missing_value is not None:
            is_gap = numbers == self.columns.missing_value
            numbers = np.where(is_gap & (np.arange(len(names)) < width), np.nan, numbers)
        first = width if self.columns.gaps_allowed else 0
        if (gaps := np.isnan(numbers[:, first:])).any():
            row, column = np.argwhere(gaps)[0]
            name = names[first + column]
            raise sheet.error(
                row, name, "but each row needs a weight" if name == roles.weight else _GAP_ADVICE
            )
        weights = numbers[:, width].copy() if roles.weight else np.ones(len(sheet))
        with np.errstate(over="ignore"):
            return np.array(numbers[:, :width], np.float32, order="C"), weights

    def _require_one_class(self, sheet: Sheet, names: Sequence[str]) -> None:
        for name in names if self.columns.one_class else ():
            self._labels[name].update(np.unique(labels_of(sheet, name)).tolist())
            if len(found := sorted(self._labels[name] - {""})) > 1:
                raise InputError(
                    f"{sheet.path} is given as one sample, but its column {name!r} holds both "
                    f"{found[0]} and {found[1]}. To split it by that, pass --table {sheet.path} "
                    f"--label {name}. If it is one sample all the same, pass --drop {name}."
                )


def read_labels(paths: Sequence[Path], name: str | None) -> np.ndarray:
    """One column as text. Without a name, the only column of a file of labels."""
    return np.concatenate(
        [
            labels_of(sheet, _only_column(sheet) if name is None else find_column(sheet, name))
            for path in paths
            for sheet in sheets(path)
        ]
    )


def labels_of(sheet: Sheet, name: str) -> np.ndarray:
    """In one spelling, so that 1, 1.0 and True are one label. A gap is empty text."""
    if not sheet.holds_numbers(name):
        return np.char.lower(sheet.text(name))
    numbers, position = np.unique(sheet.numbers([name])[:, 0], return_inverse=True)
    return np.array(["" if np.isnan(n) else f"{n + 0:.10g}" for n in numbers], str)[position]


def _only_column(sheet: Sheet) -> str:
    names = [name for name in sheet.names if name not in sheet.aside]
    if len(names) != 1:
        raise InputError(f"{sheet.path} must hold one column of labels, but has {len(names)}.")
    return names[0]


def _stored_ids(sheet: Sheet) -> np.ndarray | None:
    """The identities in a CSV file that qrmm wrote."""
    if not {"file", "entry"} <= set(sheet.names) or sheet.holds_numbers("file"):
        return None
    files, position = np.unique(sheet.text("file"), return_inverse=True)
    if not all(file.startswith("sha256:") for file in files):
        return None
    ids = np.empty(len(sheet), EVENT_ID)
    with reading(sheet.path, "the columns file and entry"):
        numbers = [int(file.removeprefix("sha256:"), 16) for file in files]
        ids["file"] = np.array(numbers, np.uint64)[position]
        ids["entry"] = sheet.text("entry").astype(float)
    return ids


def _with_record(table: FeatureTable, record: TableRecord) -> FeatureTable:
    """Columns that the user has added since are not of the recipe's making."""
    own_names = {spreadsheet_text(name): name for name in record.names}
    names = tuple(own_names.get(name, name) for name in table.names)
    return replace(table, names=names, provenance=record.provenance, sources=record.sources)
