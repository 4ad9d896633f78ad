"""What a fitted kernel is like, between validation events."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.spatial.distance import pdist, squareform

from qrmm.core.records import from_json, record, to_json
from qrmm.learning.estimators import Model
from qrmm.learning.kernel_machines import KernelMachine
from qrmm.study.analyse.analysis import Analysis, Cells, Section, number
from qrmm.study.fit.cells import Maker, Probe, Product
from qrmm.study.plan.contenders import Contender
from qrmm.study.score.scored import Scored

_EVENTS = 400
_WIDTHS = (0.25, 0.5, 1, 2, 4, 8, 16)  # of the RBF kernels, times the median squared distance
_RIDGE = 1e-3


@record
class Kernel:
    events: int
    mean: float
    variance: float
    target_alignment: float | None
    geometric_difference: float


class KernelFigures(Analysis[Kernel]):
    key, finding = "kernel", Kernel
    section = Section(
        "kernels",
        "Kernels",
        "Between validation events. A variance near zero means that the kernel has concentrated. A "
        "geometric difference far below √events means that an RBF kernel can learn the same.",
        once_per_model=True,
    )

    def probes(self, contender: Contender) -> Iterator[Probe]:
        if contender.study.controls and isinstance(contender.model.core(), KernelMachine):
            yield Probe(self.key, (), partial(_prepare, contender))

    def measure(self, scored: Scored) -> Kernel | None:
        product = scored.product(self.key) if scored.study.controls else None
        return None if product is None else from_json(Kernel, product.facts)

    def rows(self, finding: Kernel) -> list[Cells]:
        return [{k.replace("_", " ").capitalize(): number(v) for k, v in to_json(finding).items()}]


def kernel_figures(gram: np.ndarray, points: np.ndarray, y: np.ndarray) -> Kernel:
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
    return Kernel(
        n,
        float(between.mean()),
        float(between.var()),
        float((centred * target).sum() / norms) if norms else None,
        min(float(np.linalg.eigvalsh(one)[-1]) for one in differences) ** 0.5,
    )


def _centred(matrix: np.ndarray) -> np.ndarray:
    return matrix - matrix.mean(axis=0) - matrix.mean(axis=1, keepdims=True) + matrix.mean()


def _prepare(contender: Contender) -> Maker:
    most = _EVENTS // len(contender.classes)
    table, y = contender.dataset.some_validation_events(contender.classes, most)
    return partial(_figures, table.values, y)


def _figures(values: np.ndarray, y: np.ndarray, model: Model) -> Product:
    core, X = model.core(), np.asarray(model.core_inputs(values))
    assert isinstance(core, KernelMachine)
    return Product(facts=to_json(kernel_figures(core.gram(X), core.scaler_.transform(X), y)))
