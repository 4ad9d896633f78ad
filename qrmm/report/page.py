"""The self-contained HTML report."""

from collections.abc import Mapping
from typing import Any

import jinja2

from qrmm.report.plots import data_uri, roc_figure, shots_figure
from qrmm.study.backends import describe_cost


def remark(result: Mapping[str, Any]) -> str:
    """What a reader should know about one row of results."""
    if result.get("cost", {}).get("qubits"):
        return describe_cost(result["cost"])
    if "loss_floor" in result["details"] and result["backend"] == "simulator":
        return "loss {loss:.4g}, floor {loss_floor:.4g}".format(**result["details"])
    return ""


def render(run: Mapping[str, Any]) -> str:
    """The page for the content of a results.json."""
    by_signal: dict[str, list[Any]] = {}
    for result in run["results"]:
        by_signal.setdefault(result["signal"], []).append(result)
    plots = {
        signal: [data_uri(figure) for figure in (roc_figure(rows), shots_figure(rows)) if figure]
        for signal, rows in by_signal.items()
    }
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("qrmm.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    return templates.get_template("report.html").render(run=run, plots=plots, remark=remark)
