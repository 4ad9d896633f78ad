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
    selection: options.Selection = None,
    sqrt_s: options.SqrtS = None,
) -> None:
    """Compute C46 or the full matrix for each event."""
    settings = options.given(locals(), "files", "out")

    from qrmm.classical.features import iter_features
    from qrmm.core.files import check_output, find_files
    from qrmm.core.progress import counted
    from qrmm.core.table import write_table
    from qrmm.study.description import Inputs

    inputs = Inputs.parse(settings, "features")
    check_output(out, find_files(files))
    chunks = iter_features(files, inputs.recipe, inputs.sqrt_s, inputs.selection)
    echo(f"Wrote {write_table(counted(chunks, 'features'), out):,} events to {out}")
