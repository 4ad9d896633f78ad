"""Which pairs of features tell more together than apart."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from qrmm.learning.curves import quantile_knots
from qrmm.learning.data import Rows

_BINS = 4
_MAX_ROWS = 30_000
_RIDGE = 5.0  # in units of the loss's curvature; quietens cells with few events


def interaction_strengths(rows: Rows, rng: np.random.Generator) -> np.ndarray:
    """(features, features): the loss that a table over each pair takes off an additive model.

    It is one Newton step for each cell of the table, less what noise alone would give.
    """
    rows = rows.at_most(_MAX_ROWS, rng)
    additive = HistGradientBoostingClassifier(
        learning_rate=0.3,
        max_iter=100,
        max_leaf_nodes=4,
        max_bins=32,
        interaction_cst="no_interactions",
        early_stopping=False,
        random_state=int(rng.integers(2**31)),
    ).fit(rows.X, rows.y, rows.weights)

    n_features = rows.X.shape[1]
    edges = quantile_knots(rows, _BINS + 1, rng)[:, 1:-1]
    bins = (rows.X[:, :, None] > edges).sum(axis=2)
    in_bin = np.eye(_BINS, dtype=np.float32)[bins].reshape(len(rows), -1)

    def in_each_cell(per_event: np.ndarray) -> np.ndarray:
        return (in_bin.T * per_event.astype(np.float32)) @ in_bin

    gains = np.zeros((n_features * _BINS,) * 2)
    for label, predicted in zip(additive.classes_, additive.predict_proba(rows.X).T, strict=True):
        slopes = rows.weights * ((rows.y == label) - predicted)
        curvatures = in_each_cell(rows.weights * predicted * (1 - predicted))
        gains += (in_each_cell(slopes) ** 2 - in_each_cell(slopes**2)) / (curvatures + _RIDGE)
    strengths = gains.reshape(n_features, _BINS, n_features, _BINS).sum(axis=(1, 3))
    np.fill_diagonal(strengths, 0)
    return strengths.clip(min=0)
