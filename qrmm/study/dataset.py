"""A study's samples: read, weighted, checked and split once for all models."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from qrmm.classical.features import Features, holds_events, iter_features, with_columns
from qrmm.core.errors import InputError, unknown_name
from qrmm.core.files import find_files
from qrmm.core.table import FeatureTable
from qrmm.study.description import Study, Training
from qrmm.study.samples import PARTS, Sample, check_comparable
from qrmm.study.sources import SampleSource

logger = logging.getLogger("qrmm")


def read_samples(
    settings: Training, *, progress: bool = False
) -> tuple[list[Sample], list[Sample], list[str]]:
    """The backgrounds, the signals, and the mismatches that were allowed."""
    backgrounds, signals = (
        [_read(source, settings, progress) for source in sources]
        for sources in (settings.background, settings.signal)
    )
    known = [sample.cross_section is not None for sample in backgrounds]
    if len(backgrounds) > 1 and not any(known):
        logger.warning("The backgrounds have no cross sections, so their weights stay as they are.")
    for sample in (*backgrounds, *signals):
        needed = settings.luminosity or (sample in backgrounds and any(known))
        if needed and sample.cross_section is None:
            reason = "a luminosity is set" if settings.luminosity else "another background has one"
            raise InputError(f"{sample.name} needs a cross_section, as {reason}.")
    allowed = check_comparable(backgrounds, signals, allow_mismatch=settings.allow_mismatch)
    return backgrounds, signals, allowed


def _read(source: SampleSource, settings: Training, progress: bool) -> Sample:
    folder, most = Path(settings.sample_folder), settings.max_events
    paths = source.paths(folder, settings.sqrt_s, settings.selection, most, progress)
    how, recipe = replace(settings.reading, cross_section=source.cross_section), settings.recipe
    # Without a recipe, every column of a stored table is an input.
    inputs = (recipe or Features()).names
    watched = tuple(name for name in settings.spectrum if name not in inputs)
    watched = watched if recipe or holds_events(find_files(paths)[0]) else ()
    if watched:
        recipe = replace(recipe or Features(), extras=(*(settings.extras or ()), *watched))
    table = FeatureTable.concatenate(iter_features(paths, recipe, how))
    for name in set(settings.spectrum) - set(table.names):
        raise InputError(f"{source.name}: {unknown_name('spectrum', name, table.names)}")

    scale = 1.0 if source.cross_section else _own_scale(table)
    cross_section = scale and float(scale * table.weights.sum())
    if most is not None and most < len(table):
        rows = np.sort(np.random.default_rng(settings.seed).permutation(len(table))[:most])
        table = replace(table[rows], weights=table.weights[rows] * (len(table) / most))
    spectra = {name: table.values[:, table.names.index(name)].copy() for name in settings.spectrum}
    if watched and table.provenance.features:
        table = with_columns(table, inputs)
    return Sample(source.name, table, spectra, cross_section, source.group, source.mass)


def _own_scale(table: FeatureTable) -> float | None:
    """What turns the weights into pb, if qrmm generated the events and so knows."""
    details = [source.details for source in table.sources]
    origins = [
        origin["details"] for d in details for origin in d.get("made_from", [{"details": {}}])
    ]
    if not all("sum_of_weights" in d for d in details):
        return None
    if not all(
        "cross_section_pb" in d and d["settings"] == origins[0]["settings"] for d in origins
    ):
        return None
    cross_section = np.mean([d["cross_section_pb"] for d in origins])
    return cross_section / sum(d["sum_of_weights"] * d.get("weight_scale", 1) for d in details)


def join(tables: Sequence[FeatureTable]) -> tuple[FeatureTable, np.ndarray]:
    """One table, and for each row the position of the table that it came from."""
    labels = np.repeat(np.arange(len(tables)), list(map(len, tables)))
    return FeatureTable.concatenate(tables), labels


def combined(samples: Sequence[Sample], masks: Sequence[np.ndarray] | None = None) -> FeatureTable:
    """The samples, or the masked events of each, weighted by their cross sections."""
    tables = [s.table if masks is None else s.table[masks[i]] for i, s in enumerate(samples)]
    if len(tables) == 1:
        return tables[0]
    return FeatureTable.concatenate(
        replace(
            table, weights=table.weights * (sample.weight_scale * len(sample.table) / len(table))
        )
        for sample, table in zip(samples, tables, strict=True)
    )


Class = tuple[Sample, ...]  # samples that a model takes as one class


@dataclass(frozen=True, eq=False)
class Dataset:
    background: Class
    signals: tuple[Sample, ...]
    parts: dict[Sample, np.ndarray]  # each event's position in PARTS
    warnings: tuple[str, ...]

    @classmethod
    def load(cls, study: Study, *, progress: bool = False) -> "Dataset":
        backgrounds, signals, warnings = read_samples(study, progress=progress)
        parts = {
            sample: sample.split(study.validation_fraction, study.test_fraction, study.seed)
            for sample in (*backgrounds, *signals)
        }
        return cls(tuple(backgrounds), tuple(signals), parts, tuple(warnings))

    @property
    def groups(self) -> list[Class]:
        """The backgrounds, as the classes of a multi-class model."""
        found: dict[str, Class] = {}
        for sample in self.background:
            name = sample.group or sample.name
            found[name] = (*found.get(name, ()), sample)
        return list(found.values())

    def _masks(self, samples: Class, part: str) -> list[np.ndarray]:
        return [self.parts[sample] == PARTS.index(part) for sample in samples]

    def size(self, samples: Class, part: str) -> int:
        return sum(map(np.count_nonzero, self._masks(samples, part)))

    def part(self, samples: Class, part: str) -> FeatureTable:
        return combined(samples, self._masks(samples, part))

    def test_weights(self, samples: Class) -> np.ndarray:
        return np.concatenate([self._test_weights[sample] for sample in samples])

    @cached_property
    def _test_weights(self) -> dict[Sample, np.ndarray]:
        """Each sample's test events stand for all of it."""
        masks = {sample: self._masks((sample,), "test")[0] for sample in self.parts}
        return {s: s.table.weights[m] * (s.weight_scale / m.mean()) for s, m in masks.items()}

    def test_spectrum(self, samples: Class, name: str) -> np.ndarray:
        masks = self._masks(samples, "test")
        return np.concatenate([s.spectra[name][m] for s, m in zip(samples, masks, strict=True)])

    @cached_property
    def digests(self) -> dict[Sample, str]:
        """Each changes with anything in its sample that a model could notice."""
        return {
            s: joblib.hash([s.table.values, s.table.weights, s.table.names, s.weight_scale, parts])
            + joblib.hash(repr(s.table.provenance))
            for s, parts in self.parts.items()
        }

    def describe(self) -> list[dict[str, Any]]:
        return [
            {
                "name": sample.name,
                "role": "background" if sample in self.background else "signal",
                "events": dict(zip(PARTS, np.bincount(parts).tolist(), strict=True)),
                "cross_section_pb": sample.cross_section,
                "provenance": sample.table.provenance.to_dict(),
                "sources": [asdict(source) for source in sample.table.sources],
            }
            for sample, parts in self.parts.items()
        ]
