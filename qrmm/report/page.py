"""The self-contained HTML report, and its plots and tables as files."""

import base64
import io
import json
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import jinja2
import matplotlib.style
import mplhep
from matplotlib import colormaps
from matplotlib.rcsetup import cycler

from qrmm.core.outputs import atomic_path, write_text
from qrmm.report.plots import MAX_FIGURES_OF_A_KIND, figures
from qrmm.report.tables import all_tables
from qrmm.study.analyse.circuit import CircuitFigures
from qrmm.study.results import Run

# mplhep's sizes are for one large plot on a page, and these have up to three in a row.
_SIZES = {
    **dict.fromkeys(("font.size", "xtick.labelsize", "ytick.labelsize"), 10),
    **{f"{axis}tick.major.size": 6 for axis in "xy"},
    **{f"{axis}tick.minor.size": 3 for axis in "xy"},
    "axes.labelsize": 11,
    "axes.linewidth": 1,
    "legend.fontsize": 9,
    "axes.prop_cycle": cycler(
        color=[*colormaps["tab10"](range(10)), *colormaps["Dark2"](range(8))]
    ),
}


def write_report(run: Run, path: Path) -> None:
    """The page for the content of a results.json, with `plots/` and `tables/` beside it."""
    folder, tables = path.parent, all_tables(run)
    # An earlier run's files must not pass for this one's, and the user's own must stay.
    manifest, written = folder / ".written", []
    earlier = manifest.read_text("utf-8").splitlines() if manifest.exists() else []
    for table in tables:
        for suffix, text in (("csv", table.to_csv()), ("tex", table.to_latex())):
            written.append(f"tables/qrmm-{table.name}.{suffix}")
            write_text(folder / written[-1], text)
    plots = list(_plots(run, folder))
    written += [name for name, _, _ in plots]
    for old in list(folder.glob("*/qrmm-*")):
        if (name := old.relative_to(folder).as_posix()) in earlier and name not in written:
            old.unlink()
    write_text(manifest, "\n".join(written))
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("qrmm.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    circuits = {
        result.entrant.name: CircuitFigures.of(result)
        for result in run.results
        if result.entrant.is_exact
    }
    page = templates.get_template("report.html").render(
        run=run,
        tables=tables,
        plots=plots,
        most_figures=MAX_FIGURES_OF_A_KIND,
        drawings={
            name: circuit.drawing
            for name, circuit in circuits.items()
            if circuit and circuit.drawing
        },
        settings=json.dumps(dict(run.study), indent=1, ensure_ascii=False),
    )
    write_text(path, page)


def _plots(run: Run, folder: Path) -> Iterator[tuple[str, str, str]]:
    """Write each figure as PDF. Yields the file's name, a caption, and SVG as a data URI."""
    with matplotlib.style.context([mplhep.style.ROOT, _SIZES]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Data has no positive values")
        for number, (caption, figure) in enumerate(figures(run.results), start=1):
            figure.suptitle(caption, parse_math=False, fontsize=11, x=0.01, ha="left")
            name = re.sub(r"[^a-z0-9]+", "-", caption.lower())[:80].strip("-")
            name = f"plots/qrmm-{number:02}-{name}.pdf"
            with atomic_path(folder / name) as scratch:
                figure.savefig(scratch, format="pdf", metadata={"CreationDate": None})
            figure.set_layout_engine("none")  # it is laid out now
            figure.savefig(buffer := io.BytesIO(), format="svg", metadata={"Date": None})
            yield (
                name,
                caption,
                f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}",
            )
