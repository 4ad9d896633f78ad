"""Samples from one table with a column, or a file, of labels."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from qrmm.core.errors import InputError, unknown_name
from qrmm.core.files import find_files
from qrmm.core.table import FeatureTable
from qrmm.study.description import Training
from qrmm.study.samples.split import Part
from qrmm.tables.read import read_labels

MAX_CLASSES = 100
_BACKGROUND_LABELS = ("0", "-1", "b", "bg", "bkg", "background", "normal")
_PART_WORDS = {
    **dict.fromkeys(("train", "training"), Part.TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev"), Part.VALIDATION),
    **dict.fromkeys(("test", "testing"), Part.TEST),
}
# From files and the columns that are no features, to their table.
ReadTable = Callable[[Sequence[str], tuple[str, ...]], FeatureTable]


def labelled_classes(
    settings: Training, read: ReadTable
) -> dict[str, tuple[FeatureTable, np.ndarray | None]]:
    """Each class's rows and given parts, by sample name. The background comes first."""
    assert settings.label is not None
    table, labels = _with_labels(settings.table, settings.label, settings.split, read)
    parts = None
    if settings.split is not None:
        parts = _parts(read_labels(find_files(settings.table), settings.split), settings.split)
    if settings.test_table:
        if settings.test_label is None and Path(settings.label).is_file():
            raise InputError("The labels are in a file, so the test table needs a --test-label.")
        test_label = settings.test_label or settings.label
        test, test_labels = _with_labels(settings.test_table, test_label, None, read)
        parts = np.repeat(np.array([Part.TRAIN, Part.TEST], np.uint8), [len(table), len(test)])
        table, labels = FeatureTable.concatenate([table, test]), np.r_[labels, test_labels]

    background, *signals = _ordered_labels(labels, settings)
    names = {background: "background"}
    names |= {label: "signal" if len(signals) == 1 else f"class {label}" for label in signals}
    return {
        name: (table[labels == label], None if parts is None else parts[labels == label])
        for label, name in names.items()
    }


def _with_labels(
    patterns: Sequence[str], label: str, split: str | None, read: ReadTable
) -> tuple[FeatureTable, np.ndarray]:
    in_file = Path(label).is_file()
    table = read(patterns, tuple(filter(None, [None if in_file else label, split])))
    labels = (
        read_labels([Path(label)], None) if in_file else read_labels(find_files(patterns), label)
    )
    if len(labels) != len(table):
        raise InputError(
            f"{label} has {len(labels):,} labels, but {patterns[0]} has {len(table):,} rows."
        )
    if (labels == "").any():
        raise InputError(f"{patterns[0]}: entry {np.argmax(labels == '')} has no label in {label}.")
    return table, labels


def _ordered_labels(labels: np.ndarray, settings: Training) -> list[str]:
    found = np.unique(labels).tolist()
    if not 2 <= len(found) <= MAX_CLASSES:
        raise InputError(
            f"The label {settings.label} takes {len(found):,} different values. "
            f"It needs from 2 to {MAX_CLASSES}, one for each class."
        )
    if settings.background_label is not None:
        background = settings.background_label.strip().lower()
        background = {"false": "0", "true": "1"}.get(background, background).removesuffix(".0")
        if background not in found:
            raise InputError(unknown_name("background label", background, found))
    elif len(usual := [label for label in found if label in _BACKGROUND_LABELS]) == 1:
        background = usual[0]
    else:
        raise InputError(
            f"Which of the labels {', '.join(found[:12])} is the background? "
            "Say so with --background-label."
        )
    return [background, *(label for label in found if label != background)]


def _parts(words: np.ndarray, column: str) -> np.ndarray:
    found, position = np.unique(words, return_inverse=True)
    if unknown := [word for word in found.tolist() if word not in _PART_WORDS]:
        raise InputError(
            f"The column {column} holds {unknown[0]!r}. A split takes train, validation and test."
        )
    return np.array([_PART_WORDS[word] for word in found], np.uint8)[position]
