"""Figures of a comparison."""

import base64
import io
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.figure import Figure


def roc_figure(results: Sequence[Mapping[str, Any]]) -> Figure:
    """One signal's ROC curves, and the same as background rejection, which shows the tail."""
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    roc, rejection = figure.subplots(1, 2)
    for result in (r for r in results if r["backend"] in ("simulator", "classical")):
        background, signal = (np.array(result["roc"][key]) for key in ("background", "signal"))
        style = {"linestyle": "--" if result["backend"] == "classical" else "-"}
        roc.plot(background, signal, label=f"{result['model']}  {result['auc']:.4f}", **style)
        rejection.plot(signal[background > 0], 1 / background[background > 0], **style)
    roc.set(xlabel="Background efficiency", ylabel="Signal efficiency", xlim=(0, 1), ylim=(0, 1.01))
    rejection.set(
        xlabel="Signal efficiency", ylabel="Background rejection", xlim=(0, 1), yscale="log"
    )
    roc.legend(title="AUC", loc="lower right", frameon=False)
    return figure


def shots_figure(results: Sequence[Mapping[str, Any]]) -> Figure | None:
    """For each quantum model: exact, against shots, and on devices."""
    sampled = [result for result in results if result.get("cost", {}).get("shots")]
    if not sampled:
        return None
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    axes = figure.subplots()
    for position, model in enumerate(dict.fromkeys(result["model"] for result in sampled)):
        own, color = [result for result in results if result["model"] == model], f"C{position}"
        axes.axhline(own[0]["auc"], color=color, linestyle=":", label=f"{model}, exact")
        scan = [r for r in own if r["backend"].startswith("simulator_shots (")]
        shots, aucs = [r["cost"]["shots"] for r in scan], [r["auc"] for r in scan]
        axes.plot(shots, aucs, ".-", color=color, label=f"{model}, shot noise alone")
        for result, marker in zip(
            (r for r in own if r["cost"]["qubits"]), cycle("sD^v<>"), strict=False
        ):
            label = f"{model}, {result['backend']}".replace("$", r"\$")
            point = result["cost"]["shots"] or shots[-1], result["auc"]
            axes.plot(*point, marker, color=color, fillstyle="none", label=label)
    axes.set(xlabel="Shots", ylabel="AUC", xscale="log")
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def data_uri(figure: Figure) -> str:
    figure.savefig(buffer := io.BytesIO(), format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
