"""Pictures of the rapidity-mass matrix and of C46."""

from collections.abc import Iterable, Mapping
from itertools import cycle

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
    kinds = [name.partition("_")[0] for name in C46_NAMES]
    colours = np.unique(kinds, return_inverse=True)[1]
    axes.imshow(colours[layout.zones], cmap="Set3", vmin=0, vmax=11)
    for zone in np.unique(layout.zones):
        row, column = np.argwhere(layout.zones == zone).mean(axis=0)
        turn = {"L": 90, "ET": -45}.get(kinds[zone], 0)
        size = 5 if kinds[zone] == "MET" else 6.5
        axes.text(
            column, row, C46_NAMES[zone], ha="center", va="center", fontsize=size, rotation=turn
        )
    _mark_types(axes, layout)
    return figure


def means_figure(means: Mapping[str, np.ndarray], names: Iterable[str]) -> Figure:
    """As a map, and above it as points, which show differences of less than a factor of two."""
    heights = 3, 0.3 + 0.3 * len(means)
    figure = Figure(figsize=(12, 1.5 + sum(heights)), layout="constrained")
    points, axes = figure.subplots(2, sharex=True, height_ratios=heights)
    lines = [
        points.plot(mean, marker, fillstyle="none")[0]
        for mean, marker in zip(means.values(), cycle("os^Dv"))
    ]
    for text in points.legend(lines, list(means)).get_texts():
        text.set_parse_math(False)
    values = np.array(list(means.values()))
    if values.min() >= 0 and values.any():
        points.set_yscale("log", nonpositive="mask")
    points.set_ylabel("Mean")
    points.grid(alpha=0.3)
    _show(figure, axes, values, "Mean")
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
