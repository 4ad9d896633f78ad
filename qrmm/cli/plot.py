from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from qrmm.cli import options
from qrmm.core.errors import InputError, choose

KINDS = {kind: kind for kind in ("rmm", "zones", "c46", "correlation")}
_CREATOR = "Drawn by qrmm plot"  # by which a picture may later be replaced


def plot(
    kind: Annotated[str, Argument(help="rmm, zones, c46 (means by sample) or correlation.")],
    out: Annotated[Path, Option(help="The picture to write: .png, .pdf or .svg.")],
    files: Annotated[
        list[str] | None, Argument(help="For c46, each [NAME=]GLOB is a sample.")
    ] = None,
    event: Annotated[int | None, Option(help="For rmm: this entry, not the mean.")] = None,
    aggregation: options.Aggregation = None,
    slots: options.Slots = None,
    selection: options.Selection = None,
    sqrt_s: options.SqrtS = None,
    layout: options.Layout = None,
) -> None:
    """Draw a matrix, the 46 zones, mean C46 or its correlations."""
    settings = options.given(locals(), "kind", "out", "files", "event")

    from qrmm.classical.layout import DEFAULT_SLOTS, matrix_layout
    from qrmm.classical.reading import iter_features
    from qrmm.core.files import find_files
    from qrmm.core.outputs import atomic_path, check_output
    from qrmm.report import feature_plots as draw
    from qrmm.study.description import Inputs
    from qrmm.study.samples.naming import name_samples

    kind, samples = choose("plot", kind, KINDS), name_samples(files or [])
    choose("picture type", out.suffix, dict.fromkeys((".png", ".pdf", ".svg")))
    if bool(samples) == (kind == "zones") or (event is not None and kind != "rmm"):
        raise InputError("zones takes no files, the other plots need some, and --event is for rmm.")
    inputs = Inputs.parse(settings | ({"features": "rmm"} if kind == "rmm" else {}), "plot")
    shape, paths, title = (
        matrix_layout(inputs.slots or DEFAULT_SLOTS),
        [path for group in samples.values() for path in find_files(group)],
        " + ".join(samples),
    )
    check_output(out, "plot", lambda old: _CREATOR.encode() in old.read_bytes(), paths)
    tables = iter_features(paths, inputs.request, inputs.reading) if paths else iter(())
    if kind == "zones":
        figure = draw.zones_figure(shape)
    elif kind == "correlation":
        names, _, covariance = draw.moments(tables, second=True)
        figure = draw.correlation_figure(covariance, names, title)
    elif kind == "c46":
        found = {
            n: draw.moments(iter_features(p, inputs.request, inputs.reading))
            for n, p in samples.items()
        }
        if len(columns := {names for names, _, _ in found.values()}) > 1:
            raise InputError("The samples have different features.")
        figure = draw.means_figure(
            {name: mean for name, (_, mean, _) in found.items()}, columns.pop()
        )
    else:
        if event is None:
            cells, title = draw.moments(tables)[1], f"{title}, mean"
        else:
            matches = (row for table in tables for row in table.values[table.ids["entry"] == event])
            cells, title = next(matches, None), f"{title}, entry {event}"  # type: ignore[arg-type]
        if cells is None or len(cells) != shape.size**2:
            raise InputError(
                f"{title}: there is no such event, or no whole matrix, after the selection."
            )
        figure = draw.matrix_figure(cells.reshape(shape.size, -1), shape, title)
    with atomic_path(out) as scratch:
        figure.savefig(scratch, dpi=130, metadata={"Creator": _CREATOR})
    echo(f"Wrote {out}")
