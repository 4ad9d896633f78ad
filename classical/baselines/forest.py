"""Fitted trees as one plain array, which outlives the library version that grew them."""

from collections.abc import Iterable
from typing import NamedTuple

import numba
import numpy as np

from qrmm.core.errors import InputError
from qrmm.core.parallel import parallel_map
from qrmm.learning.estimators import Scorer

NODE = np.dtype(
    [("feature", "u4"), ("left", "u4"), ("right", "u4"), ("threshold", "f4"), ("value", "f8")]
)
_BLOCK = 64
_ROWS_PER_TASK = 2048


class Tree(NamedTuple):
    """Per node. An event goes left if its feature is at most the threshold."""

    is_leaf: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    value: np.ndarray


def pack(trees: Iterable[Tree]) -> dict[str, np.ndarray]:
    """Join trees. A leaf points to itself, so that events can step in unison."""
    parts, roots = [], [0]
    for tree in trees:
        leaf, own = tree.is_leaf.astype(bool), np.arange(len(tree.is_leaf))
        nodes = np.empty(len(own), NODE)
        nodes["feature"], nodes["value"] = np.where(leaf, 0, tree.feature), tree.value
        nodes["left"] = roots[-1] + np.where(leaf, own, tree.left)
        nodes["right"] = roots[-1] + np.where(leaf, own, tree.right)
        # Rounded down, so float32 inputs fall on the same side as they did of the original.
        rounded = tree.threshold.astype(np.float32)
        nodes["threshold"] = np.where(
            rounded > tree.threshold, np.nextafter(rounded, np.float32(-np.inf)), rounded
        )
        parts.append(nodes)
        roots.append(roots[-1] + len(nodes))
    return {"nodes": np.concatenate(parts), "roots": np.array(roots[:-1], np.uint32)}


def forest_scorer(forest: dict[str, np.ndarray], n_features: int, n_outputs: int = 1) -> Scorer:
    """Sums leaf values. Tree t adds to output t modulo `n_outputs`."""
    nodes, roots = forest["nodes"], forest["roots"]
    children = np.stack([nodes["left"], nodes["right"]])
    # The kernel checks no bounds, and a forest can come from a file.
    if (
        max(children.max(), roots.max()) >= len(nodes)
        or (children < np.arange(len(nodes))).any()
        or nodes["feature"].max() >= n_features
    ):
        raise InputError("The model's trees are damaged.")
    arrays = [np.ascontiguousarray(nodes[name]) for name in ("feature", "threshold", "value")]
    next_nodes = np.ascontiguousarray(children.T).ravel()

    def score(X: np.ndarray) -> np.ndarray:
        parts = (X[start : start + _ROWS_PER_TASK] for start in range(0, len(X), _ROWS_PER_TASK))
        sums = parallel_map(
            lambda part: _sum_leaves(part, roots, next_nodes, *arrays, n_outputs),
            parts,
            threads=True,
        )
        return np.concatenate(list(sums))

    return score


@numba.njit(cache=True, nogil=True)
def _sum_leaves(
    X: np.ndarray,
    roots: np.ndarray,
    next_nodes: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    value: np.ndarray,
    n_outputs: int,
) -> np.ndarray:
    sums = np.zeros((len(X), n_outputs))
    at = np.empty(_BLOCK, np.uint32)
    for start in range(0, len(X), _BLOCK):
        block = X[start : start + _BLOCK]
        for tree in range(len(roots)):
            at[:] = roots[tree]
            moved = True
            while moved:
                moved = False
                for event in range(len(block)):
                    node = at[event]
                    goes_right = block[event, feature[node]] > threshold[node]
                    at[event] = next_nodes[np.uint64(2 * node + goes_right)]
                    moved |= at[event] != node
            for event in range(len(block)):
                sums[start + event, tree % n_outputs] += value[at[event]]
    return sums
