"""A comparison from start to finish: run it, then write its results and report."""

import json
from itertools import count
from pathlib import Path
from typing import Any

from qrmm.core.errors import InputError
from qrmm.core.files import PathLike, find_files, write_text
from qrmm.core.parallel import workers
from qrmm.report.page import write_report
from qrmm.study.comparison import RESULTS, Log, read_results, run_study
from qrmm.study.description import Study
from qrmm.study.study_file import overridden, read_study_file

REPORT = "report.html"
_OUTPUTS = (RESULTS, REPORT, "scores.h5", "split.h5", "plots", "tables")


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
    **settings: Any,
) -> dict[str, Any]:
    """Do what `qrmm compare` does. Keywords change the `study` file's settings, if there is one.

    Returns the content of results.json, and its `folder`.
    """
    if study is not None:
        settings = overridden(read_study_file(study, size), settings)
    elif size is not None:
        raise InputError("A size belongs to a study's file. Give one, or set max_events.")
    description = Study.parse(settings, study or "compare")
    folder = _run_folder(out, study, size)
    origin = study and str(find_files(study)[0].resolve())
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


def _run_folder(out: PathLike | None, study: PathLike | None, size: str | None) -> Path:
    """`out`, if writing there harms nothing but an earlier run.

    By default it is named after the study's file, so that the same command resumes, or it is new.
    """
    if out is None and study is None:
        names = (Path(f"qrmm-run-{n}" if n > 1 else "qrmm-run") for n in count(1))
        return next(folder for folder in names if not folder.exists())
    name = "-".join(filter(None, ["qrmm", Path(study or "").stem, size]))
    folder = Path(out or name).expanduser()
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"The output {folder} is a file. Give a folder.")
    results = folder / RESULTS
    if results.exists() and b'"qrmm_version"' in results.read_bytes()[:100]:
        return folder
    killed = any(folder.glob("cells/*.h5"))  # a run that may have got as far as its scores
    for path in (folder / name for name in (_OUTPUTS[:2] if killed else _OUTPUTS)):
        if path.exists():
            raise InputError(
                f"{path} is not from qrmm, and would be replaced. Choose another --out."
            )
    return folder
