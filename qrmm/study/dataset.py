"""A study's samples, read, checked and split once for all models."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from qrmm.classical.features import iter_features
from qrmm.core import hdf5
from qrmm.core.table import FeatureTable
from qrmm.study.description import BUNDLED_BACKGROUND, BUNDLED_SIGNALS, Study, Training
from qrmm.study.samples import PARTS, Sample, check_comparable, name_samples

SPLIT = hdf5.Format("split", 1)


def read_samples(
    inputs: Training, backgrounds: Sequence[str], signals: Sequence[str]
) -> tuple[Sample, tuple[Sample, ...], list[str]]:
    """The background as one sample, the signals, and the mismatches that were allowed."""

    def read(name: str, patterns: list[str]) -> Sample:
        return Sample(
            name, FeatureTable.concatenate(iter_features(patterns, inputs.recipe, inputs.reading))
        )

    named = name_samples(backgrounds)
    background = read(" + ".join(named), [pattern for group in named.values() for pattern in group])
    found = tuple(read(*item) for item in name_samples(signals).items())
    return (
        background,
        found,
        check_comparable(background, found, allow_mismatch=inputs.allow_mismatch),
    )


def join(tables: Sequence[FeatureTable]) -> tuple[FeatureTable, np.ndarray]:
    """One table, and for each row the position of the table that it came from."""
    labels = np.repeat(np.arange(len(tables)), list(map(len, tables)))
    return FeatureTable.concatenate(tables), labels


@dataclass(frozen=True)
class Dataset:
    background: Sample
    signals: tuple[Sample, ...]
    parts: dict[Sample, np.ndarray]  # each event's position in PARTS
    warnings: tuple[str, ...]

    @classmethod
    def load(cls, study: Study) -> "Dataset":
        background, signals, warnings = read_samples(
            study, study.background or BUNDLED_BACKGROUND, study.signal or BUNDLED_SIGNALS
        )
        parts = {
            sample: sample.split(study.validation_fraction, study.test_fraction, study.seed)
            for sample in (background, *signals)
        }
        return cls(background, signals, parts, tuple(warnings))

    def part(self, sample: Sample, name: str) -> FeatureTable:
        return sample.table[self.parts[sample] == PARTS.index(name)]

    def labelled(self, signal: Sample | None, name: str) -> tuple[FeatureTable, np.ndarray]:
        """Background and signal events of one part, and their labels: 1 for signal."""
        tables = [self.part(sample, name) for sample in (self.background, signal) if sample]
        return join(tables)

    def describe(self) -> list[dict[str, Any]]:
        return [
            {
                "name": sample.name,
                "role": "background" if sample is self.background else "signal",
                "events": dict(zip(PARTS, np.bincount(parts).tolist(), strict=True)),
                "provenance": sample.table.provenance.to_dict(),
                "sources": [asdict(source) for source in sample.table.sources],
                "test_file": f"test/{position}.h5",
            }
            for position, (sample, parts) in enumerate(self.parts.items())
        ]

    def write(self, folder: Path) -> None:
        """The split, and the test events, from which hardware runs are drawn."""
        for sample, entry in zip(self.parts, self.describe(), strict=True):
            self.part(sample, "test").write(folder / entry["test_file"])
        with SPLIT.create(folder / "split.h5") as file:
            hdf5.write_header(file, {"samples": [s.name for s in self.parts], "parts": PARTS})
            for position, (sample, parts) in enumerate(self.parts.items()):
                hdf5.append(file, f"{position}/ids", sample.table.ids, compress=True)
                hdf5.append(file, f"{position}/part", parts, compress=True)
