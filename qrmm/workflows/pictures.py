"""Pictures of matrices and of C46."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from qrmm.classical.layout import DEFAULT_SLOTS, MatrixLayout, matrix_layout
from qrmm.classical.reading import iter_features
from qrmm.core.errors import InputError, choose
from qrmm.core.files import Paths, find_files
from qrmm.core.outputs import atomic_path, check_output
from qrmm.core.table import FeatureTable
from qrmm.report import feature_plots as draw
from qrmm.study.description import Inputs
from qrmm.study.samples.naming import name_samples

_KINDS = {kind: kind for kind in ("rmm", "zones", "c46", "correlation")}
_CREATOR = "Drawn by qrmm plot"  # by which a picture may later be replaced


def write_picture(
    kind: str, files: Sequence[str], out: Path, inputs: Inputs, event: int | None
) -> None:
    kind, samples = choose("plot", kind, _KINDS), name_samples(files)
    choose("picture type", out.suffix, dict.fromkeys((".png", ".pdf", ".svg")))
    if bool(samples) == (kind == "zones") or (event is not None and kind != "rmm"):
        raise InputError("zones takes no files, the other plots need some, and --event is for rmm.")
    paths = [path for group in samples.values() for path in find_files(group)]
    check_output(out, "plot", lambda old: _CREATOR.encode() in old.read_bytes(), paths)
    layout, title = matrix_layout(inputs.slots or DEFAULT_SLOTS), " + ".join(samples)
    if kind == "zones":
        figure = draw.zones_figure(layout)
    elif kind == "correlation":
        names, _, covariance = draw.moments(_tables(paths, inputs), second=True)
        figure = draw.correlation_figure(covariance, names, title)
    elif kind == "c46":
        figure = _means(samples, inputs)
    else:
        matrices = _tables(paths, inputs.model_copy(update={"features": "rmm"}))
        figure = _matrix(matrices, layout, title, event)
    with atomic_path(out) as scratch:
        figure.savefig(scratch, dpi=130, metadata={"Creator": _CREATOR})


def _tables(paths: Paths, inputs: Inputs) -> Iterator[FeatureTable]:
    return iter_features(paths, inputs.request, inputs.reading)


def _means(samples: Mapping[str, list[str]], inputs: Inputs) -> Figure:
    moments = {name: draw.moments(_tables(paths, inputs)) for name, paths in samples.items()}
    if len(columns := {names for names, _, _ in moments.values()}) > 1:
        raise InputError("The samples have different features.")
    return draw.means_figure({name: mean for name, (_, mean, _) in moments.items()}, columns.pop())


def _matrix(
    tables: Iterator[FeatureTable], layout: MatrixLayout, title: str, event: int | None
) -> Figure:
    if event is None:
        cells, title = draw.moments(tables)[1], f"{title}, mean"
    else:
        matches = (row for table in tables for row in table.values[table.ids["entry"] == event])
        cells, title = next(matches, None), f"{title}, entry {event}"  # type: ignore[arg-type]
    if cells is None or len(cells) != layout.size**2:
        raise InputError(
            f"{title}: there is no such event, or no whole matrix, after the selection."
        )
    return draw.matrix_figure(cells.reshape(layout.size, -1), layout, title)
