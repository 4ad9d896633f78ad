import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, confirm, echo

from qrmm.cli import options
from qrmm.cli.output import log, print_table
from qrmm.core.errors import InputError, choose

if TYPE_CHECKING:
    from qrmm.circuits.ibm.submission import Submission

Id = Annotated[str | None, Argument(metavar="[ID]", help="A submission, as `qrmm jobs` lists it.")]


def submit(
    source: Annotated[Path, Argument(metavar="MODEL|RUN_DIR", help="A model, or a comparison.")],
    backend: Annotated[str, Option(help="ibm_NAME, ibm_least_busy or a TOML file.")],
    files: Annotated[list[str] | None, Argument(help="With a model: the events to score.")] = None,
    model: Annotated[str, Option(help="With a comparison: which model.")] = "vqc",
    signal: Annotated[str | None, Option(help="With a comparison.  [default: its first]")] = None,
    events: Annotated[
        int | None, Option(min=1, help="How many to draw.  [default: all of FILES, or 400]")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the cost, and send nothing.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask before sending.")] = False,
    resend: Annotated[
        bool, Option("--resend", help="Send failed or cancelled jobs again.")
    ] = False,
    selection: options.Selection = None,
    sqrt_s: options.SqrtS = None,
    layout: options.Layout = None,
    aggregation: options.StatedAggregation = None,
    table_selection: options.TableSelection = None,
    allow_mismatch: options.AllowMismatch = False,
) -> None:
    """Score events on IBM hardware. After any interruption, the same command resumes."""
    from qrmm.circuits.backends.config import resolve_backend
    from qrmm.circuits.backends.ibm import require_real_device
    from qrmm.circuits.ibm.account import Account
    from qrmm.circuits.ibm.submission import FAILED, UNSENT, Submission, check_budget
    from qrmm.study.description import Inputs
    from qrmm.workflows.hardware import HardwareTask

    config = resolve_backend(backend).config
    if not (dry_run and config.device and config.shots):
        require_real_device(config)
    if source.is_dir() == bool(files):
        raise InputError("Give a model and its event files, or a comparison's folder alone.")
    if files:
        reading = {"sqrt_s": sqrt_s, "selection": selection, "layout": layout}
        stated = {"aggregation": aggregation, "table_selection": table_selection}
        inputs = Inputs.parse(reading | stated, "submit")
        work = HardwareTask.from_files(
            source, files, inputs, events, config.seed, allow_mismatch=allow_mismatch
        )
    else:
        work = HardwareTask.from_run(source, model, signal, events or 400, config.seed)

    plan = work.plan()
    submission = Submission.for_plan(plan, config, Account())
    real = not submission.schedule.device.startswith("fake_")
    submission.refresh()
    chunks = submission.chunks_in(UNSENT, *(FAILED if resend else ()))
    if chunks:
        _print_cost(submission, chunks, len(work.events), config.budget_seconds, real)
    if dry_run:
        try:
            check_budget(sum(map(submission.schedule.seconds, chunks)), config.budget_seconds)
        except InputError as refusal:
            echo(f"Sending would be refused. {refusal}")
        echo("Dry run: nothing was sent.")
        return
    if chunks:
        submission.check_affordable(chunks, config.budget_seconds)
        if not yes and not sys.stdin.isatty():
            raise InputError("Nothing was sent. With no terminal to ask at, pass --yes.")
        yes = yes or confirm("Send?", abort=True)
    work.store_in(submission)
    sent = submission.send(plan, config.budget_seconds, resend=resend) if chunks else 0
    total = len(submission.schedule.chunks)
    echo(f"Submission {submission.folder.name}: sent {sent} of its {total} jobs now.")
    _report_failures(submission)
    echo(f"Collect the scores with: qrmm fetch {submission.folder.name} --out scores.h5")


def _print_cost(
    submission: "Submission", chunks: list[int], events: int, budget: float, real: bool
) -> None:
    from qrmm.circuits.backends.ibm import cost_of

    schedule, cost = submission.schedule, cost_of(submission.schedule)
    left = submission.account.seconds_left() if real else None
    rows = {
        "Events": f"{events:,}",
        "Copies in each shot": len(schedule.chains),
        "Circuits": f"{sum(map(schedule.circuits, chunks)):,}",
        "Shots each": f"{cost.shots:,}",
        "Jobs": len(chunks),
        "Depth": cost.depth,
        "Two-qubit gates in a copy": cost.two_qubit_gates,
        "Estimated QPU time": f"{sum(map(schedule.seconds, chunks)):,.0f} s",
        "Budget": f"{budget:g} s",
        "Quota left": "not known" if left is None else f"{left:,.0f} s",
    }
    print_table(("Device", schedule.device), rows.items())


def _report_failures(submission: "Submission") -> None:
    from qrmm.circuits.ibm.submission import FAILED

    failed = submission.chunks_in(*FAILED)
    for state in map(submission.state, failed):
        log(f"Job {state.job_id}: {state.status} {state.reason}")
    if failed:
        log("To send only those again, repeat the submit command with --resend.")


def _submissions(name: str | None) -> list["Submission"]:
    from qrmm.circuits.ibm.account import Account
    from qrmm.circuits.ibm.submission import Submission

    folders, account = Submission.folders(), Account()
    if name is not None:
        folders = [choose("submission", name, {folder.name: folder for folder in folders})]
    return [Submission.open(folder, account) for folder in folders]


def jobs(
    name: Id = None,
    cancel: Annotated[
        bool, Option("--cancel", help="Cancel the submission's waiting jobs.")
    ] = False,
) -> None:
    """Show the status and QPU usage of submissions or, given one, of its jobs."""
    if cancel and name is None:
        raise InputError("Name the submission to cancel: qrmm jobs ID --cancel")
    rows = []
    for submission in _submissions(name):
        if cancel:
            echo(f"Cancelled {submission.cancel()} jobs.")
        submission.refresh()
        states = [submission.state(chunk) for chunk in submission.schedule.chunks]
        if name is not None:
            listed = (
                (i, s.job_id or "", s.status, f"{s.seconds:g} s", s.reason)
                for i, s in enumerate(states)
            )
            print_table(("Chunk", "Job", "Status", "QPU time", ""), listed)
        tally = ", ".join(
            f"{n} {status.lower()}" for status, n in Counter(s.status for s in states).items()
        )
        used = sum(state.seconds for state in states)
        rows.append((submission.folder.name, submission.schedule.device, tally, f"{used:g} s"))
    print_table(("Submission", "Device", "Jobs", "QPU time"), rows)


def fetch(
    name: Id = None,
    out: Annotated[Path | None, Option(help="Where to write the scores: .csv or HDF5.")] = None,
    wait: Annotated[bool, Option("--wait", help="Wait until no job is queued or running.")] = False,
) -> None:
    """Download finished jobs and score their events. By default, of the newest submission."""
    from qrmm.circuits.backends.ibm import wait_for
    from qrmm.core.table_files import SCORES, write_table
    from qrmm.study.run_folder import REPORT
    from qrmm.workflows.compare import add_hardware
    from qrmm.workflows.hardware import HardwareTask

    if not (found := _submissions(name)):
        raise InputError("There is no submission to fetch. Make one with `qrmm submit`.")
    submission = found[-1]
    submission.refresh()
    if wait:
        wait_for(submission)
    _report_failures(submission)
    echo(f"Raw counts: {submission.folder}")
    if (work := HardwareTask.stored_in(submission)) is None:
        echo(
            "It came from a backend call, not from `qrmm submit`. Repeat that call for its results."
        )
        return
    scores, finished = work.scores(submission)
    echo(f"{len(scores):,} of {len(finished):,} events have finished.")
    if len(scores):
        write_table([scores], out := out or submission.folder / "scores.h5", SCORES)
        echo(f"Scores: {out}")
    if work.run and (comparison := work.comparison(submission, scores, finished)):
        rows = (
            (r.model, r.backend, f"{r.auc:.4f}", f"{r.auc_low:.4f} – {r.auc_high:.4f}")
            for r in comparison.results
        )
        print_table(("Model", "Backend", "AUC", "95% interval"), rows)
        add_hardware(Path(work.run.folder), comparison)
        echo(f"Report: {Path(work.run.folder, REPORT)}")
