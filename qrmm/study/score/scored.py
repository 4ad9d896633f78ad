"""One model's stored scores on one signal: all that an analysis reads."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qrmm.study.analyse.bootstrap import Bootstrap, Resampler
from qrmm.study.analyse.roc import Pair
from qrmm.study.description import Study
from qrmm.study.fit.cells import Product
from qrmm.study.plan.contenders import Contender
from qrmm.study.results import CircuitCost, Entrant, FitRecord
from qrmm.study.samples.dataset import Class, Dataset
from qrmm.study.samples.sample import Sample
from qrmm.study.samples.split import Part


class Resamplers:
    """The one bootstrap of a study. All models and analyses get the same replicates of a class."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._drawn: dict[Class, Resampler] = {}

    def of(self, data: Dataset, samples: Class) -> Resampler:
        if samples not in self._drawn:
            position = list(data.parts).index(samples[0])
            self._drawn[samples] = Resampler(
                data.weights(samples, Part.TEST),
                np.random.default_rng([self._seed, position]),
                copies=data.copy_groups(samples, Part.TEST),
                population=data.distinct_weights(samples, Part.TEST),
            )
        return self._drawn[samples]


@dataclass(frozen=True, eq=False)
class Scored(ABC):
    entrant: Entrant
    study: Study
    dataset: Dataset
    signal: Sample
    resamplers: Resamplers

    @abstractmethod
    def scores_of(self, sample: Sample, part: Part) -> np.ndarray | None:
        """Seeds × that part's events, or None if they were not scored."""

    @property
    def contender(self) -> Contender | None:
        """None unless the study fitted the model that gave these scores."""
        return None

    def product(self, name: str, *samples: Sample) -> Product | None:
        """What an analysis's probe made with the first seed's model."""
        return None

    def fit_record(self) -> FitRecord | None:
        return None

    def cost(self) -> CircuitCost | None:
        return None

    def model_files(self) -> tuple[str, ...]:
        return ()

    @property
    def classes(self) -> tuple[Class, Class]:
        return self.dataset.background, (self.signal,)

    def class_scores(self, samples: Class, part: Part = Part.TEST) -> np.ndarray | None:
        scores = [self.scores_of(sample, part) for sample in samples]
        return None if any(one is None for one in scores) else np.hstack(scores)  # type: ignore[arg-type]

    def pair(self, part: Part) -> Pair | None:
        background, signal = (self.class_scores(samples, part) for samples in self.classes)
        return None if background is None or signal is None else Pair(background, signal)

    @cached_property
    def test_scores(self) -> Pair:
        """Seeds × test events."""
        scores = self.pair(Part.TEST)
        assert scores is not None
        return scores

    def weights(self, part: Part = Part.TEST) -> Pair:
        return Pair(*(self.dataset.weights(samples, part) for samples in self.classes))

    def spectrum(self, name: str, part: Part = Part.TEST) -> Pair:
        return Pair(*(self.dataset.spectrum(samples, part, name) for samples in self.classes))

    @property
    def bootstrap(self) -> Bootstrap:
        return Bootstrap(*(self.resamplers.of(self.dataset, samples) for samples in self.classes))
