"""Binning a quantity of both classes."""

import numpy as np

from qrmm.study.analyse.roc import Pair

_BINS = 30


def bin_edges(spectrum: Pair) -> np.ndarray:
    ends = np.array([np.quantile(values, [0.001, 0.995]) for values in spectrum], float)
    return np.histogram_bin_edges(ends, _BINS)


def histogram(values: np.ndarray, edges: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The outer bins hold all that lies beyond them."""
    return np.bincount(np.digitize(values, edges[1:-1]), weights, len(edges) - 1)
