"""A study's samples, read, checked and split once for all models."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from qrmm.classical.features import read_features
from qrmm.core import hdf5
from qrmm.core.files import PathLike
from qrmm.core.table import FeatureTable
from qrmm.study.description import BUNDLED_BACKGROUND, BUNDLED_SIGNALS, Study
from qrmm.study.samples import PARTS, Sample, check_comparable, name_samples

SPLIT = hdf5.Format("split", 1)


@dataclass(frozen=True)
class Dataset:
    background: Sample
    signals: tuple[Sample, ...]
    parts: dict[Sample, np.ndarray]  # each event's position in PARTS
    warnings: tuple[str, ...]

    @classmethod
    def load(cls, study: Study) -> "Dataset":
        def read(name: str, patterns: list[str]) -> Sample:
            return Sample(
                name, read_features(patterns, study.recipe, study.sqrt_s, study.selection)
            )

        backgrounds = name_samples(study.background or BUNDLED_BACKGROUND)
        background = read(" + ".join(backgrounds), [p for ps in backgrounds.values() for p in ps])
        signals = tuple(
            read(*item) for item in name_samples(study.signal or BUNDLED_SIGNALS).items()
        )
        warnings = check_comparable(background, signals, allow_mismatch=study.allow_mismatch)
        parts = {
            sample: sample.split(study.validation_fraction, study.test_fraction, study.seed)
            for sample in (background, *signals)
        }
        return cls(background, signals, parts, tuple(warnings))

    def part(self, sample: Sample, name: str) -> FeatureTable:
        return sample.table[self.parts[sample] == PARTS.index(name)]

    def labelled(self, signal: Sample, name: str) -> tuple[FeatureTable, np.ndarray]:
        """Background and signal events of one part, and their labels: 1 for signal."""
        tables = [self.part(sample, name) for sample in (self.background, signal)]
        return FeatureTable.concatenate(tables), np.repeat([0, 1], list(map(len, tables)))

    def describe(self) -> list[dict[str, Any]]:
        return [
            {
                "name": sample.name,
                "role": "background" if sample is self.background else "signal",
                "events": dict(zip(PARTS, np.bincount(parts).tolist(), strict=True)),
                "provenance": sample.table.provenance.to_dict(),
                "sources": [asdict(source) for source in sample.table.sources],
            }
            for sample, parts in self.parts.items()
        ]

    def write_split(self, path: PathLike) -> None:
        with SPLIT.create(path) as file:
            hdf5.write_header(file, {"samples": [s.name for s in self.parts], "parts": PARTS})
            for position, (sample, parts) in enumerate(self.parts.items()):
                hdf5.append(file, f"{position}/ids", sample.table.ids, compress=True)
                hdf5.append(file, f"{position}/part", parts, compress=True)
