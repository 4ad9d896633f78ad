"""From a study's description to its samples, each read and weighted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from qrmm.classical.feature_sets import feature_set
from qrmm.classical.reading import iter_features, require_known_columns
from qrmm.core.errors import InputError, unknown_name
from qrmm.core.normalisation import Rate
from qrmm.core.table import FeatureTable
from qrmm.study.description import Training
from qrmm.study.samples.generated import generated_file
from qrmm.study.samples.labelled import labelled_classes
from qrmm.study.samples.sample import Sample
from qrmm.study.samples.sources import SampleSource
from qrmm.study.samples.split import Part


@dataclass(frozen=True)
class SampleReader:
    settings: Training
    progress: bool = False

    def read(self) -> tuple[list[Sample], list[Sample]]:
        """The backgrounds and the signals."""
        settings = self.settings
        sources = (*settings.background, *settings.signal)
        given = [settings.table, *(source.files for source in sources)]
        if settings.drop and any(given):
            require_known_columns(settings.drop, filter(None, given), settings.request)
        if settings.table:
            classes = labelled_classes(settings, self._labelled_table)
            samples = [self._sample(name, *found) for name, found in classes.items()]
            return samples[:1], samples[1:]
        samples = list(map(self._from_source, sources))
        return samples[: len(settings.background)], samples[len(settings.background) :]

    def _labelled_table(self, patterns: Sequence[str], reserved: tuple[str, ...]) -> FeatureTable:
        settings = self.settings
        columns = replace(settings.table_columns, reserved=reserved)
        chunks = iter_features(patterns, settings.request, settings.reading, columns)
        return FeatureTable.concatenate(chunks)

    def _from_source(self, source: SampleSource) -> Sample:
        settings = self.settings
        rate = Rate(source.cross_section, sum_of_weights=source.sum_of_weights)
        columns = replace(settings.table_columns, one_class=True)
        paths = (*self._paths(source), *source.test_files)
        chunks = iter_features(
            paths, settings.request, replace(settings.reading, rate=rate), columns
        )
        table, parts = FeatureTable.concatenate(chunks), None
        if source.test_files:
            tests = iter_features(source.test_files, settings.request, settings.reading, columns)
            n_test = sum(map(len, tests))
            sizes = [len(table) - n_test, n_test]
            parts = np.repeat(np.array([Part.TRAIN, Part.TEST], np.uint8), sizes)
        return replace(
            self._sample(source.name, table, parts), group=source.group, mass=source.mass
        )

    def _paths(self, source: SampleSource) -> Sequence[str | Path]:
        if source.files:
            return source.files
        settings = self.settings
        folder, most = Path(settings.sample_folder), settings.max_events
        return [
            generated_file(
                source, folder, settings.sqrt_s, settings.selection, most, progress=self.progress
            )
        ]

    def _sample(self, name: str, table: FeatureTable, parts: np.ndarray | None) -> Sample:
        normalisation, cross_section = table.provenance.normalisation, None
        if normalisation is not None and normalisation.is_partly_known:
            raise InputError(
                f"Only some files of the sample {name} have a cross section, so their weights "
                "cannot be combined. Give them as separate samples, each with its cross_section."
            )
        if normalisation is not None and normalisation.cross_section is not None:
            cross_section = normalisation.scaled_to(None).weights(table.weights, table.ids).sum()
        spectra = {
            spectrum: _spectrum(name, table, spectrum) for spectrum in self.settings.spectrum
        }
        inputs = table.without_columns(self._only_watched(table))
        return Sample(
            name, inputs, spectra, cross_section and float(cross_section), given_parts=parts
        )

    def _only_watched(self, table: FeatureTable) -> list[str]:
        """A spectrum is an input only if the feature set has it, or if the user lists it as one."""
        settings, recipe = self.settings, table.provenance.recipe
        inputs = {*(settings.extras or ()), *(settings.columns or ())}
        inputs |= set(feature_set(recipe).own_names if recipe else ())
        return [name for name in settings.spectrum if name not in inputs]


def _spectrum(sample: str, table: FeatureTable, name: str) -> np.ndarray:
    if name not in table.names:
        raise InputError(f"{sample}: {unknown_name('spectrum', name, table.names)}")
    table.with_columns([name]).require_finite(sample)
    return table[name].copy()
