"""Scoring a model's events on a QPU, and setting the result beside a finished comparison."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np
import torch

from qrmm.circuits.backends.config import resolve_backend
from qrmm.circuits.backends.devices import fake_device
from qrmm.circuits.backends.experiments import Plan, plan
from qrmm.circuits.ibm.submission import Submission
from qrmm.circuits.models.base import CircuitModel
from qrmm.core.errors import InputError, choose
from qrmm.core.outputs import write_text
from qrmm.core.records import FrozenMap, from_json, record, to_json
from qrmm.core.table import FeatureTable
from qrmm.core.table_files import SCORES, read_table, write_table
from qrmm.learning.estimators import Model
from qrmm.learning.saving import load, save
from qrmm.study.analyse.auc import replicated_auc
from qrmm.study.analyse.bootstrap import Bootstrap
from qrmm.study.analyse.roc import Pair
from qrmm.study.description import Inputs
from qrmm.study.results import CLASSICAL, HardwareAuc, HardwareComparison, Task
from qrmm.study.results_file import read_results
from qrmm.study.samples.dataset import join
from qrmm.workflows.scoring import model_inputs, score_table

_MODEL, _EVENTS, _RUN, _REFERENCES = "model.qrmm", "events.h5", "run.json", "references.h5"


@record
class PlaceInRun:
    """Where in a comparison the events belong."""

    folder: str
    model: str
    model_file: str
    signal: str
    background_events: int
    classical: FrozenMap[str]  # each rival's model file


@dataclass(frozen=True)
class HardwareTask:
    """A model and the events to score."""

    model: Model
    events: FeatureTable
    run: PlaceInRun | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.model.core(), CircuitModel):
            name = type(self.model.core()).__name__
            raise InputError(f"{name} is classical, so it has no circuit to run.")
        if not len(self.events):
            raise InputError("There are no events to score.")

    @property
    def _core(self) -> CircuitModel:
        return cast(CircuitModel, self.model.core())

    @classmethod
    def from_files(
        cls,
        model_file: Path,
        files: list[str],
        inputs: Inputs,
        n_events: int | None,
        seed: int,
        *,
        allow_mismatch: bool,
    ) -> "HardwareTask":
        """All of the files' events, or a draw of `n_events`."""
        model = load(model_file)
        table = FeatureTable.concatenate(
            model_inputs(model, files, inputs, allow_mismatch=allow_mismatch)
        )
        return cls(
            model, table[np.sort(np.random.default_rng(seed).permutation(len(table))[:n_events])]
        )

    @classmethod
    def from_run(
        cls, folder: Path, model: str, signal: str | None, n_events: int, seed: int
    ) -> "HardwareTask":
        """Test events of a comparison, drawn evenly from the background and one signal."""
        several_scores = (Task.MULTI_CLASS, Task.BACKGROUND_CLASSES)
        rows = [r for r in read_results(folder).results if r.entrant.task not in several_scores]
        if not rows:
            raise InputError(f"{folder} holds no model with one score for each event.")
        signals = {r.entrant.signal.lower(): r.entrant.signal for r in rows}
        name = choose("signal", signal or rows[0].entrant.signal, signals)
        rows = [r for r in reversed(rows) if r.entrant.signal == name]  # so that the first wins
        chosen = choose("model of this run", model, {r.entrant.model.lower(): r for r in rows})
        if not chosen.test_files:
            raise InputError(f"{model} is classical, so it has no circuit to run.")
        if chosen.model_file is None:
            raise InputError(f"{model} could not be stored, so it cannot be run again.")
        rivals = {
            r.entrant.model: r.model_file
            for r in rows
            if r.entrant.backend == CLASSICAL
            and r.entrant.setup == chosen.entrant.setup
            and r.model_file
        }
        rng, parts = np.random.default_rng(seed), []
        counts = {"the background": n_events - n_events // 2, f"the signal {name}": n_events // 2}
        for file, (label, count) in zip(chosen.test_files, counts.items(), strict=True):
            tests = read_table(folder / file)
            if not 1 <= count <= len(tests):
                raise InputError(
                    f"--events {n_events} asks for {count} test events of {label}, "
                    f"which has {len(tests)}."
                )
            parts.append(tests[rng.permutation(len(tests))[:count]])
        place = PlaceInRun(
            str(folder.resolve()),
            chosen.entrant.model,
            chosen.model_file,
            name,
            len(parts[0]),
            rivals,
        )
        return cls(load(folder / chosen.model_file), join(parts)[0], place)

    @classmethod
    def stored_in(cls, submission: Submission) -> "HardwareTask | None":
        """None for a submission that the Python backend made."""
        folder = submission.folder
        if not (folder / _RUN).exists():
            return None
        place = json.loads((folder / _RUN).read_text())
        events = read_table(folder / _EVENTS)
        return cls(load(folder / _MODEL), events, from_json(PlaceInRun, place) if place else None)

    def plan(self) -> Plan:
        return plan(self._core.request(self.model.core_inputs(self.events.values)))

    def store_in(self, submission: Submission) -> None:
        """Keep all that fetching needs, so that the inputs may move or change meanwhile."""
        folder = submission.folder
        save(self.model, folder / _MODEL)
        self.events.write(folder / _EVENTS)
        if self.run and not (folder / _REFERENCES).exists():
            write_table([self._references(submission, self.run)], folder / _REFERENCES, SCORES)
        write_text(folder / _RUN, json.dumps(to_json(self.run) if self.run else {}))

    def _references(self, submission: Submission, run: PlaceInRun) -> FeatureTable:
        """The same events' scores from the other backends and the classical models."""
        config, name = submission.schedule.config, run.model
        twin = submission.schedule.device.replace("ibm_", "fake_")
        try:
            fake_device(twin)
        except InputError:
            twin = "fake_kingston"
        noisy = {
            "kind": "simulator",
            "device": twin,
            "shots": config.shots,
            "mitigation": config.mitigation,
        }
        scores = {}
        for label, backend in (("simulator", "simulator"), (twin, resolve_backend(noisy))):
            scores[f"{name} {label}"] = self.model.on_backend(backend).signal_scores(
                self.events.values
            )
        for other, file in run.classical.items():
            rival = load(Path(run.folder, file))
            scores[f"{other} {CLASSICAL}"] = rival.signal_scores(self.events.values)
        return replace(
            self.events, names=tuple(scores), values=np.column_stack(list(scores.values()))
        )

    def scores(self, submission: Submission) -> tuple[FeatureTable, np.ndarray]:
        """Those of the events that have finished, and a mask of which these are."""
        todo = self.plan()
        results = todo.arrange(submission.results(todo))
        finished = ~torch.isnan(results).any(dim=1).numpy()
        scores = self._core.scores_from(results[finished])
        return score_table(self.model, self.events[finished], scores), finished

    def comparison(
        self, submission: Submission, scores: FeatureTable, finished: np.ndarray
    ) -> HardwareComparison | None:
        """AUCs of the hardware and of every reference, on the finished events."""
        if self.run is None:
            return None
        is_signal = (np.arange(len(finished)) >= self.run.background_events)[finished]
        weights = Pair(scores.weights[~is_signal], scores.weights[is_signal])
        if min(part.sum() for part in weights) <= 0:
            return None
        references = read_table(submission.folder / _REFERENCES, SCORES)[finished]
        columns = {f"{self.run.model} {submission.schedule.device}": scores.values[:, 0]}
        columns |= dict(zip(references.names, references.values.T, strict=True))
        bootstrap, rows = Bootstrap.of(weights), []
        for label, values in columns.items():
            model, _, backend = label.rpartition(" ")
            auc = replicated_auc(Pair(values[~is_signal], values[is_signal]), bootstrap)
            rows.append(HardwareAuc(model, backend, *auc.estimate()))
        schedule = submission.schedule
        return HardwareComparison(
            submission.folder.name,
            self.run.signal,
            self.run.model_file,
            len(scores),
            len(finished),
            schedule.device,
            schedule.calibrated,
            schedule.config.shots,
            tuple(map(tuple, schedule.chains)),
            sum(submission.state(chunk).seconds for chunk in schedule.chunks),
            tuple(rows),
        )
