"""From a study's description to the models that it trains, each with its events."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from sklearn.base import clone, is_classifier

from qrmm.core.errors import InputError, unknown_name
from qrmm.study.backends import ScoringBackend, scoring_backends
from qrmm.study.description import EVERY_MODEL, Inputs, Study
from qrmm.study.models import MODELS, build_model
from qrmm.study.samples.dataset import Class, Dataset
from qrmm.study.samples.sample import Sample
from qrmm.study.training import follow_sectors

MAX_CELLS = 100_000
TOPIC_FRACTION = 0.5  # a topic model needs a mixture, even if the study sets none
SUPERVISED, BACKGROUND_ONLY, MIXTURE = "supervised", "background only", "mixture"
MULTI_CLASS, BACKGROUND_CLASSES = "multi-class", "background classes"
SUPERVISED_WORDS = "mixture, supervised choice of words"
UNLABELLED = (BACKGROUND_ONLY, MIXTURE, SUPERVISED_WORDS)
_LIST_OPTIONS = ("hidden", "feature_groups", "observables")


@dataclass(frozen=True, eq=False)
class Variant:
    """A model with its options, or one of its controls."""

    name: str
    options: dict[str, Any]
    control: str = ""
    changes: dict[str, Any] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return f"{self.name}-{self.control}" if self.control else self.name

    def build(self) -> Any:
        return build_model(self.name, self.options | self.changes)


@dataclass(frozen=True, eq=False)
class Contender:
    """A variant on one training set. It is fitted once for each seed."""

    variant: Variant
    setup: dict[str, Any]  # the scanned settings of its events
    study: Study
    dataset: Dataset
    task: str
    classes: tuple[Class, ...]  # that it trains on
    signals: tuple[Sample, ...]  # that it is tested on
    backends: list[ScoringBackend | None]
    background_fraction: float | None = None

    @property
    def seeds(self) -> range:
        return range(self.study.seed, self.study.seed + self.study.seeds)

    def new_model(self, seed: int) -> Any:
        model = self.variant.build()
        model.random_state = self.variant.options.get("random_state", 0) + seed
        return follow_sectors(model, self.dataset.background[0].table.names)


def plan(study: Study, *, progress: bool = False) -> list[Contender]:
    """Checks all that can be checked before any training."""
    setups, variants = list(study.setups()), list(_variants(study))
    if len(setups) * len(variants) * study.seeds * len(study.signal) > MAX_CELLS:
        raise InputError(f"This study has more than {MAX_CELLS:,} fits. Split it.")
    backends = scoring_backends(study.backend, study.shots)
    for variant in variants:
        model = variant.build()
        for backend in backends if MODELS[variant.name].quantum else ():
            clone(model).set_params(backend=backend.resolve()).check_parameters()

    competing = any(own.classes == "all" for _, own in setups)
    datasets: dict[str, Dataset] = {}
    contenders: dict[str, Contender] = {}
    for setup, own in setups:
        inputs = repr([getattr(own, key) for key in Inputs.model_fields])
        if inputs not in datasets:
            datasets[inputs] = Dataset.load(own, signals_compete=competing, progress=progress)
        for position, variant in enumerate(variants):
            used = backends if MODELS[variant.name].quantum else [None]
            for contender in _contenders(variant, setup, own, datasets[inputs], list(used)):
                names = [signal.name for signal in contender.signals]
                contenders.setdefault(repr([contender.setup, position, names]), contender)
    return list(contenders.values())


def _variants(study: Study) -> Iterator[Variant]:
    names = list(study.models)
    if study.controls:
        names += [MODELS[name].surrogate for name in names if MODELS[name].quantum]
    parameters = {name: build_model(name, {}).get_params() for name in names}
    common = study.options.get(EVERY_MODEL, {})
    if unused := set(common).difference(*parameters.values()):
        known = {key: None for name in MODELS for key in build_model(name, {}).get_params()}
        for key in unused - known.keys():
            raise InputError(unknown_name("option", key, known))
    for name, own in parameters.items():
        given = {k: v for k, v in common.items() if k in own} | study.options.get(name, {})
        for values in product(*(_values(*item) for item in given.items())):
            variant = Variant(name, dict(zip(given, values, strict=True)))
            yield variant
            if study.controls and MODELS[name].quantum:
                if isinstance(variant.options.get("encoding", ""), str):
                    yield replace(variant, control="unentangled", changes={"entangle": False})
                for key, value in (("train_circuit", False), ("max_epochs", 0)):
                    if key in own:
                        yield replace(variant, control="untrained", changes={key: value})
                        break


def _values(option: str, value: Any) -> list[Any]:
    if not isinstance(value, list):
        return [value]
    if option in _LIST_OPTIONS and not (value and isinstance(value[0], list | tuple)):
        return [value]
    if not value:
        raise InputError(f"The option {option} is an empty list, so there is nothing to scan.")
    return value


def _contenders(
    variant: Variant, setup: dict[str, Any], study: Study, data: Dataset, backends: list
) -> Iterator[Contender]:
    supervised, topics = is_classifier(variant.build()), MODELS[variant.name].needs_mixture
    ignored = "background_fraction" if supervised else "classes"
    setup = {key: value for key, value in setup.items() if key != ignored}
    fraction = None if supervised else study.background_fraction
    if topics and fraction is None:
        fraction = TOPIC_FRACTION
    if fraction is not None:
        setup["background_fraction"] = fraction

    def contender(task: str, classes: list[Class], signals: tuple[Sample, ...]) -> Contender:
        mixed = None if task == BACKGROUND_ONLY else fraction
        return Contender(
            variant, setup, study, data, task, tuple(classes), signals, backends, mixed
        )

    if not supervised and fraction in (None, 1):
        yield contender(BACKGROUND_ONLY, [data.background], data.signals)
    elif supervised and study.classes == "all":
        yield contender(MULTI_CLASS, [*data.groups, *zip(data.signals)], data.signals)
    elif supervised and study.classes == "backgrounds":
        if len(data.groups) < 2:
            raise InputError('classes = "backgrounds" needs two backgrounds or more.')
        yield contender(BACKGROUND_CLASSES, data.groups, data.signals)
    else:
        task = SUPERVISED_WORDS if topics and study.scan_observables else MIXTURE
        for signal in data.signals:
            yield contender(
                SUPERVISED if supervised else task, [data.background, (signal,)], (signal,)
            )
