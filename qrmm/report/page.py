"""The self-contained HTML report."""

from collections.abc import Mapping
from typing import Any

import jinja2

from qrmm.report.plots import data_uri, roc_figure


def remark(details: Mapping[str, float]) -> str:
    """What a reader should know about one fit."""
    if "loss_floor" in details:
        return "loss {loss:.4g}, floor {loss_floor:.4g}".format(**details)
    return ""


def render(run: Mapping[str, Any]) -> str:
    """The page for the content of a results.json."""
    by_signal: dict[str, list[Any]] = {}
    for result in run["results"]:
        by_signal.setdefault(result["signal"], []).append(result)
    plots = {signal: data_uri(roc_figure(results)) for signal, results in by_signal.items()}
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("qrmm.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    return templates.get_template("report.html").render(run=run, plots=plots, remark=remark)
