"""Parquet tables."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from qrmm.core.table import CHUNK_BYTES, require_unique
from qrmm.tables.sheet import ArraySheet, Sheet, unreadable


def parquet_sheets(path: Path) -> Iterator[Sheet]:
    with path.open("rb") as stream, pq.ParquetFile(stream) as file:
        schema = file.schema_arrow
        require_unique(schema.names, path)
        indexes = (schema.pandas_metadata or {}).get("index_columns", ())
        aside = frozenset(name for name in indexes if isinstance(name, str))
        batches = file.iter_batches(max(1, CHUNK_BYTES // (8 * max(1, len(schema)))))
        start = 0
        for batch in batches if file.metadata.num_rows else [schema.empty_table()]:
            columns = dict(zip(schema.names, map(_as_array, batch.columns), strict=True))
            yield ArraySheet(path, columns, start, aside)
            start += len(batch)


def _as_array(column: pa.Array) -> np.ndarray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_nested(column.type):
        return unreadable(len(column))
    if pa.types.is_boolean(column.type) or pa.types.is_decimal(column.type):
        column = column.cast(pa.float64())
    return column.to_numpy(zero_copy_only=False)
