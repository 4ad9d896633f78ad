"""Run a comparison: train every model on the same events, and test it on the same others."""

import json
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import joblib

import qrmm
from qrmm.circuits.backends.config import resolve_backend
from qrmm.core import hdf5
from qrmm.core.errors import InputError
from qrmm.core.files import find_files, reading
from qrmm.core.parallel import cores, on_cluster, parallel_map
from qrmm.core.progress import progress_bar
from qrmm.core.table_files import FEATURES
from qrmm.study.best_column import best_column
from qrmm.study.cells import Cell
from qrmm.study.description import Study
from qrmm.study.fitting import class_sizes, versions
from qrmm.study.metrics import Bootstrap, Pair
from qrmm.study.plan import Contender, plan
from qrmm.study.results import Result
from qrmm.study.run_folder import RESULTS, RUN_SCORES, SPLIT
from qrmm.study.samples.dataset import Class, Dataset
from qrmm.study.samples.split import PART_NAMES, Part
from qrmm.study.verdict import Entry, describe_settings, judge

RESULTS_VERSION = 1
Log = Callable[[str], None]

_EVENTS_WORTH_A_POOL = 30_000  # over all fits; for fewer, starting processes takes longer


def run_study(study: Study, folder: Path, log: Log | None = None) -> dict[str, Any]:
    """Returns the content of results.json. Models, scores and the split go into `folder`."""
    contenders = plan(study, progress=log is not None)
    cells = {own: [Cell(own, seed, folder) for seed in own.seeds] for own in contenders}
    failures = _fill([cell for group in cells.values() for cell in group], log)
    datasets = list(dict.fromkeys(own.dataset for own in contenders))
    with RUN_SCORES.create(folder / "scores.h5") as file:
        entries = list(_entries(cells, datasets, folder, file))
    _write_split(datasets, folder / "split.h5")
    differences, verdicts = judge(entries)
    return {
        "qrmm_version": qrmm.__version__,
        "format_version": RESULTS_VERSION,
        "verdicts": verdicts,
        "failures": failures,
        "warnings": list(dict.fromkeys(text for data in datasets for text in data.warnings)),
        "notes": list(dict.fromkeys(text for data in datasets for text in data.notes)),
        "best_columns": [best_column(d, s, study.seed) for d in datasets for s in d.signals],
        "study": study.model_dump(),
        "versions": _versions([entry.row.pop("versions", {}) for entry in entries]),
        "samples": [
            sample | {"inputs": position}
            for position, data in enumerate(datasets)
            for sample in data.describe()
        ],
        "results": [entry.row for entry in entries],
        "differences": differences,
    }


def _versions(of_fits: list[dict[str, str]]) -> dict[str, str]:
    """A resumed run can hold fits from before an upgrade."""
    return {
        name: " and ".join(sorted({now, *(own.get(name, now) for own in of_fits)}))
        for name, now in versions().items()
    }


def read_results(folder: Path) -> dict[str, Any]:
    (path,) = find_files(folder / RESULTS)
    with reading(path):
        run = json.loads(path.read_text("utf-8"))
        if run["format_version"] > RESULTS_VERSION:
            raise InputError(f"{path} is from qrmm {run['qrmm_version']}, in a newer format.")
    return run


def _fill(cells: Sequence[Cell], log: Log | None) -> list[str]:
    """Make and store what the cells lack. Returns a sentence for each one that failed."""
    todo = {cell.model_file: cell for cell in cells if cell.missing}
    if log and len(todo) < len(cells):
        log(f"{len(cells) - len(todo)} of {len(cells)} fits are finished already.")
    events = sum(sum(class_sizes(cell.contender, Part.TRAIN)) for cell in todo.values())
    spread = on_cluster() or (cores() > 1 and len(todo) > 1 and events >= _EVENTS_WORTH_A_POOL)
    # A QPU budget is kept by one process.
    spread &= not any(_uses_qpu(cell.contender) for cell in todo.values())
    work = (cell.work(verbose=bool(log) and not spread) for cell in todo.values())
    outcomes = (
        parallel_map(operator.call, work, ordered=False) if spread else map(operator.call, work)
    )
    failures = []
    with progress_bar("study", len(todo), "fits", show=bool(log)) as bar:
        for outcome in outcomes:
            cell = todo[outcome.model_file]
            cell.store(outcome)
            if outcome.error:
                failures.append(f"{_name(cell)} failed: {outcome.error}")
            if log:
                bar.clear()
                log(failures[-1] if outcome.error else f"Finished {_name(cell)}")
            bar.update()
    return sorted(failures)


def _uses_qpu(contender: Contender) -> bool:
    training = resolve_backend(contender.variant.options.get("backend", "simulator"))
    return any(b and b.config.kind == "ibm" for b in (training, *contender.backends))


def _name(cell: Cell) -> str:
    own = cell.contender
    seed = {"seed": cell.seed} if len(own.seeds) > 1 else {}
    signal = f" on {own.signals[0].name}" if len(own.signals) == 1 else ""
    settings = describe_settings(own.setup | own.variant.options | seed)
    return f"{own.variant.label}{signal}" + (f" ({settings})" if settings else "")


def _entries(
    cells: dict[Contender, list[Cell]], datasets: list[Dataset], folder: Path, scores: Any
) -> Iterator[Entry]:
    """The results, signal by signal. Their scores go into the open file `scores`."""

    @cache
    def test_file(data: Dataset, samples: Class) -> str:
        name = f"test/{joblib.hash([data.digests[sample] for sample in samples])[:16]}.h5"
        if not FEATURES.is_cached(folder / name):
            data.part(samples, Part.TEST).write(folder / name)
        return name

    @cache
    def stored_events(data: Dataset, samples: Class) -> str:
        name = f"events/{datasets.index(data)}-{list(data.parts).index(samples[0])}"
        for sample in samples:
            is_test = data.parts[sample] == Part.TEST
            hdf5.append(scores, f"{name}/ids", sample.table.ids[is_test])
        hdf5.append(scores, f"{name}/weights", data.weights(samples, Part.TEST))
        return name

    position, labels = 0, []
    for number in range(len(datasets[0].signals)):
        bootstraps: dict[Dataset, Bootstrap] = {}
        for own, group in cells.items():
            data, signal = own.dataset, own.dataset.signals[number]
            for backend in own.backends if signal in own.signals else ():
                if not (result := Result(group, signal, backend)).complete:
                    continue
                if data not in bootstraps:
                    bootstraps[data] = Bootstrap(result.weights, own.study.seed)
                row, auc = result.row(bootstraps[data], _scanned(own, cells))
                classes: tuple[Class, ...] = data.background, (signal,)
                if backend:  # hardware runs draw from these
                    row["test_files"] = [test_file(data, samples) for samples in classes]
                for role, samples, values in zip(Pair._fields, classes, result.scores, strict=True):
                    hdf5.append(scores, f"{position}/{role}/scores", values.T)
                    for name in ("ids", "weights"):
                        scores[f"{position}/{role}/{name}"] = scores[stored_events(data, samples)][
                            name
                        ]
                labels.append({key: row[key] for key in ("model", "signal", "backend", "settings")})
                yield Entry(position, row, auc, compared=not backend or backend.asked_for)
                position += 1
    hdf5.write_header(scores, {"results": json.loads(json.dumps(labels, default=str))})


def _scanned(contender: Contender, others: Any) -> list[str]:
    """The options in which this model's variants differ."""
    name, options = contender.variant.name, contender.variant.options
    variants = {own.variant for own in others if own.variant.name == name}
    return [key for key in options if any(v.options[key] is not options[key] for v in variants)]


def _write_split(datasets: Sequence[Dataset], path: Path) -> None:
    samples = [item for data in datasets for item in data.parts.items()]
    with SPLIT.create(path) as file:
        hdf5.write_header(file, {"samples": [s.name for s, _ in samples], "parts": PART_NAMES})
        for position, (sample, parts) in enumerate(samples):
            hdf5.append(file, f"{position}/ids", sample.table.ids, compress=True)
            hdf5.append(file, f"{position}/part", parts, compress=True)
