"""A piece of work for a QPU, kept in a folder so that nothing is lost or paid for twice.

Each chunk's tag is on disk before its job is sent. IBM's list of jobs with that tag is then the
truth about it, whenever the sender was killed and however often the client repeated the request.
"""

import fcntl
import hashlib
import json
import math
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from qiskit import qasm3

from qrmm.circuits.backends.config import BackendConfig
from qrmm.circuits.backends.experiments import Plan
from qrmm.circuits.exports import with_plain_names
from qrmm.circuits.ibm.account import Account, ServiceError, talking_to_ibm
from qrmm.circuits.ibm.counts import chunk_results, write_counts
from qrmm.circuits.ibm.schedule import Schedule
from qrmm.core.errors import InputError
from qrmm.core.outputs import write_text

UNSENT, FETCHED = "UNSENT", "FETCHED"
FAILED = ("ERROR", "CANCELLED", "LOST")
PENDING = ("RUNNING", "QUEUED", "INITIALIZING")
_PREFERENCE = ("DONE", *PENDING, *FAILED)  # among jobs with one tag
_SCHEDULE_FILE = "schedule.h5"

# Estimated QPU seconds that this process has sent. Budgets apply to the total, as a training
# loop or a comparison makes many submissions.
_sent_seconds: list[float] = []


def jobs_folder() -> Path:
    return Path(os.environ.get("QRMM_JOBS", "~/.qrmm/jobs")).expanduser()


@dataclass(frozen=True)
class ChunkState:
    attempt: int = 0
    status: str = UNSENT
    job_id: str | None = None
    seconds: float = 0.0  # charged, over all attempts that are over
    reason: str = ""


@dataclass
class Submission:
    folder: Path
    schedule: Schedule
    account: Account

    @classmethod
    def for_plan(
        cls, plan: Plan, config: BackendConfig, account: Account, label: str = ""
    ) -> "Submission":
        """The submission that this work already has, or a new one that is not yet on disk."""
        assert config.device is not None
        settings = config.model_dump_json(exclude={"budget_seconds", "max_circuits", "gradient"})
        digest = hashlib.sha256((label + settings).encode())
        for experiment in plan.experiments:
            digest.update(
                f"{qasm3.dumps(with_plain_names(experiment.circuit))}{experiment.qubits}".encode()
            )
        for values in plan.inputs:
            digest.update((values.detach().double().numpy().round(7) + 0.0).tobytes() + b"|")
        folder = jobs_folder() / digest.hexdigest()[:12]
        if (folder / _SCHEDULE_FILE).exists():
            return cls.open(folder, account)
        device = account.device(config.device, plan.experiments[0].circuit.num_qubits)
        return cls(folder, Schedule.make(plan, device, config), account)

    @classmethod
    def open(cls, folder: Path, account: Account) -> "Submission":
        return cls(folder, Schedule.read(folder / _SCHEDULE_FILE), account)

    @staticmethod
    def folders() -> list[Path]:
        """Of all submissions, the newest last."""
        found = jobs_folder().glob(f"*/{_SCHEDULE_FILE}")
        return [path.parent for path in sorted(found, key=lambda path: path.stat().st_mtime)]

    def state(self, chunk: int) -> ChunkState:
        path = self.folder / f"chunk-{chunk}.json"
        return ChunkState(**json.loads(path.read_text())) if path.exists() else ChunkState()

    def chunks_in(self, *statuses: str) -> list[int]:
        return [chunk for chunk in self.schedule.chunks if self.state(chunk).status in statuses]

    def refresh(self) -> None:
        """Learn each chunk's state from IBM, cancel duplicates, and download what is done."""
        if (self.folder / _SCHEDULE_FILE).exists():
            with self._lock():
                self._refresh()

    def check_affordable(self, chunks: Sequence[int], budget: float) -> None:
        seconds = sum(map(self.schedule.seconds, chunks))
        check_budget(seconds, budget)
        left = self.account.seconds_left()
        if left is not None and seconds > left:
            raise InputError(
                f"This needs about {seconds:.0f} s of QPU time, but the account has {left:.0f} s "
                "of its quota left."
            )

    def send(self, plan: Plan, budget: float, *, resend: bool = False) -> int:
        """Send the chunks that IBM does not have and, with `resend`, those that failed."""
        wanted = (UNSENT, *(FAILED if resend else ()))
        self.refresh()
        if not (chunks := self.chunks_in(*wanted)):
            return 0
        self.check_affordable(chunks, budget)
        with self._lock():
            if (path := self.folder / _SCHEDULE_FILE).exists():
                self.schedule = Schedule.read(path)  # another process may have been first
                self._refresh()
            else:
                self.schedule.write(path)
            chunks = self.chunks_in(*wanted)
            device = self.account.device(self.schedule.device)
            # IBM stops a job at its limit. Together, the limits stay within the budget.
            slack = (budget - sum(_sent_seconds)) / (sum(map(self.schedule.seconds, chunks)) or 1)
            try:
                for chunk in chunks:
                    self._send_chunk(plan, chunk, device, slack)
            finally:
                with suppress(ServiceError):
                    self._refresh()
        return len(chunks)

    def cancel(self) -> int:
        self.refresh()
        chunks = self.chunks_in(*PENDING)
        with talking_to_ibm("cancel the jobs"):
            for chunk in chunks:
                _cancel(self.account.service.job(self.state(chunk).job_id))
        self.refresh()
        return len(chunks)

    def results(self, plan: Plan) -> torch.Tensor:
        """(rows, plan.width), with NaN in the rows that have not been fetched."""
        results = torch.full((len(self.schedule.order), plan.width), np.nan, dtype=torch.float64)
        for chunk in self.chunks_in(FETCHED):
            results[self.schedule.rows(chunk)] = chunk_results(
                self._counts(chunk), plan, self.schedule
            )
        return results

    def _counts(self, chunk: int) -> Path:
        return self.folder / f"counts-{chunk}.h5"

    def _tag(self, chunk: int, attempt: int) -> str:
        return f"{self.schedule.tag}-{chunk}-{attempt}"

    def _record(self, chunk: int, state: ChunkState) -> None:
        write_text(self.folder / f"chunk-{chunk}.json", json.dumps(asdict(state)))

    @contextmanager
    def _lock(self) -> Iterator[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / "lock").open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def _send_chunk(self, plan: Plan, chunk: int, device: Any, slack: float) -> None:
        from qiskit_ibm_runtime import Sampler

        config, seconds, state = (
            self.schedule.config,
            self.schedule.seconds(chunk),
            self.state(chunk),
        )
        state = ChunkState(state.attempt + (state.status != UNSENT), seconds=state.seconds)
        self._record(chunk, state)
        options = {
            "max_execution_time": math.ceil(min(seconds * slack, 2 * seconds + 10, 3 * 3600)),
            "environment": {"job_tags": [self.schedule.tag, self._tag(chunk, state.attempt)]},
            "twirling": {"enable_gates": config.twirling, "enable_measure": config.twirling},
            "dynamical_decoupling": {"enable": config.dynamical_decoupling},
        }
        pubs = self.schedule.pubs(plan, chunk)
        _sent_seconds.append(seconds)
        with talking_to_ibm(f"send chunk {chunk} (the same command resumes)"):
            job = Sampler(device, options).run(pubs, shots=config.shots)
            self._record(chunk, replace(state, status="QUEUED", job_id=job.job_id()))
            # The client repeats a request that times out. Catch the copy before it can run.
            self._keep_one(self._jobs(self._tag(chunk, state.attempt)))

    def _jobs(self, tag: str) -> list[Any]:
        return self.account.service.jobs(job_tags=[tag], limit=None, descending=False)

    def _keep_one(self, jobs: list[Any]) -> tuple[Any, str]:
        statuses = [(job, job.status()) for job in jobs]
        statuses.sort(key=lambda pair: _PREFERENCE.index(pair[1]) if pair[1] in _PREFERENCE else 1)
        for job, status in statuses[1:]:
            if status in PENDING:
                _cancel(job)
        return statuses[0] if statuses else (None, "LOST")

    def _refresh(self) -> None:
        from qiskit_ibm_runtime.exceptions import RuntimeJobNotFound

        if not (open_chunks := self.chunks_in(UNSENT, "LOST", *PENDING)):
            return
        with talking_to_ibm("look up the jobs"):
            by_tag = defaultdict(list)
            # Opening the device selects the instance that has it, if the account has several.
            with suppress(ServiceError):
                self.account.device(self.schedule.device)
            for job in self._jobs(self.schedule.tag):
                for tag in job.tags:
                    by_tag[tag].append(job)
            for chunk in open_chunks:
                state = self.state(chunk)
                jobs = by_tag[self._tag(chunk, state.attempt)]
                if state.job_id and not jobs:
                    with suppress(RuntimeJobNotFound):
                        jobs = [self.account.service.job(state.job_id)]
                if jobs or state.job_id:
                    self._record(chunk, self._updated(chunk, state, jobs))

    def _updated(self, chunk: int, state: ChunkState, jobs: list[Any]) -> ChunkState:
        job, status = self._keep_one(jobs)
        if job is None:
            return replace(state, status=status, reason="IBM no longer has this job")
        if status not in ("DONE", *FAILED):
            return replace(
                state, status=status if status in PENDING else "QUEUED", job_id=job.job_id()
            )
        seconds = state.seconds + sum(copy.usage() or 0 for copy in jobs)
        if status == "DONE":
            about = {"job_id": job.job_id(), "timestamps": job.metrics().get("timestamps")}
            write_counts(self._counts(chunk), job.result(), self.schedule, chunk, about)
        reason = " ".join((job.error_message() or "").split())
        return ChunkState(
            state.attempt, FETCHED if status == "DONE" else status, job.job_id(), seconds, reason
        )


def check_budget(seconds: float, budget: float) -> None:
    sent = sum(_sent_seconds)
    if sent + seconds > budget:
        earlier = f", after {sent:.0f} s already sent" if sent else ""
        raise InputError(
            f"This needs about {seconds:,.0f} s of QPU time or more{earlier}, over the budget of "
            f"{budget:g} s. Use fewer events, shots or kernel landmarks, or raise budget_seconds "
            "in the backend's file."
        )


def _cancel(job: Any) -> None:
    from qiskit_ibm_runtime.exceptions import RuntimeInvalidStateError

    with suppress(RuntimeInvalidStateError):  # it has just finished
        job.cancel()
