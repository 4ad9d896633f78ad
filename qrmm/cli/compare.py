from collections.abc import Mapping, Sequence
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
    table: options.Table = None,
    label: options.Label = None,
    background_label: options.BackgroundLabel = None,
    columns: options.Columns = None,
    drop: options.Drop = None,
    weight: options.Weight = None,
    missing: options.Missing = None,
    missing_value: options.MissingValue = None,
    table_selection: options.TableSelection = None,
    test_table: Annotated[list[str] | None, Option(help="Test on this; --table trains.")] = None,
    test_label: Annotated[str | None, Option(help="Its labels, if they are in a file.")] = None,
    split: Annotated[
        str | None, Option(help="A column of --table that says train, validation or test.")
    ] = None,
    test_background: Annotated[
        list[str] | None, Option(help="Test on this; --background trains.")
    ] = None,
    test_signal: Annotated[list[str] | None, Option(help="Test on this; --signal trains.")] = None,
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
    cross_section: Annotated[
        list[str] | None, Option(metavar="NAME=PB", help="A sample's cross section before cuts.")
    ] = None,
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
    settings = options.given(locals(), "assignments", "studies", "cross_section")
    settings |= options.assigned(assignments)
    settings["cross_sections"] = options.cross_sections(cross_section)

    from qrmm.report.tables import aucs

    files = studies or []
    if len({file.stem for file in files}) < len(files):
        raise InputError("Two studies have the same file name, so they would share a folder.")
    changes = [
        {"study": file, "out": out / file.stem if out and len(files) > 1 else out} for file in files
    ]
    _run([settings | own for own in changes] or [settings], aucs)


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

    from qrmm.classical.topics.subsets import SUBSETS
    from qrmm.report.tables import by_mixture, leading_words
    from qrmm.study.description import Study

    settings = _PAPER_SETTINGS | ({} if background or signal else _PAPER_SAMPLES) | given
    inputs = Study.parse({k: settings.get(k) for k in ("features", "observables")}, "topics")
    columns = [own.request.feature_set().names for _, own in inputs.setups()]
    masses = f"M_{SUBSETS[-1]}", "M_b1_b2_l1_l2"
    settings.setdefault("spectrum", [m for m in masses if all(m in names for names in columns)])
    _run([settings], leading_words, by_mixture)


def _run(studies: Sequence[Mapping[str, Any]], *tables: Any) -> None:
    from qrmm.report import run

    failures = []
    for settings in studies:
        try:
            done = run.compare(**settings, log=log)
        except run.IncompleteStudy as error:
            done = error.run
            failures.append(str(error))
        for table in (make(done) for make in tables):
            if table.rows:
                print_table(table.header, table.rows)
        for sentence in done["verdicts"].values():
            echo(sentence)
        for best in done["best_columns"]:
            echo("The best single column for {signal} is {column}, at {auc:.4f}.".format(**best))
        for warning in done["warnings"]:
            log(f"Warning: {warning}")
        echo(f"Report: {Path(done['folder'], run.REPORT)}")
    if failures:
        raise InputError(" ".join(failures))
