"""What a fitted model relies on, and what its kernel is like. No test event enters."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist, squareform

from qrmm.classical.feature_sets import feature_set
from qrmm.core.table import FeatureTable
from qrmm.study.metrics import Pair, auc

_WIDTHS = (0.25, 0.5, 1, 2, 4, 8, 16)  # of the RBF kernels, times the median squared distance
_RIDGE = 1e-3


def importance(
    score: Callable[[np.ndarray], np.ndarray], table: FeatureTable, y: np.ndarray
) -> dict[str, float]:
    """The AUC that is lost when a feature, or a zone of the matrix, is shuffled between events."""

    def measured(values: np.ndarray) -> float:
        scores = score(values)
        return auc(*(Pair(v[y == 0], v[y == 1]) for v in (scores, table.weights)))

    zones = np.array(table.names, object)
    if table.provenance.recipe is not None:
        zones[:] = list(map(feature_set(table.provenance.recipe).zone_of, table.names))
    shuffled = table.values[np.random.default_rng(0).permutation(len(table))]
    whole, losses = measured(table.values), {}
    for zone in dict.fromkeys(zones):
        losses[zone] = whole - measured(np.where(zones == zone, shuffled, table.values))
    return dict(sorted(losses.items(), key=lambda item: -item[1]))


def kernel_figures(gram: np.ndarray, points: np.ndarray, y: np.ndarray) -> dict[str, Any]:
    """Concentration, centred target alignment, and the geometric difference.

    The last is g of Huang et al. (arXiv:2011.01938), at its smallest over RBF kernels of `points`.
    A quantum kernel can only learn what those cannot if g is near √events.
    """
    n = len(gram)
    between = gram[np.triu_indices(n, 1)]
    centred, target = (_centred(matrix) for matrix in (gram, y[:, None] == y))
    norms = np.linalg.norm(centred) * np.linalg.norm(target)
    values, vectors = np.linalg.eigh(gram)
    root = vectors * np.sqrt(values.clip(0))
    distances = pdist(points, "sqeuclidean")
    distances = squareform(distances / (np.median(distances) or 1))
    differences = (
        root.T @ np.linalg.solve(np.exp(-distances / width) + _RIDGE * np.eye(n), root)
        for width in _WIDTHS
    )
    return {
        "events": n,
        "mean": float(between.mean()),
        "variance": float(between.var()),
        "target_alignment": float((centred * target).sum() / norms) if norms else None,
        "geometric_difference": min(float(np.linalg.eigvalsh(d)[-1]) for d in differences) ** 0.5,
    }


def _centred(matrix: np.ndarray) -> np.ndarray:
    return matrix - matrix.mean(axis=0) - matrix.mean(axis=1, keepdims=True) + matrix.mean()
