"""Scalers for sparse, heavy-tailed features. Every model can use every one."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from qrmm.learning.data import Rows

Scaling = Literal["log", "standard", "none"]

_FIT_ROWS = 200_000
_FIT_VALUES = 2**25
# Of a rare feature's typical value. Without it, a lone photon would lie tens of deviations out.
_DEVIATION_FLOOR = 0.3
_LIMIT = 1e6  # in deviations; keeps squares of absurd inputs finite


@dataclass(frozen=True, eq=False)
class Scaler:
    """Maps x to (f(x) - center) / deviation, and masks columns that were constant in training.

    For "log", f(x) = sign(x) log(1 + |x| / median of the non-zero |x|); otherwise f(x) = x.
    """

    varying: np.ndarray  # a mask over the input columns
    columns: np.ndarray  # those that are kept
    medians: np.ndarray | None
    center: np.ndarray
    deviation: np.ndarray

    @classmethod
    def fit(
        cls, kind: Scaling, rows: Rows, rng: np.random.Generator, *, keep_width: bool = False
    ) -> "Scaler":
        varying = rows.X.min(axis=0) < rows.X.max(axis=0)
        columns = np.flatnonzero(varying | keep_width | (not varying.any()))
        if kind == "none":
            return cls(varying, columns, None, np.zeros(len(columns)), np.ones(len(columns)))
        rows = rows.at_most(min(_FIT_ROWS, _FIT_VALUES // len(columns)), rng)
        X, weights = rows.X[:, columns], rows.weights / rows.weights.sum()
        medians = None
        if kind == "log":
            medians = np.array([_median_of_non_zero(column, weights) for column in X.T])
            X = _signed_log(X, medians)
        center = weights @ X
        squares = (X - center) ** 2
        deviation = np.sqrt(weights @ squares)
        if kind == "log":
            filled = X != 0
            spread = np.sqrt(weights @ (squares * filled) / np.maximum(weights @ filled, 1e-300))
            deviation = np.maximum(deviation, _DEVIATION_FLOOR * spread)
        return cls(varying, columns, medians, center, np.where(deviation > 0, deviation, 1.0))

    def transform(self, X: np.ndarray) -> np.ndarray:
        X = X[:, self.columns]
        if self.medians is not None:
            X = _signed_log(X, self.medians)
        scaled = (X - self.center) * (self.varying[self.columns] / self.deviation)
        limit = _LIMIT if self.center.any() else np.finfo(np.float32).max
        return np.ascontiguousarray(scaled.clip(-limit, limit, out=scaled), np.float32)


def _signed_log(X: np.ndarray, medians: np.ndarray) -> np.ndarray:
    return np.copysign(np.log1p(np.abs(X) / medians), X)


def _median_of_non_zero(column: np.ndarray, weights: np.ndarray) -> float:
    filled = column != 0
    if not filled.any():
        return 1.0
    return np.quantile(np.abs(column[filled]), 0.5, weights=weights[filled], method="inverted_cdf")
