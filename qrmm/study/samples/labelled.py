"""Samples from one table with a column, or a file, of labels."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from qrmm.classical.stored_tables import stored_names
from qrmm.core.errors import InputError, unknown_name
from qrmm.core.files import find_files
from qrmm.core.table import FeatureTable
from qrmm.study.description import Training
from qrmm.study.samples.in_memory import column_in_memory, labels_in_memory
from qrmm.study.samples.sources import is_in_memory
from qrmm.study.samples.split import Part
from qrmm.tables.columns import lookup
from qrmm.tables.read import read_labels

MAX_CLASSES = 100
_BACKGROUND_LABELS = ("0", "-1", "b", "bg", "bkg", "background", "normal")
_PART_WORDS = {
    **dict.fromkeys(("train", "training"), Part.TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev"), Part.VALIDATION),
    **dict.fromkeys(("test", "testing"), Part.TEST),
}
# From files or data in memory, and the columns that are no features, to their table.
ReadTable = Callable[[Any, tuple[str, ...]], FeatureTable]


def labelled_classes(
    settings: Training, read: ReadTable
) -> dict[str, tuple[FeatureTable, np.ndarray | None]]:
    """Each class's rows and given parts, by sample name. The background comes first."""
    assert settings.label is not None
    table, labels = _with_labels(settings.table, settings.label, settings.split, read)
    parts = None
    if settings.split is not None:
        parts = _parts(_column(settings.table, settings.split), settings.split)
    if settings.test_table is not None:
        if settings.test_label is None and not _is_column(settings.table, settings.label):
            raise InputError("The labels are no column, so the test table needs a --test-label.")
        test_label = settings.label if settings.test_label is None else settings.test_label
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
    source: Any, label: Any, split: str | None, read: ReadTable
) -> tuple[FeatureTable, np.ndarray]:
    is_column = _is_column(source, label)
    table = read(source, tuple(filter(None, [label if is_column else None, split])))
    if is_column:
        labels = _column(source, label)
    else:
        labels = (
            read_labels([Path(label)], None) if isinstance(label, str) else labels_in_memory(label)
        )
    if (
        not is_column
        and len(labels) == len(table) + 1
        and labels[0] == "0"
        and isinstance(label, str)
    ):
        labels = labels[1:]  # pandas heads a column without a name with 0
    where = label if isinstance(label, str) else "label"
    what = "the table" if is_in_memory(source) else source[0]
    if len(labels) != len(table):
        raise InputError(f"{where} has {len(labels):,} labels, but {what} has {len(table):,} rows.")
    if (labels == "").any():
        raise InputError(f"Entry {np.argmax(labels == '')} of {what} has no label in {where}.")
    return table, labels


def _is_column(source: Any, label: Any) -> bool:
    """A column of that name wins over a file."""
    if not isinstance(label, str):
        return False
    if is_in_memory(source) or not Path(label).is_file():
        return True
    return lookup(stored_names(find_files(source)[0]), label) is not None


def _column(source: Any, name: str) -> np.ndarray:
    return (
        column_in_memory(source, name)
        if is_in_memory(source)
        else read_labels(find_files(source), name)
    )


def _ordered_labels(labels: np.ndarray, settings: Training) -> list[str]:
    found = np.unique(labels).tolist()
    if not 2 <= len(found) <= MAX_CLASSES:
        raise InputError(
            f"The labels take {len(found):,} different values. "
            f"They need from 2 to {MAX_CLASSES}, one for each class."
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
