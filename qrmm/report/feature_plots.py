"""Pictures of the rapidity-mass matrix and of C46."""

from collections.abc import Iterable, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from qrmm.classical.layout import C46_NAMES, MatrixLayout
from qrmm.core.errors import InputError
from qrmm.core.table import FeatureTable


def moments(
    tables: Iterable[FeatureTable], *, second: bool = False
) -> tuple[tuple[str, ...], np.ndarray, np.ndarray]:
    """The names, the weighted means and, if asked for, the covariance, from a stream."""
    total, sums, products = 0.0, np.zeros(1), np.zeros((1, 1))
    for table in tables:
        total, sums = total + table.weights.sum(), sums + table.weights @ table.values
        if second:
            products = products + table.values.T * table.weights @ table.values
    if not total > 0:
        raise InputError(
            "There are no events to draw, or their weights do not add up to more than 0."
        )
    mean = sums / total
    return table.names, mean, products / total - np.outer(mean, mean) if second else products


def matrix_figure(matrix: np.ndarray, layout: MatrixLayout, title: str) -> Figure:
    figure, axes = _square(layout.labels, title)
    _show(figure, axes, matrix, "Cell value")
    _mark_types(axes, layout)
    return figure


def zones_figure(layout: MatrixLayout) -> Figure:
    figure, axes = _square(layout.labels, "The 46 zones")
    axes.imshow(layout.zones * 7 % 20, cmap="tab20", alpha=0.6)
    for zone in np.unique(layout.zones):
        row, column = np.argwhere(layout.zones == zone).mean(axis=0)
        turn = (
            90
            if C46_NAMES[zone].startswith("L")
            else -45
            if C46_NAMES[zone].startswith("ET")
            else 0
        )
        axes.text(column, row, C46_NAMES[zone], ha="center", va="center", fontsize=7, rotation=turn)
    _mark_types(axes, layout)
    return figure


def means_figure(means: Mapping[str, np.ndarray], names: Iterable[str]) -> Figure:
    figure = Figure(figsize=(12, 1.8 + 0.4 * len(means)), layout="constrained")
    axes = figure.subplots()
    _show(figure, axes, np.array(list(means.values())), "Mean")
    axes.set_aspect("auto")
    names = list(names)
    axes.set_xticks(range(len(names)), names, rotation=90, fontsize=8, parse_math=False)
    axes.set_yticks(range(len(means)), list(means), parse_math=False)
    return figure


def correlation_figure(covariance: np.ndarray, names: Iterable[str], title: str) -> Figure:
    figure, axes = _square(list(names), title)
    deviations = np.sqrt(np.diag(covariance).clip(min=0))
    deviations[deviations == 0] = np.nan  # a constant feature stays white
    image = axes.imshow(
        covariance / np.outer(deviations, deviations), cmap="coolwarm", vmin=-1, vmax=1
    )
    figure.colorbar(image, label="Pearson correlation", shrink=0.8)
    return figure


def _square(labels: Iterable[str], title: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(10, 9), layout="constrained")
    axes, labels = figure.subplots(), list(labels)
    axes.set_xticks(range(len(labels)), labels, rotation=90, fontsize=7, parse_math=False)
    axes.set_yticks(range(len(labels)), labels, fontsize=7, parse_math=False)
    axes.set_title(title, parse_math=False)
    return figure, axes


def _show(figure: Figure, axes: Axes, values: np.ndarray, label: str) -> None:
    top = values.max() if values.max() > 0 else 1.0
    image = axes.imshow(np.ma.masked_less_equal(values, 0), norm=LogNorm(top * 1e-5, top))
    figure.colorbar(image, label=label, shrink=0.8, extend="min")


def _mark_types(axes: Axes, layout: MatrixLayout) -> None:
    for edge in np.cumsum((1, *layout.slots[:-1])) - 0.5:
        axes.axhline(edge, color="grey", linewidth=0.6)
        axes.axvline(edge, color="grey", linewidth=0.6)
