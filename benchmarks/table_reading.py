"""Reading tables, against pandas reading the same files: many small ones, and one large one."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from harness import Row, race

import qrmm


def ours(pattern: str) -> dict[str, Callable[[], Any]]:
    return {"read": lambda: len(qrmm.read_features(pattern))}


def with_pandas(pattern: str) -> dict[str, Callable[[], Any]]:
    paths = sorted(Path(pattern).parent.glob(Path(pattern).name))
    return {"read": lambda: len(pd.concat(pd.read_csv(path, comment="#") for path in paths))}


def rows(n_files: int = 2000, n_rows: int = 500_000) -> list[Row]:
    table, found = qrmm.read_features("bundled:ttbar"), []
    with tempfile.TemporaryDirectory() as folder:
        step = len(table) // n_files
        for number in range(n_files):
            table[number * step : (number + 1) * step].write(Path(folder, f"small{number}.csv"))
        frame = table.to_pandas().sample(n_rows, replace=True, random_state=0)
        frame.to_csv(Path(folder, "large.csv"), index=False)
        for label, name in (
            (f"{n_files:,} small", "small*.csv"),
            (f"{n_rows:,} rows of", "large.csv"),
        ):
            pattern = str(Path(folder, name))
            contenders = {"ours": partial(ours, pattern), "pandas": partial(with_pandas, pattern)}
            timings = race(contenders, processes=1)
            assert timings["ours"].results == timings["pandas"].results
            found.append(
                Row.of(f"Reading {label} CSV", "read", timings["ours"], "pandas", timings["pandas"])
            )
    return found
