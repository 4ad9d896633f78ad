"""From a model's outputs to one score for each event."""

import numpy as np
from scipy.special import logsumexp

from qrmm.study.results import Task


def class_log_odds(scores: np.ndarray) -> np.ndarray:
    """Events × classes: each class against all others, from a classifier's scores."""
    if scores.ndim == 1:
        return np.stack([-scores, scores], axis=1)
    others = [logsumexp(np.delete(scores, k, axis=1), axis=1) for k in range(scores.shape[1])]
    return scores - np.transpose(others)


def signal_score(outputs: np.ndarray, task: Task, signal_class: int) -> np.ndarray:
    """Higher is more like the signal. `signal_class` is its position, for a multi-class model."""
    if task is Task.BACKGROUND_CLASSES:
        return -class_log_odds(outputs).max(axis=1)
    return class_log_odds(outputs)[:, signal_class] if task is Task.MULTI_CLASS else outputs
