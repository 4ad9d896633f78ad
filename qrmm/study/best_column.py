"""The best that one column does alone. A model should beat it, and a leak shows here first."""

from typing import Any

import numpy as np

from qrmm.study.metrics import Bootstrap, Pair, auc
from qrmm.study.samples.dataset import Dataset
from qrmm.study.samples.sample import Sample
from qrmm.study.samples.split import Part

_CHOOSING_VALUES = 2**21


def best_column(data: Dataset, signal: Sample, seed: int) -> dict[str, Any]:
    """Chosen, with its direction, on training events. Its AUC is that on test events."""
    classes = data.background, (signal,)
    train = [data.part(samples, Part.TRAIN) for samples in classes]
    most, rng = max(2000, _CHOOSING_VALUES // len(signal.table.names)), np.random.default_rng(0)
    train = [table[rng.permutation(len(table))[:most]] for table in train]
    weights = Pair(*(np.abs(table.weights) for table in train))
    aucs = np.array(
        [auc(Pair(*own), weights) for own in zip(*(t.values.T for t in train), strict=True)]
    )
    position = int(np.abs(aucs - 0.5).argmax())
    sign = 1 if aucs[position] >= 0.5 else -1
    scores = Pair(
        *(sign * data.part(samples, Part.TEST).values[:, position] for samples in classes)
    )
    bootstrap = Bootstrap(Pair(*(data.weights(samples, Part.TEST) for samples in classes)), seed)
    found = {"signal": signal.name, "column": signal.table.names[position]}
    return found | bootstrap.auc(scores).as_auc_fields()
