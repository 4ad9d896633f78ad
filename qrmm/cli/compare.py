from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from qrmm.cli import options
from qrmm.cli.output import log, print_table
from qrmm.core.errors import InputError

Out = Annotated[
    Path | None, Option(help="The run's folder; a run there is resumed.  [default: a new one]")
]
Seeds = Annotated[int | None, Option(help="How many training seeds.  [default: 1]")]
Fractions = Annotated[
    list[float] | None, Option(help="Train detectors on a mixture with this share of background.")
]
Spectrum = Annotated[
    list[str] | None, Option(help="A mass to watch for sculpting, such as mass_b1_b2.")
]

# The topic paper's protocol.
_PAPER_SAMPLES = {
    "background": {"ttbar": {"process": "ttbar", "events": 20_000, "seed": 201}},
    "signal": {
        "H→hh": {"process": "hhww", "mass": 1000, "events": 10_000, "seed": 12},
        "H→tt": {"process": "tt", "mass": 1000, "events": 10_000, "seed": 13},
    },
}
_PAPER_SETTINGS = {
    "title": "Topic models on unlabelled mixtures",
    "models": ["btm", "iforest", "vae"],
    "features": "subsets",
    "background_fraction": [0.5, 0.99],
}


def compare(
    studies: Annotated[
        list[Path] | None, Argument(help="Studies' TOML files, run in turn. Options change them.")
    ] = None,
    background: options.Background = None,
    signal: options.Signal = None,
    models: Annotated[list[str] | None, Option(help="[default: vqc,mlp,bdt]")] = None,
    out: Out = None,
    backend: Annotated[
        list[str] | None, Option(help="Also score the quantum models here: see `qrmm backends`.")
    ] = None,
    assignments: options.ModelOptions = None,
    size: Annotated[str | None, Option(help="One of the study's sizes, such as small.")] = None,
    seeds: Seeds = None,
    trials: Annotated[int | None, Option(help="Tuning trials for each supervised fit.")] = None,
    controls: Annotated[bool, Option("--controls", help="Add each quantum model's.")] = False,
    importance: Annotated[bool, Option("--importance", help="Rank the features.")] = False,
    training_events: Annotated[list[int] | None, Option(help="Repeat it to scan.")] = None,
    background_fraction: Fractions = None,
    spectrum: Spectrum = None,
    luminosity: Annotated[float | None, Option(help="In 1/fb, for S/B.")] = None,
    features: options.Kind = None,
    aggregation: options.Aggregation = None,
    slots: options.Slots = None,
    exclude: options.Exclude = None,
    extras: options.Extras = None,
    observables: options.Observables = None,
    selection: options.Selection = None,
    sqrt_s: options.SqrtS = None,
    layout: options.Layout = None,
    seed: options.Seed = None,
    allow_mismatch: options.AllowMismatch = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Train and test models on the same events. Without samples, use the bundled ones."""
    settings = options.given(locals(), "assignments", "studies") | options.assigned(assignments)

    from qrmm.report.tables import aucs

    if not studies:
        _run(settings, aucs)
    elif len({study.stem for study in studies}) < len(studies):
        raise InputError("Two studies have the same file name, so they would share a folder.")
    for study in studies or ():
        folder = {"out": out / study.stem} if out and studies != [study] else {}
        _run(settings | folder | {"study": study}, aucs)


def topics(
    background: options.Background = None,
    signal: options.Signal = None,
    models: Annotated[list[str] | None, Option(help="[default: btm,iforest,vae]")] = None,
    out: Out = None,
    background_fraction: Fractions = None,
    features: Annotated[str | None, Option(help="subsets or c46.  [default: subsets]")] = None,
    observables: options.Observables = None,
    scan_observables: Annotated[
        bool, Option("--scan-observables", help="Choose them on labelled validation events.")
    ] = False,
    assignments: options.ModelOptions = None,
    seeds: Seeds = None,
    spectrum: Spectrum = None,
    selection: options.Selection = None,
    sqrt_s: options.SqrtS = None,
    layout: options.Layout = None,
    seed: options.Seed = None,
    allow_mismatch: options.AllowMismatch = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Find a signal in mixtures with 50% and 99% background. Without samples, generate some."""
    given = options.given(locals(), "assignments") | options.assigned(assignments)

    from qrmm.classical.topics.subsets import DEFAULT_OBSERVABLES, SUBSETS, resolve_observables
    from qrmm.report.tables import by_mixture, leading_words

    settings = _PAPER_SETTINGS | ({} if background or signal else _PAPER_SAMPLES) | given
    used = resolve_observables(given.get("observables", DEFAULT_OBSERVABLES))
    if str(settings["features"]).lower() == "subsets":
        masses = [f"M_{SUBSETS[-1]}"] if "M" in used else []
        settings.setdefault("spectrum", [*masses, "mass_b1_b2_lep1_lep2"])
    _run(settings, leading_words, by_mixture)


def _run(settings: Mapping[str, Any], *tables: Any) -> None:
    from qrmm.report import run

    folder = run.run_folder(settings.get("out"), settings.get("study"), settings.get("size"))
    failure = None
    try:
        done = run.compare(**{**settings, "out": folder, "log": log})
    except run.IncompleteStudy as error:
        done, failure = error.run, error
    for table in (make(done) for make in tables):
        if table.rows:
            print_table(table.header, table.rows)
    for sentence in done["verdicts"].values():
        echo(sentence)
    for warning in done["warnings"]:
        log(f"Warning: {warning}")
    echo(f"Report: {folder / run.REPORT}")
    if failure:
        raise failure
