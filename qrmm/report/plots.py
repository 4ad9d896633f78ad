"""Figures of a comparison."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import cycle
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qrmm.study.backends import CLASSICAL, EXACT
from qrmm.study.plan import BACKGROUND_ONLY
from qrmm.study.verdict import describe_settings, row_label

Row = Mapping[str, Any]
Captioned = tuple[str, Figure]

MAX_FIGURES_OF_A_KIND = 12
_MAX_PANELS = 6


def figures(results: Sequence[Row]) -> Iterator[Captioned]:
    """Scans first, and then curves for each signal and setup."""
    exact = [row for row in results if row["backend"] in (EXACT, CLASSICAL)]
    yield from _scans(exact)
    for draw, rows in (
        (_curves, exact),
        (_shots, results),
        (_sculpting, exact),
        (_topics, exact),
        (_scores, [row for row in exact if row["task"] == BACKGROUND_ONLY]),
    ):
        groups = _grouped(rows, lambda row: _caption(row["signal"], row["task"], row["setup"]))
        if len(groups) > MAX_FIGURES_OF_A_KIND:  # each signal and task keeps its last setup
            kept = _grouped(rows, lambda row: (row["signal"], row["task"])).values()
            last = {_caption(r[-1]["signal"], r[-1]["task"], r[-1]["setup"]) for r in kept}
            groups = {caption: own for caption, own in groups.items() if caption in last}
        for caption, own in list(groups.items())[:MAX_FIGURES_OF_A_KIND]:
            yield from ((f"{name}: {caption}", figure) for name, figure in draw(own))


def _grouped(rows: Iterable[Row], key: Callable[[Row], Any]) -> dict[Any, list[Row]]:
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


def _line(row: Row) -> dict[str, Any]:
    return {"linestyle": "--" if row["backend"] == CLASSICAL else ":" if row["control_of"] else "-"}


def _curves(rows: Sequence[Row]) -> Iterator[Captioned]:
    figure, (roc, rejection, improvement) = _panels(3)
    for row in rows:
        background, signal = (np.array(row["roc"][key]) for key in ("background", "signal"))
        roc.plot(background, signal, label=f"{row_label(row)}  {row['auc']:.4f}", **_line(row))
        rejection.plot(signal[background > 0], 1 / background[background > 0], **_line(row))
        known = background >= row["significance_improvement"]["lowest_background_efficiency"]
        improvement.plot(signal[known], signal[known] / np.sqrt(background[known]), **_line(row))
    roc.set(xlabel="Background efficiency", ylabel="Signal efficiency", xlim=(0, 1), ylim=(0, 1.01))
    rejection.set(
        xlabel="Signal efficiency", ylabel="Background rejection", xlim=(0, 1), yscale="log"
    )
    improvement.set(xlabel="Signal efficiency", ylabel="Significance improvement", xlim=(0, 1))
    _legend(figure, roc)
    yield "ROC curves", figure


def _scans(rows: Sequence[Row]) -> Iterator[Captioned]:
    """AUC against each numeric setting that varies."""
    for key in dict.fromkeys(key for row in rows for key in row["settings"]):
        own = [row for row in rows if isinstance(row["settings"].get(key), Real)]

        def family(row: Row, key: str = key) -> str:
            mass = f"{row['settings'][key]:g}" if key == "mass" else ""
            return _caption(row["signal"].removesuffix(mass), row["task"], {})

        def curve(row: Row, key: str = key) -> str:
            others = {k: v for k, v in (row["setup"] | row["scanned_options"]).items() if k != key}
            return row_label({**row, "scanned_options": others})

        for caption, group in list(_grouped(own, family).items())[:MAX_FIGURES_OF_A_KIND]:
            values = sorted({row["settings"][key] for row in group})
            if len(values) < 2:
                continue
            figure, (axes,) = _panels(1)
            for label, points in _grouped(group, curve).items():
                points.sort(key=lambda row: row["settings"][key])
                x, auc, low, high = np.transpose(
                    [[r["settings"][key], r["auc"], r["auc_low"], r["auc_high"]] for r in points]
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


def _shots(rows: Sequence[Row]) -> Iterator[Captioned]:
    """For each quantum model: exact, against shots, and on devices."""
    if not any(row.get("cost", {}).get("shots") for row in rows):
        return
    figure, (axes,) = _panels(1)
    quantum = (row for row in rows if "cost" in row and not row["control_of"])
    models = _grouped(quantum, lambda row: row_label({**row, "backend": EXACT}))
    for position, (model, own) in enumerate(models.items()):
        color = f"C{position}"
        axes.axhline(own[0]["auc"], color=color, linestyle=":", label=f"{model}, exact")
        scan = sorted(
            (r["cost"]["shots"], r["auc"])
            for r in own
            if r["backend"].startswith("simulator_shots (")
        )
        axes.plot(*zip(*scan, strict=True), ".-", color=color, label=f"{model}, shot noise alone")
        on_devices = (row for row in own if row["cost"]["qubits"] and row["cost"]["shots"])
        for row, marker in zip(on_devices, cycle("sD^v<>"), strict=False):
            label = f"{model}, {row['backend']}"
            axes.plot(
                row["cost"]["shots"], row["auc"], marker, color=color, fillstyle="none", label=label
            )
    axes.set(xlabel="Shots", ylabel="AUC", xscale="log")
    _legend(figure, axes)
    yield "Shots and noise", figure


def _spectrum_axes(axes: Axes, name: str) -> None:
    in_gev = name.startswith(("M_", "pT_", "kT_")) or name.lower().startswith(("mass_", "pt_"))
    unit = " (GeV)" if in_gev else " (m/√s)" * name.startswith("m_")
    axes.set_xlabel(name + unit, parse_math=False)
    axes.set_ylabel("Share of events")


def _sculpting(rows: Sequence[Row]) -> Iterator[Captioned]:
    if not (names := list(rows[0]["sculpting"])):
        return
    figure, panels = _panels(len(names))
    for axes, name in zip(panels, names, strict=True):
        edges, before = (np.array(rows[0]["sculpting"][name][key]) for key in ("edges", "before"))
        axes.stairs(before / before.sum(), edges, fill=True, color="0.85", label="before the cut")
        for row in rows:
            after = np.array(row["sculpting"][name]["after"])
            axes.stairs(after / (after.sum() or 1), edges, label=row_label(row), **_line(row))
        _spectrum_axes(axes, name)
    _legend(figure, panels[0])
    yield "Background spectra after the cut", figure


def _topics(rows: Sequence[Row]) -> Iterator[Captioned]:
    for row in rows:
        if not (spectra := {k: v for k, v in row.get("topic_spectra", {}).items() if v}):
            continue
        figure, panels = _panels(len(spectra))
        for axes, (name, found) in zip(panels, spectra.items(), strict=True):
            for label, counts, color in zip(
                ("background", "signal"), found["true"], ("C0", "C1"), strict=True
            ):
                axes.stairs(
                    counts, found["edges"], fill=True, color=color, alpha=0.3, label=f"true {label}"
                )
            for topic, counts in zip(row["topics"], found["topics"], strict=True):
                label, color = ("signal topic", "C1") if topic["signal"] else ("other topic", "C0")
                axes.stairs(counts, found["edges"], color=color, linewidth=1.5, label=label)
            _spectrum_axes(axes, name)
            axes.set_yscale("log")
        _legend(figure, panels[0])
        yield f"Spectra by topic of {row_label(row)}", figure


def _scores(rows: Sequence[Row]) -> Iterator[Captioned]:
    """A detector's scores, such as its reconstruction loss."""
    rows = sorted(rows, key=lambda row: bool(row["control_of"]))[:_MAX_PANELS]
    figure, panels = _panels(len(rows))
    for axes, row in zip(panels, rows, strict=True):
        found = row["score_histogram"]
        for role, label in (("background", "background"), ("signal", row["signal"])):
            axes.stairs(found[role], found["edges"], label=label)
        axes.set_xlabel(f"Score of {row_label(row)}", parse_math=False)
        axes.set(ylabel="Share of events", xscale="log" if found["log"] else "linear")
    _legend(figure, panels[0])
    yield "Anomaly scores", figure
