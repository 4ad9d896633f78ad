"""Tables from the RMM authors' programs, and other tables of C46, in qrmm's convention."""

import logging
import re
from dataclasses import replace
from functools import cache

import numpy as np

from qrmm.classical.layout import C46_NAMES, matrix_layout
from qrmm.core.table import FeatureTable

logger = logging.getLogger("qrmm")
AUTHORS_FACTOR = 0.15  # on every cell below the diagonal
_CELL_NAMES = ((r"(?i)v_\d+", AUTHORS_FACTOR), (r"(?i)r\d+c\d+", 1.0))


def matrices_in(table: FeatureTable) -> tuple[np.ndarray, list[str]] | None:
    """Events × cells without the factor, and the columns that held them, if the table has any."""
    for pattern, factor in _CELL_NAMES:
        names = [name for name in table.names if re.fullmatch(pattern, name)]
        side = round(len(names) ** 0.5)
        if side > 5 and side**2 == len(names):
            # HDF5 and sorted tables list V_10 before V_2.
            names.sort(key=lambda name: [int(n) for n in re.findall(r"\d+", name)])
            factors = np.where(np.tri(side, k=-1), factor, 1).ravel()
            return table.with_columns(names).values / factors, names
    return None


def as_c46(table: FeatureTable) -> FeatureTable | None:
    """The table with its zones first, in qrmm's order and convention, if it has all 46."""
    column_of = _zone_columns(table.names)
    if column_of is None:
        return None
    others = [name for name in table.names if name not in column_of.values()]
    factors = np.ones(len(table.names), np.float32)
    if is_authors_c46(table.names):
        # They exchange the cross-type h and m zones, and keep the factor.
        column_of = {zone: column_of[_exchanged(zone)] for zone in C46_NAMES}
        factors[: len(C46_NAMES)] = [
            AUTHORS_FACTOR if z[:2] in ("h_", "L_") else 1 for z in C46_NAMES
        ]
    ordered = table.with_columns([*(column_of[zone] for zone in C46_NAMES), *others])
    return replace(ordered, names=(*C46_NAMES, *others), values=ordered.values / factors)


def is_authors_c46(names: tuple[str, ...]) -> bool:
    """Only their C46 calls b-jets "bj"."""
    return any(re.fullmatch(r"(?i)[hm][\W_]+bj[\W_]+\w+\W*", name) for name in names)


def _exchanged(zone: str) -> str:
    quantity, *types = zone.split("_")
    if quantity in "hm" and len(set(types)) == 2:
        return "_".join(["m" if quantity == "h" else "h", *types])
    return zone


@cache
def _zone_columns(names: tuple[str, ...]) -> dict[str, str] | None:
    layout = matrix_layout()
    found = [(layout.spelling_of(name), name) for name in names]
    zones = [(zone, name) for zone, name in found if zone in C46_NAMES]
    return dict(zones) if sorted(zone for zone, _ in zones) == sorted(C46_NAMES) else None
