from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from qrmm.cli import options
from qrmm.cli.output import log


def train(
    model: Annotated[str, Argument(help="A model's name, such as vqc, qae or bdt.")],
    out: Annotated[Path, Option(help="The model file to write.")],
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
    backend: options.Backend = None,
    start_from: Annotated[Path | None, Option(help="A saved model to fine-tune.")] = None,
    assignments: options.ModelOptions = None,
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
) -> None:
    """Train one model on all events of the samples, and save it."""
    settings = options.given(locals(), "model", "out", "assignments", "start_from")

    from qrmm.core.errors import choose
    from qrmm.core.files import find_files
    from qrmm.learning.saving import MODEL_FILE, save
    from qrmm.study import training
    from qrmm.study.description import Training
    from qrmm.study.models import MODELS

    choose("model", model, MODELS)
    settings |= {"models": model, **options.assigned(assignments, model)}
    parsed = Training.parse(settings, "train")
    MODEL_FILE.check_output(out, find_files(start_from) if start_from else ())
    fitted = training.train(parsed, start_from, verbose=True)
    save(fitted, out)
    for name, value in training.fit_details(fitted).items():
        echo(f"{name.replace('_', ' ')}: {value:.4g}")
    echo(f"Wrote {out}")


def score(
    model: options.ModelFile,
    files: options.Files,
    out: Annotated[Path, Option(help="The scores to write: CSV if it ends in .csv, else HDF5.")],
    backend: options.Backend = None,
    selection: options.Selection = None,
    sqrt_s: options.SqrtS = None,
    layout: options.Layout = None,
    aggregation: options.StatedAggregation = None,
    columns: options.Columns = None,
    drop: options.Drop = None,
    weight: options.Weight = None,
    missing_value: options.MissingValue = None,
    table_selection: options.TableSelection = None,
    allow_mismatch: options.AllowMismatch = False,
) -> None:
    """Score each event with a saved model."""
    settings = options.given(locals(), "model", "files", "out", "backend", "allow_mismatch")

    from qrmm.core.files import find_files
    from qrmm.core.progress import counted
    from qrmm.core.table_files import SCORES, check_table_output, write_table
    from qrmm.learning.saving import load
    from qrmm.study.backends import describe_cost
    from qrmm.study.description import Inputs
    from qrmm.study.training import model_inputs, score_table, set_backend

    check_table_output(out, SCORES, find_files([model, *files]))
    fitted = load(model).set_params(verbose=True)
    if backend:
        set_backend(fitted, backend)
    tables = model_inputs(
        fitted, files, Inputs.parse(settings, "score"), allow_mismatch=allow_mismatch
    )
    if backend:
        first = next(tables)
        tables = chain([first], tables)
        if len(first):
            log(describe_cost(asdict(fitted.price(first.values[:1]))))
    scores = counted((score_table(fitted, table) for table in tables), "scores")
    echo(f"Wrote the scores of {write_table(scores, out, SCORES):,} events to {out}")
