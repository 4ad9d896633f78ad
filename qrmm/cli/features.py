from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option, echo

from qrmm.cli import options


def features(
    files: options.Files,
    out: Annotated[Path, Option(help="The table to write: CSV if it ends in .csv, else HDF5.")],
    features: options.Kind = None,
    aggregation: options.Aggregation = None,
    slots: options.Slots = None,
    exclude: options.Exclude = None,
    extras: options.Extras = None,
    observables: options.Observables = None,
    selection: options.Selection = None,
    sqrt_s: options.SqrtS = None,
    layout: options.Layout = None,
    cross_section: Annotated[
        float | None, Option(help="In pb: what the weights add up to before cuts.")
    ] = None,
    luminosity: Annotated[
        float | None, Option(help="In 1/fb: makes the weights expected events.")
    ] = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Compute C46 or the full matrix for each event."""
    settings = options.given(
        locals(), "files", "out", "cross_section", "luminosity", "jobs", "scheduler"
    )

    from qrmm.classical.features import iter_features
    from qrmm.core.files import check_output, find_files
    from qrmm.core.parallel import workers
    from qrmm.core.progress import counted
    from qrmm.core.table import write_table
    from qrmm.study.description import Inputs

    inputs = Inputs.parse(settings, "features")
    check_output(out, find_files(files))
    how = replace(inputs.reading, cross_section=cross_section, luminosity=luminosity)
    with workers(jobs, scheduler):
        chunks = iter_features(files, inputs.recipe, how)
        echo(f"Wrote {write_table(counted(chunks, 'features'), out):,} events to {out}")
