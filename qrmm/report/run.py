"""A comparison from start to finish: run it, then write its results and report."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qrmm.core.errors import InputError
from qrmm.core.files import PathLike, Paths, find_files
from qrmm.core.outputs import write_text
from qrmm.core.parallel import workers
from qrmm.report.page import write_report
from qrmm.study.comparison import Log, read_results, run_study
from qrmm.study.description import Study
from qrmm.study.run_folder import REPORT, RESULTS, run_folder
from qrmm.study.study_file import overridden, read_study_file, with_sample_settings


class IncompleteStudy(InputError):
    """Some fits failed. `run` holds the results of the others, which are also on disk."""

    def __init__(self, run: dict[str, Any]) -> None:
        first, *others = run["failures"]
        more = f" ({len(others)} more failed: see the report.)" if others else ""
        super().__init__(f"{first}{more} All other results are kept.")
        self.run = run


def compare(
    study: PathLike | None = None,
    *,
    size: str | None = None,
    out: PathLike | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    log: Log | None = None,
    cross_sections: Mapping[str, float] | None = None,
    test_background: Paths | None = None,
    test_signal: Paths | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Do what `qrmm compare` does. Keywords change the `study` file's settings, if there is one.

    Returns the content of results.json, and its `folder`.
    """
    if study is not None:
        settings = overridden(read_study_file(study, size), settings)
    elif size is not None:
        raise InputError("A size belongs to a study's file. Give one, or set max_events.")
    tests = {"background": test_background, "signal": test_signal}
    description = Study.parse(
        with_sample_settings(settings, cross_sections or {}, tests), study or "compare"
    )
    origin = study and str(find_files(study)[0].resolve())
    name = "-".join(filter(None, [Path(study).stem, size])) if study else None
    with run_folder(out, name) as folder:
        earlier = read_results(folder) if (folder / RESULTS).exists() else {}
        if not out and (other := earlier.get("study_file")) not in (None, origin):
            raise InputError(f"{folder} holds the results of {other}. Choose a folder with --out.")
        if log:
            log(f"Writing to {folder}. If this stops, repeat it with --out {folder} to resume.")
        with workers(jobs, scheduler):
            run = run_study(description, folder, log)
        # Read again, as a fetch may have come in meanwhile.
        hardware = read_results(folder)["hardware"] if earlier else []
        run |= {"study_file": origin, "hardware": hardware}
        _write(run, folder)
    run["folder"] = str(folder)
    if run["failures"]:
        raise IncompleteStudy(run)
    return run


def add_hardware(folder: Path, comparison: dict[str, Any]) -> None:
    """Put a submission's results into the run that its events came from."""
    run = read_results(folder)
    if not (folder / comparison["model_file"]).exists():
        raise InputError(f"{folder} now holds another comparison, so its report was left as it is.")
    others = [entry for entry in run["hardware"] if entry["submission"] != comparison["submission"]]
    _write(run | {"hardware": [*others, comparison]}, folder)


def _write(run: dict[str, Any], folder: Path) -> None:
    write_text(folder / RESULTS, json.dumps(run, indent=1, default=str))
    write_report(run, folder / REPORT)
