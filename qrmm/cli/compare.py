from pathlib import Path
from typing import Annotated

from typer import Option, echo

from qrmm.cli import options
from qrmm.cli.output import log, print_table


def compare(
    background: options.Background = None,
    signal: options.Signal = None,
    models: Annotated[list[str] | None, Option(help="[default: vqc,mlp,bdt]")] = None,
    out: Annotated[Path | None, Option(help="The run's folder.  [default: a new qrmm-run]")] = None,
    backend: Annotated[
        list[str] | None, Option(help="Also score the quantum models here: see `qrmm backends`.")
    ] = None,
    assignments: options.ModelOptions = None,
    features: options.Kind = None,
    aggregation: options.Aggregation = None,
    slots: options.Slots = None,
    exclude: options.Exclude = None,
    extras: options.Extras = None,
    selection: options.Selection = None,
    sqrt_s: options.SqrtS = None,
    layout: options.Layout = None,
    seed: options.Seed = None,
    allow_mismatch: options.AllowMismatch = False,
) -> None:
    """Train and test models on the same events. Without samples, use the bundled ones."""
    settings = options.given(locals(), "out", "assignments")

    from qrmm.report import run
    from qrmm.report.page import remark

    folder = run.run_folder(out)
    done = run.compare(out=folder, log=log, options=options.model_options(assignments), **settings)
    print_table(
        ("Signal", "Model", "Backend", "AUC", "95% interval", "Fit time", ""),
        (
            (
                *(result[key] for key in ("signal", "model", "backend")),
                f"{result['auc']:.4f}",
                f"{result['auc_low']:.4f} – {result['auc_high']:.4f}",
                f"{result['fit_seconds']:.1f} s",
                remark(result),
            )
            for result in done["results"]
        ),
    )
    for warning in done["warnings"]:
        log(f"Warning: {warning}")
    echo(f"Report: {folder / run.REPORT}")
