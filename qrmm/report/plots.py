"""Figures of a comparison."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import cycle
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qrmm.study.analyse.curves import RocCurve, ScoreHistogram
from qrmm.study.analyse.sculpting import Sculpting
from qrmm.study.analyse.topics import Topics, TopicSpectra
from qrmm.study.results import BackendRole, Result, Task, describe_settings

Captioned = tuple[str, Figure]

MAX_FIGURES_OF_A_KIND = 12
_MAX_PANELS = 6


def figures(results: Sequence[Result]) -> Iterator[Captioned]:
    """Scans first, and then curves for each signal and setup."""
    exact = [row for row in results if row.entrant.is_exact]
    yield from _scans(exact)
    for draw, rows in (
        (_curves, exact),
        (_shots, results),
        (_sculpting, exact),
        (_topics, exact),
        (_scores, [row for row in exact if row.entrant.task is Task.BACKGROUND_ONLY]),
    ):
        groups = _grouped(
            rows, lambda row: _caption(row.entrant.signal, row.entrant.task, row.entrant.setup)
        )
        if len(groups) > MAX_FIGURES_OF_A_KIND:  # each signal and task keeps its last setup
            kept = _grouped(rows, lambda row: (row.entrant.signal, row.entrant.task)).values()
            last = {
                _caption(r[-1].entrant.signal, r[-1].entrant.task, r[-1].entrant.setup)
                for r in kept
            }
            groups = {caption: own for caption, own in groups.items() if caption in last}
        for caption, own in list(groups.items())[:MAX_FIGURES_OF_A_KIND]:
            yield from ((f"{name}: {caption}", figure) for name, figure in draw(own))


def _grouped(rows: Iterable[Result], key: Callable[[Result], Any]) -> dict[Any, list[Result]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups


def _caption(signal: str, task: str, settings: Mapping[str, Any]) -> str:
    return ", ".join(filter(None, [signal, task, describe_settings(settings)]))


def _panels(count: int, columns: int = 3) -> tuple[Figure, list[Axes]]:
    lines = -(-count // columns)
    figure = Figure(figsize=(11, 0.4 + 3.4 * lines), layout="constrained")
    return figure, [figure.add_subplot(lines, min(count, columns), n + 1) for n in range(count)]


def _legend(figure: Figure, axes: Axes) -> None:
    # Given by hand, as matplotlib would drop a label that starts with an underscore.
    drawn = [a for a in (*axes.lines, *axes.patches) if not str(a.get_label()).startswith("_child")]
    legend = figure.legend(drawn, [str(a.get_label()) for a in drawn], loc="outside right upper")
    for text in legend.get_texts():
        text.set_parse_math(False)


def _line(row: Result) -> dict[str, Any]:
    if row.entrant.control:
        return {"linestyle": ":"}
    return {"linestyle": "-" if row.entrant.quantum else "--"}


def _curves(rows: Sequence[Result]) -> Iterator[Captioned]:
    figure, (roc, rejection, improvement) = _panels(3)
    for row in rows:
        curve = RocCurve.of(row)
        assert curve is not None
        background, signal = np.array(curve.background), np.array(curve.signal)
        roc.plot(background, signal, label=f"{row.entrant.name}  {row.auc:.4f}", **_line(row))
        rejection.plot(signal[background > 0], 1 / background[background > 0], **_line(row))
        known = (background >= curve.reliable_from) & (background > 0)
        improvement.plot(signal[known], signal[known] / np.sqrt(background[known]), **_line(row))
    roc.set(xlabel="Background efficiency", ylabel="Signal efficiency", xlim=(0, 1), ylim=(0, 1.01))
    rejection.set(
        xlabel="Signal efficiency", ylabel="Background rejection", xlim=(0, 1), yscale="log"
    )
    improvement.set(xlabel="Signal efficiency", ylabel="Significance improvement", xlim=(0, 1))
    _legend(figure, roc)
    yield "ROC curves", figure


def _scans(rows: Sequence[Result]) -> Iterator[Captioned]:
    """AUC against each numeric setting that varies."""
    for key in dict.fromkeys(key for row in rows for key in row.entrant.settings):
        own = [row for row in rows if isinstance(row.entrant.settings.get(key), Real)]

        def family(row: Result, key: str = key) -> str:
            mass = f"{row.entrant.settings[key]:g}" if key == "mass" else ""
            return _caption(row.entrant.signal.removesuffix(mass), row.entrant.task, {})

        def curve(row: Result, key: str = key) -> str:
            others = {
                k: v
                for k, v in {**row.entrant.setup, **row.entrant.scanned_options}.items()
                if k != key
            }
            return row.entrant.name_with(others)

        for caption, group in list(_grouped(own, family).items())[:MAX_FIGURES_OF_A_KIND]:
            values = sorted({row.entrant.settings[key] for row in group})
            if len(values) < 2:
                continue
            figure, (axes,) = _panels(1)
            for label, points in _grouped(group, curve).items():
                points.sort(key=lambda row: row.entrant.settings[key])
                x, auc, low, high = np.transpose(
                    [[r.entrant.settings[key], r.auc, r.auc_low, r.auc_high] for r in points]
                )
                (line,) = axes.plot(x, auc, marker=".", label=label, **_line(points[0]))
                axes.fill_between(x, low, high, color=line.get_color(), alpha=0.12, linewidth=0)
            name = "mass (GeV)" if key == "mass" else key.replace("_", " ")
            wide = values[0] > 0 and values[-1] > 15 * values[0]
            axes.set(
                xlabel=name.capitalize().replace("gev", "GeV"),
                ylabel="AUC",
                xscale="log" if wide else "linear",
            )
            _legend(figure, axes)
            yield f"AUC against {name}: {caption}", figure


def _shots(rows: Sequence[Result]) -> Iterator[Captioned]:
    """For each quantum model: exact, against shots, and on devices."""
    if not any(row.cost and row.cost.shots for row in rows):
        return
    figure, (axes,) = _panels(1)
    quantum = (row for row in rows if row.cost and not row.entrant.control_of)
    models = _grouped(quantum, lambda row: row.entrant.name)
    for position, (model, own) in enumerate(models.items()):
        color = f"C{position}"
        axes.axhline(own[0].auc, color=color, linestyle=":", label=f"{model}, exact")
        scan = sorted(
            (r.cost.shots, r.auc)
            for r in own
            if r.cost and r.entrant.backend_role is BackendRole.SHOT_SCAN
        )
        axes.plot(*zip(*scan, strict=True), ".-", color=color, label=f"{model}, shot noise alone")
        on_devices = ((r, r.cost.shots) for r in own if r.cost and r.cost.qubits and r.cost.shots)
        for (row, shots), marker in zip(on_devices, cycle("sD^v<>"), strict=False):
            label = f"{model}, {row.entrant.backend}"
            axes.plot(shots, row.auc, marker, color=color, fillstyle="none", label=label)
    axes.set(xlabel="Shots", ylabel="AUC", xscale="log")
    _legend(figure, axes)
    yield "Shots and noise", figure


def _spectrum_axes(axes: Axes, name: str) -> None:
    in_gev = name.startswith(("M_", "pT_", "kT_")) or name.lower().startswith(("mass_", "pt_"))
    unit = " (GeV)" if in_gev else " (m/√s)" * name.startswith("m_")
    axes.set_xlabel(name + unit, parse_math=False)
    axes.set_ylabel("Share of events")


def _sculpting(rows: Sequence[Result]) -> Iterator[Captioned]:
    if not (first := Sculpting.of(rows[0])):
        return
    figure, panels = _panels(len(first))
    for axes, name in zip(panels, first, strict=True):
        edges, before = first[name].edges, np.array(first[name].before)
        axes.stairs(before / before.sum(), edges, fill=True, color="0.85", label="before the cut")
        for row in rows:
            after = np.array((Sculpting.of(row) or first)[name].after)
            axes.stairs(after / (after.sum() or 1), edges, label=row.entrant.name, **_line(row))
        _spectrum_axes(axes, name)
    _legend(figure, panels[0])
    yield "Background spectra after the cut", figure


def _topics(rows: Sequence[Result]) -> Iterator[Captioned]:
    for row in rows:
        if not (spectra := {k: v for k, v in (TopicSpectra.of(row) or {}).items() if v}):
            continue
        figure, panels = _panels(len(spectra))
        for axes, (name, found) in zip(panels, spectra.items(), strict=True):
            for label, counts, color in zip(
                ("background", "signal"), found.true, ("C0", "C1"), strict=True
            ):
                axes.stairs(
                    counts, found.edges, fill=True, color=color, alpha=0.3, label=f"true {label}"
                )
            for topic, counts in zip(Topics.of(row) or (), found.topics, strict=True):
                label, color = ("signal topic", "C1") if topic.signal else ("other topic", "C0")
                axes.stairs(counts, found.edges, color=color, linewidth=1.5, label=label)
            _spectrum_axes(axes, name)
            axes.set_yscale("log")
        _legend(figure, panels[0])
        yield f"Spectra by topic of {row.entrant.name}", figure


def _scores(rows: Sequence[Result]) -> Iterator[Captioned]:
    """A detector's scores, such as its reconstruction loss."""
    rows = sorted(rows, key=lambda row: bool(row.entrant.control_of))[:_MAX_PANELS]
    figure, panels = _panels(len(rows))
    for axes, row in zip(panels, rows, strict=True):
        found = ScoreHistogram.of(row)
        assert found is not None
        axes.stairs(found.background, found.edges, label="background")
        axes.stairs(found.signal, found.edges, label=row.entrant.signal)
        axes.set_xlabel(f"Score of {row.entrant.name}", parse_math=False)
        axes.set(ylabel="Share of events", xscale="log" if found.log else "linear")
    _legend(figure, panels[0])
    yield "Anomaly scores", figure
