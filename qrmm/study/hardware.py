"""Scoring a model's events on a QPU, and setting the result beside a finished comparison."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from qrmm.circuits.backends.config import resolve_backend
from qrmm.circuits.backends.devices import fake_device
from qrmm.circuits.backends.experiments import Plan, plan
from qrmm.circuits.ibm.submission import Submission
from qrmm.core.errors import InputError, choose
from qrmm.core.outputs import write_text
from qrmm.core.table import FeatureTable
from qrmm.core.table_files import SCORES, read_table, write_table
from qrmm.learning.saving import load, save
from qrmm.study.backends import CLASSICAL
from qrmm.study.comparison import read_results
from qrmm.study.metrics import Bootstrap, Pair
from qrmm.study.plan import BACKGROUND_CLASSES, MULTI_CLASS
from qrmm.study.samples.dataset import join
from qrmm.study.training import score_table, signal_scores

_MODEL, _EVENTS, _RUN, _REFERENCES = "model.qrmm", "events.h5", "run.json", "references.h5"


@dataclass(frozen=True)
class Work:
    """A model and the events to score. `run` says where in a comparison they belong."""

    model: Any
    events: FeatureTable
    run: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not hasattr(self.model, "request"):
            raise InputError(
                f"{type(self.model).__name__} is classical, so it has no circuit to run."
            )
        if not len(self.events):
            raise InputError("There are no events to score.")

    @classmethod
    def from_run(
        cls, folder: Path, model: str, signal: str | None, n_events: int, seed: int
    ) -> "Work":
        """Test events of a comparison, drawn evenly from the background and one signal."""
        run = read_results(folder)
        rows = [r for r in run["results"] if r["task"] not in (MULTI_CLASS, BACKGROUND_CLASSES)]
        if not rows:
            raise InputError(f"{folder} holds no model with one score for each event.")
        name = choose(
            "signal", signal or rows[0]["signal"], {r["signal"].lower(): r["signal"] for r in rows}
        )
        rows = [r for r in rows if r["signal"] == name]
        chosen = choose("model of this run", model, {r["model"]: r for r in reversed(rows)})
        if "test_files" not in chosen:
            raise InputError(f"{model} is classical, so it has no circuit to run.")
        rivals = [r for r in rows if r["backend"] == CLASSICAL and r["setup"] == chosen["setup"]]
        rng, parts = np.random.default_rng(seed), []
        counts = {"the background": n_events - n_events // 2, f"the signal {name}": n_events // 2}
        for file, (label, count) in zip(chosen["test_files"], counts.items(), strict=True):
            tests = read_table(folder / file)
            if not 1 <= count <= len(tests):
                raise InputError(
                    f"--events {n_events} asks for {count} test events of {label}, "
                    f"which has {len(tests)}."
                )
            parts.append(tests[rng.permutation(len(tests))[:count]])
        about = {
            "folder": str(folder.resolve()),
            "model": chosen["model"],
            "model_file": chosen["model_file"],
            "signal": name,
            "background_events": len(parts[0]),
            "classical": {r["model"]: r["model_file"] for r in reversed(rivals)},
        }
        return cls(load(folder / chosen["model_file"]), join(parts)[0], about)

    @classmethod
    def stored_in(cls, submission: Submission) -> "Work | None":
        """None for a submission that the Python backend made."""
        folder = submission.folder
        if not (folder / _RUN).exists():
            return None
        return cls(
            load(folder / _MODEL),
            read_table(folder / _EVENTS),
            json.loads((folder / _RUN).read_text()),
        )

    def plan(self) -> Plan:
        return plan(self.model.request(self.events.values))

    def store_in(self, submission: Submission) -> None:
        """Keep all that fetching needs, so that the inputs may move or change meanwhile."""
        folder = submission.folder
        save(self.model, folder / _MODEL)
        self.events.write(folder / _EVENTS)
        if self.run and not (folder / _REFERENCES).exists():
            write_table([self._references(submission)], folder / _REFERENCES, SCORES)
        write_text(folder / _RUN, json.dumps(self.run))

    def _references(self, submission: Submission) -> FeatureTable:
        """The same events' scores from the other backends and the classical models."""
        config, name = submission.schedule.config, self.run["model"]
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
            scores[f"{name} {label}"] = signal_scores(
                self.model.set_params(backend=backend), self.events.values
            )
        self.model.set_params(backend="simulator")
        for other, file in self.run["classical"].items():
            scores[f"{other} classical"] = signal_scores(
                load(Path(self.run["folder"], file)), self.events.values
            )
        return replace(
            self.events, names=tuple(scores), values=np.column_stack(list(scores.values()))
        )

    def scores(self, submission: Submission) -> tuple[FeatureTable, np.ndarray]:
        """Those of the events that have finished, and a mask of which these are."""
        todo = self.plan()
        results = todo.arrange(submission.results(todo))
        finished = ~torch.isnan(results).any(dim=1).numpy()
        scores = self.model.scores_from(results[finished])
        return score_table(self.model, self.events[finished], scores), finished

    def comparison(
        self, submission: Submission, scores: FeatureTable, finished: np.ndarray
    ) -> dict[str, Any] | None:
        """AUCs of the hardware and of every reference, on the finished events."""
        is_signal = (np.arange(len(finished)) >= self.run["background_events"])[finished]
        weights = Pair(scores.weights[~is_signal], scores.weights[is_signal])
        if min(part.sum() for part in weights) <= 0:
            return None
        references = read_table(submission.folder / _REFERENCES, SCORES)[finished]
        columns = {f"{self.run['model']} {submission.schedule.device}": scores.values[:, 0]}
        columns |= dict(zip(references.names, references.values.T, strict=True))
        bootstrap, rows = Bootstrap(weights), []
        for label, values in columns.items():
            model, backend = label.split()
            auc = bootstrap.auc(Pair(values[~is_signal], values[is_signal]))
            rows.append({"model": model, "backend": backend, **auc.as_auc_fields()})
        schedule = submission.schedule
        return {
            "submission": submission.folder.name,
            "signal": self.run["signal"],
            "model_file": self.run["model_file"],
            "events": len(scores),
            "events_sent": len(finished),
            "device": schedule.device,
            "calibrated": schedule.calibrated,
            "shots": schedule.config.shots,
            "chains": schedule.chains,
            "qpu_seconds": sum(submission.state(chunk).seconds for chunk in schedule.chunks),
            "results": rows,
        }
