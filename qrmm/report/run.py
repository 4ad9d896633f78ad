"""A comparison from start to finish: run it, then write its results and report."""

import json
from itertools import count
from pathlib import Path
from typing import Any

from qrmm.core.errors import InputError
from qrmm.core.files import PathLike, write_text
from qrmm.report.page import render
from qrmm.study.comparison import RESULTS, Log, read_results, run_study
from qrmm.study.description import Study

REPORT = "report.html"


def compare(
    *, out: PathLike | None = None, log: Log | None = None, **settings: Any
) -> dict[str, Any]:
    """Do what `qrmm compare` does, with its options as keywords. Returns results.json's content."""
    study = Study.parse(settings, "compare")
    folder = run_folder(out)
    run = run_study(study, folder, log)
    _write(run, folder)
    return run


def add_hardware(folder: Path, run_id: str, comparison: dict[str, Any]) -> None:
    """Put a submission's results into the run that its events came from."""
    run = read_results(folder)
    if run["run_id"] != run_id:
        raise InputError(f"{folder} now holds another comparison, so its report was left as it is.")
    others = [entry for entry in run["hardware"] if entry["submission"] != comparison["submission"]]
    _write(run | {"hardware": [*others, comparison]}, folder)


def _write(run: dict[str, Any], folder: Path) -> None:
    page = render(run)
    write_text(folder / RESULTS, json.dumps(run, indent=1, default=str))
    write_text(folder / REPORT, page)


def run_folder(out: PathLike | None) -> Path:
    """`out`, if writing there harms nothing but an earlier run. By default, a new folder."""
    if out is None:
        names = (Path(f"qrmm-run-{n}" if n > 1 else "qrmm-run") for n in count(1))
        return next(folder for folder in names if not folder.exists())
    folder = Path(out).expanduser()
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"The output {folder} is a file. Give a folder.")
    results = folder / RESULTS
    if not (results.exists() and b'"qrmm_version"' in results.read_bytes()[:100]):
        for path in (results, folder / REPORT):
            if path.exists():
                raise InputError(
                    f"{path} is not from qrmm, and would be replaced. Choose another --out."
                )
    return folder
