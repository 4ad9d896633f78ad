"""The best that one column does alone. A model should beat it, and a leak shows here first."""

from collections.abc import Iterator, Sequence

import numpy as np

from qrmm.study.analyse.roc import Pair, auc
from qrmm.study.description import Inputs
from qrmm.study.plan.contenders import Contender
from qrmm.study.results import BestColumn
from qrmm.study.samples.dataset import Dataset
from qrmm.study.samples.sample import Sample
from qrmm.study.samples.split import Part

_CHOOSING_VALUES = 2**20


def best_columns(contenders: Sequence[Contender]) -> Iterator[BestColumn]:
    """For each set of inputs and each signal."""
    setups = {contender.dataset: contender.setup for contender in contenders}
    for data, setup in setups.items():
        of_inputs = {k: v for k, v in setup.items() if k in (*Inputs.model_fields, "inputs")}
        for signal in data.signals:
            yield BestColumn(signal.name, *_best_column(data, signal), of_inputs)


def _best_column(data: Dataset, signal: Sample) -> tuple[str, float]:
    """Chosen, with its direction, on training events. Its AUC is that on test events."""
    classes, names = (data.background, (signal,)), signal.table.names
    most, rng = max(2000, _CHOOSING_VALUES // len(names)), np.random.default_rng(0)
    tables = [data.part(samples, Part.TRAIN) for samples in classes]
    tables = [table[rng.permutation(len(table))[:most]] for table in tables]
    weights = Pair(*(np.abs(table.weights) for table in tables))
    columns = zip(*(table.values.T for table in tables), strict=True)
    aucs = np.array([auc(Pair(*column), weights) for column in columns])
    best = int(np.abs(aucs - 0.5).argmax())
    sign = 1 if aucs[best] >= 0.5 else -1
    scores = Pair(*(sign * data.part(samples, Part.TEST).values[:, best] for samples in classes))
    return names[best], auc(
        scores, Pair(*(data.weights(samples, Part.TEST) for samples in classes))
    )
