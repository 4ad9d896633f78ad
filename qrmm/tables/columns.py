"""Which of a table's columns are features, and which is the weight."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from qrmm.core.errors import InputError, unknown_name
from qrmm.tables.sheet import Sheet

NO_WEIGHT = "none"
# These match a name without its punctuation and letter case. They are defaults that the user can
# override. A comparison also judges each column by its values.
_WEIGHT = re.compile(r"(event|evt|sample|mc|gen)?weights?")
_LABEL = re.compile(r"(class)?labels?|target|class|issignal")
_MAYBE_LABEL = re.compile(r"y|sig(nal)?|issig|truth|(is)?(bkg|background)")
_BOOKKEEPING = re.compile(
    r"unnamed\d+|index|id|file|entry|inentry|(run|event|evt)(id|number|no|nr|num)?"
    r"|(process|sample|dataset)(id|name)?|dsid|(mc)?channelnumber|lumi(nosity)?block"
)


@dataclass(frozen=True)
class Columns:
    """What the user says of a table's columns. A number stands for a position, from 0."""

    features: tuple[str, ...] | None = None  # just these
    drop: tuple[str, ...] = ()
    weight: str | None = None
    usual_weight: str | None = None  # the weight, if the table has it and none is named
    reserved: tuple[str, ...] = ()  # read apart from the features, such as a label
    also: tuple[str, ...] = ()  # to be read whatever their names, if the table has them
    gaps_allowed: bool = False
    missing_value: float | None = None  # a number that stands for a gap
    one_class: bool = False  # whether a column of labels must hold a single one


@dataclass(frozen=True)
class Roles:
    features: tuple[str, ...]
    weight: str | None
    labels: tuple[str, ...]  # named like a label, and not otherwise used
    flags: tuple[str, ...]  # features that are labels too, if they hold just 0 and 1
    notes: tuple[str, ...]


def assign_roles(sheet: Sheet, asked: Columns) -> Roles:
    reserved = {find_column(sheet, name) for name in asked.reserved}
    dropped = {found for name in asked.drop if (found := lookup(sheet.names, name))}
    chosen = [find_column(sheet, name) for name in asked.features or ()]
    also = [name for name in asked.also if name in sheet.names]
    weight = _weight_column(sheet, asked, {*reserved, *dropped, *chosen, *also})
    if clash := sorted({*reserved, weight}.intersection(chosen), key=str):
        raise InputError(f"{clash[0]} is the label, the split or the weight, so it is no feature.")
    free = [name for name in sheet.names if name not in {*reserved, *dropped, weight}]
    labels = tuple(name for name in free if _is(_LABEL, name) and name not in (*chosen, *also))
    if asked.features is not None:
        features = dict.fromkeys(name for name in (*chosen, *also) if name not in dropped)
        return Roles(tuple(features), weight, labels, (), ())

    describing = [
        name
        for name in free
        if name not in also
        and (name in sheet.aside or name in labels or _is(_BOOKKEEPING, name) or _is(_WEIGHT, name))
    ]
    candidates = [name for name in free if name not in describing]
    wordy = [name for name in candidates if name not in also and not sheet.holds_numbers(name)]
    if len(wordy) == len(candidates):
        raise InputError(f"{sheet.path} has no feature columns.")
    notes = [
        f"these columns {reason}: {', '.join(names)}"
        for names, reason in (
            (describing, "are not features"),
            (wordy, "hold no numbers, so are left out"),
        )
        if names
    ]
    features = dict.fromkeys(name for name in candidates if name not in wordy)
    flags = tuple(name for name in features if _is(_MAYBE_LABEL, name) and name not in also)
    return Roles(tuple(features), weight, labels, flags, tuple(notes))


def lookup(names: Sequence[str], wanted: str) -> str | None:
    """The column of this name, in any letter case, or at this position."""
    if wanted in names:
        return wanted
    alike = [name for name in names if name.lower() == wanted.strip().lower()]
    if len(alike) == 1:
        return alike[0]
    if re.fullmatch(r"-?\d+", wanted) and -len(names) <= int(wanted) < len(names):
        return names[int(wanted)]
    return None


def find_column(sheet: Sheet, wanted: str) -> str:
    if (name := lookup(sheet.names, wanted)) is None:
        raise InputError(f"{sheet.path}: {unknown_name('column', wanted, sheet.names)}")
    return name


def _weight_column(sheet: Sheet, asked: Columns, taken: set[str]) -> str | None:
    if asked.weight is not None:
        return None if asked.weight.lower() == NO_WEIGHT else find_column(sheet, asked.weight)
    if asked.usual_weight in sheet.names:
        return asked.usual_weight
    weights = [name for name in sheet.names if _is(_WEIGHT, name) and name not in taken]
    if len(weights) > 1:
        raise InputError(
            f"{sheet.path} has the weights {' and '.join(weights)}. Choose one with --weight, "
            "and --drop the others."
        )
    return weights[0] if weights else None


def _is(kind: re.Pattern[str], name: str) -> bool:
    return bool(kind.fullmatch(re.sub(r"[\W_]", "", name.lower())))
