"""A run's results.json, in which each result is one flat object."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qrmm.core.errors import InputError
from qrmm.core.files import find_files, reading
from qrmm.core.outputs import write_text
from qrmm.core.records import from_json, to_json
from qrmm.study.analyse.catalogue import ANALYSES
from qrmm.study.results import CLASSICAL, EXACT, BackendRole, Entrant, Result, Run
from qrmm.study.run_folder import RESULTS

VERSION = 2
Json = dict[str, Any]


def write_results(run: Run, folder: Path) -> None:
    write_text(folder / RESULTS, json.dumps(as_json(run), indent=1))


def as_json(run: Run) -> Json:
    return {
        "qrmm_version": run.qrmm_version,
        "format_version": VERSION,
        **to_json(run, exclude={"results"}),
        "results": list(map(_flattened, run.results)),
        "failures": [failure.message for failure in run.failures],
        "tracebacks": list(map(to_json, run.failures)),
    }


def read_results(folder: Path) -> Run:
    (path,) = find_files(folder / RESULTS)
    with reading(path):
        content = json.loads(path.read_text("utf-8"))
        if content["format_version"] > VERSION:
            raise InputError(f"{path} is from qrmm {content['qrmm_version']}, in a newer format.")
        if content["format_version"] == 1:
            content = _of_version_1(content)
        results = list(map(_nested, content["results"]))
        return from_json(Run, content | {"results": results, "failures": content["tracebacks"]})


def _flattened(result: Result) -> Json:
    own = to_json(result, exclude={"entrant", "fit", "findings"})
    findings = {
        analysis.key: to_json(result.findings[analysis.key], kind=analysis.finding)
        for analysis in ANALYSES
        if analysis.key in result.findings
    }
    fit = {} if result.fit is None else to_json(result.fit, exclude_none=True)
    if result.cost is None:
        del own["cost"]
    return {**to_json(result.entrant), **own, **fit, "model_file": result.model_file, **findings}


def _nested(row: Json) -> Result:
    findings = {a.key: from_json(a.finding, row[a.key]) for a in ANALYSES if a.key in row}
    fit = row if "fit_seconds" in row else None
    return from_json(
        Result, row | {"entrant": from_json(Entrant, row), "fit": fit, "findings": findings}
    )


def _of_version_1(content: Json) -> Json:
    """Version 1 told a result's side, control and backend only by their names."""
    asked_for = {Path(name).stem.lower() for name in content["study"]["backend"]}
    rows = [row | _roles_of_version_1(row, asked_for) for row in content["results"]]
    for row in rows:
        if (purity := row["working_point"].get("purity")) and purity["value"] is not None:
            half = 1.96 * purity["error"]
            purity |= {"low": purity["value"] - half, "high": purity["value"] + half}
    tracebacks = [{"message": message} for message in content["failures"]]
    return content | {"results": rows, "tracebacks": tracebacks}


def _roles_of_version_1(row: Mapping[str, Any], asked_for: set[str]) -> Json:
    backend, role = row["backend"], BackendRole.VARIATION
    if backend in (EXACT, CLASSICAL):
        role = BackendRole.EXACT
    elif backend.lower() in asked_for:
        role = BackendRole.ASKED_FOR
    elif backend.startswith("simulator_shots ("):
        role = BackendRole.SHOT_SCAN
    control = row["model"].rpartition("-")[2] if row["control_of"] else None
    return {"quantum": backend != CLASSICAL, "backend_role": role, "control": control}
