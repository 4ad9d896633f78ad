"""Everything that defines a comparison, validated."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from qrmm.classical.feature_request import FeatureRequest
from qrmm.classical.feature_sets import FEATURE_SETS, FeatureSet
from qrmm.classical.topics.subsets import OBSERVABLES
from qrmm.core.errors import InputError, choose, unknown_name
from qrmm.core.files import BUNDLED
from qrmm.core.settings import AnyCase, Settings, plain_key
from qrmm.events.read import Reading
from qrmm.study.models import MODELS
from qrmm.study.samples.sources import Names, PathText, Samples, listed, path_as_text
from qrmm.tables.columns import Columns

MAX_SETUPS = 1000
EVERY_MODEL = "all"
_BUNDLED_SAMPLES = {
    "background": [f"{BUNDLED}ttbar"],
    "signal": [f"{BUNDLED}{name}" for name in ("sh1500", "sh500", "hh500")],
}
_SPELLINGS = {"c": "C"}  # the one option with a capital
_SCANS_BY_LIST = (
    *("features", "aggregation", "selection"),
    *("training_events", "background_fraction", "classes"),
)
_SCANS_BY_LISTS = ("slots", "exclude", "extras", "observables")


def model_names(value: Any) -> Any:
    names = (name for item in listed(value) for name in str(item).replace(",", " ").split())
    return list(dict.fromkeys(choose("model", name, {n: n for n in MODELS}) for name in names))


def model_options(value: Any) -> dict[str, dict[str, Any]]:
    if not isinstance(value, Mapping) or not all(isinstance(o, Mapping) for o in value.values()):
        raise InputError(
            f"Options go under a model's name, as in [options.vqc] or [options.all]: got {value!r}."
        )
    options: dict[str, dict[str, Any]] = {}
    for model, own in value.items():
        options.setdefault(str(model).strip().lower(), {}).update(
            {_SPELLINGS.get(plain_key(key), plain_key(key)): item for key, item in own.items()}
        )
    return options


def _as_text(value: Any) -> Any:
    """A column can be given by its position, and a label as a number."""
    return str(value) if isinstance(value, int | float) else path_as_text(value)


Share = Annotated[float, Field(gt=0, lt=1)]
Text = Annotated[str, BeforeValidator(_as_text)]
ColumnNames = Annotated[tuple[Text, ...], BeforeValidator(listed)]
SelectionSetting = Annotated[str | dict[str, Any] | None, BeforeValidator(path_as_text)]


class Inputs(Settings):
    """How files become feature tables. None keeps the default, or what a stored table has."""

    features: Annotated[str | None, AnyCase] = None
    aggregation: Annotated[str | None, AnyCase] = None
    slots: Annotated[tuple[int, ...], BeforeValidator(listed)] | None = None
    exclude: Names | None = None
    extras: Names | None = None
    observables: Names | None = None
    selection: SelectionSetting = None
    sqrt_s: float | None = None
    layout: PathText = None
    # For tables that qrmm did not write:
    columns: ColumnNames | None = None
    drop: ColumnNames = ()
    weight: Text | None = None
    missing: Annotated[Literal["fill", "refuse"], AnyCase] = "fill"
    missing_value: float | None = None
    table_selection: SelectionSetting = None

    @property
    def reading(self) -> Reading:
        return Reading(self.sqrt_s, self.selection, self.layout)

    @property
    def request(self) -> FeatureRequest:
        return FeatureRequest(
            self.features,
            self.aggregation,
            self.slots,
            self.exclude,
            self.extras,
            self.observables,
            states_aggregation=self.aggregation is not None,
            table_selection=self.table_selection,
        )

    @property
    def table_columns(self) -> Columns:
        return Columns(
            self.columns,
            self.drop,
            self.weight,
            gaps_allowed=self.missing == "fill",
            missing_value=self.missing_value,
        )

    @property
    def feature_set_type(self) -> type[FeatureSet]:
        usual = "subsets" if self.observables else "c46"
        return choose("kind of features", self.features or usual, FEATURE_SETS)


class Training(Inputs):
    background: Samples = ()
    signal: Samples = ()
    # In place of those, one table with labels:
    table: Names = ()
    label: Text | None = None  # a column or a file
    background_label: Text | None = None
    test_table: Names = ()
    test_label: Text | None = None
    split: Text | None = None  # a column that says train, validation or test
    models: Annotated[tuple[str, ...], BeforeValidator(model_names), Field(min_length=1)] = (
        "vqc",
        "mlp",
        "bdt",
    )
    options: Annotated[dict[str, dict[str, Any]], BeforeValidator(model_options)] = {}  # noqa: RUF012
    seed: Annotated[int, Field(ge=0, lt=2**30)] = 0
    backend: Names = ()
    allow_mismatch: bool = False
    max_events: PositiveInt | None = None  # of each sample
    sample_folder: Annotated[str, BeforeValidator(path_as_text)] = "qrmm-samples"
    luminosity: PositiveFloat | None = None  # in 1/fb
    spectrum: Names = ()

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        for name in self.options.keys() - {*self.models, EVERY_MODEL}:
            raise ValueError(f"There are options for {name!r}, which is not among the models.")
        return self

    @model_validator(mode="after")
    def _check_table(self) -> Self:
        if self.table and (self.background or self.signal):
            raise ValueError("Give a table with labels, or a background and a signal, not both.")
        if self.table and self.label is None:
            raise ValueError("A table needs a label: the name of a column, or a file.")
        for key in ("label", "background_label", "test_table", "test_label", "split"):
            if getattr(self, key) and not self.table:
                raise ValueError(f"{key} goes with a table.")
        if self.split and self.test_table:
            raise ValueError("Give a split or a test_table, not both.")
        return self

    @property
    def request(self) -> FeatureRequest:
        return replace(super().request, watched=self.spectrum)

    @property
    def table_columns(self) -> Columns:
        return replace(super().table_columns, also=self.spectrum)


class Study(Training):
    """A setting given as a list moves into `scan`, and `setups` gives one study for each value."""

    title: str = "Quantum against classical"
    validation_fraction: Share = 0.15
    test_fraction: Share = 0.25
    seeds: Annotated[int, Field(ge=1, le=100)] = 1
    trials: Annotated[NonNegativeInt, Field(le=10_000)] = 0
    controls: bool = False
    importance: bool = False
    scan_observables: bool = False
    training_events: Annotated[int, Field(ge=10)] | None = None
    background_fraction: Annotated[float, Field(gt=0, le=1)] | None = None
    classes: Annotated[Literal["pairs", "all", "backgrounds"], AnyCase] = "pairs"
    shots: Annotated[tuple[PositiveInt, ...], BeforeValidator(listed)] = ()
    efficiencies: Annotated[tuple[Share, ...], BeforeValidator(listed), Field(min_length=1)] = (
        0.5,
        0.8,
    )
    score_cut: Share | None = None
    inputs: dict[str, Inputs] = {}  # noqa: RUF012
    scan: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}  # noqa: RUF012
    # Settings that differ between setups cannot all say how one stored table was made.
    _recipe_varies: bool = False

    @model_validator(mode="before")
    @classmethod
    def _find_scans(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        scans = {key: list(value) for key, value in given.items() if _is_scan(key, value)}
        values = {key: value for key, value in given.items() if key not in scans}
        if scans:
            values["scan"] = {**values.get("scan", {}), **{plain_key(k): scans[k] for k in scans}}
        if not any(values[key] for key in values if plain_key(key) in (*_BUNDLED_SAMPLES, "table")):
            values |= _BUNDLED_SAMPLES
        return values

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.table or (self.background and self.signal)):
            raise ValueError(
                "Give both a background and a signal, or neither for the bundled ones."
            )
        if self.validation_fraction + self.test_fraction >= 1:
            raise ValueError("validation_fraction and test_fraction leave no events to train on.")
        for key in self.scan.keys() - {*_SCANS_BY_LIST, *_SCANS_BY_LISTS}:
            raise ValueError(unknown_name("scan", key, (*_SCANS_BY_LIST, *_SCANS_BY_LISTS)))
        for name, inputs in self.inputs.items():
            for key in inputs.model_fields_set & self.scan.keys():
                raise ValueError(f"{key} is scanned, so [inputs.{name}] cannot set it.")
        wants_observables = self.observables or self.scan_observables
        if wants_observables and self.features and not self.feature_set_type.takes_observables:
            raise ValueError(
                f"Observables belong to the features 'subsets', not {self.features!r}."
            )
        return self

    @property
    def request(self) -> FeatureRequest:
        request = super().request
        if self.scan_observables and not self.observables:
            request = replace(request, observables=tuple(OBSERVABLES))
        return replace(request, states_aggregation=False) if self._recipe_varies else request

    def setups(self) -> Iterator[tuple[dict[str, Any], "Study"]]:
        """Each combination of the scanned values, and the study that has just those."""
        base = self.model_dump(exclude={"scan", "inputs", "options"}) | {"options": self.options}
        scans = {"inputs": list(self.inputs), **self.scan} if self.inputs else self.scan
        for count, values in enumerate(product(*scans.values())):
            if count == MAX_SETUPS:
                raise InputError(f"The scans give more than {MAX_SETUPS} combinations.")
            setup = dict(zip(scans, values, strict=True))
            changes = dict(setup)
            if self.inputs:
                changes |= self.inputs[changes.pop("inputs")].model_dump(exclude_unset=True)
            study = Study.parse(base | changes, "scan")
            if not study.feature_set_type.takes_aggregation:
                setup.pop("aggregation", None)
                study = study.model_copy(update={"aggregation": None})
            study._recipe_varies = any(
                len({repr(value) for value in self._values_of(key)}) > 1
                for key in ("aggregation", "slots")
            )
            yield setup, study

    def _values_of(self, key: str) -> list[Any]:
        """All that this setting takes over the setups."""
        of_inputs = [getattr(inputs, key) or getattr(self, key) for inputs in self.inputs.values()]
        return self.scan.get(key) or of_inputs


def _is_scan(key: str, value: Any) -> bool:
    if not isinstance(value, list | tuple) or not value:
        return False
    name, nested = plain_key(key), all(isinstance(item, list | tuple) for item in value)
    sizes = name == "slots" and len(value) not in (1, 5)
    return name in _SCANS_BY_LIST or (name in _SCANS_BY_LISTS and (nested or sizes))
