"""Figures of a comparison."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure


def roc_figure(results: Sequence[Mapping[str, Any]]) -> Figure:
    """One signal's ROC curves, and the same as background rejection, which shows the tail."""
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    roc, rejection = figure.subplots(1, 2)
    for result in results:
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


def data_uri(figure: Figure) -> str:
    figure.savefig(buffer := io.BytesIO(), format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
