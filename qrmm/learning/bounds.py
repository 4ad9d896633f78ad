"""The map that keeps scaled features within a range."""

import math

import torch

_BOUND = 6.0  # in deviations


def bounded(X: torch.Tensor) -> torch.Tensor:
    """Close to X for ordinary values, and rising but bounded for extreme ones.

    Unbounded angles wrap, so that an extreme event looks ordinary. Clipping would tie them.
    """
    return torch.atan(X * (math.pi / 2 / _BOUND)) * (_BOUND * 2 / math.pi)
