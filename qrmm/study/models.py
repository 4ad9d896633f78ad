"""The models that commands know by name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import qrmm
from qrmm.core.errors import InputError, choose, unknown_name

if TYPE_CHECKING:
    from qrmm.learning.estimators import Model


@dataclass(frozen=True)
class ModelSpec:
    estimator: str  # a public name of qrmm
    description: str
    quantum: bool = False
    preset: Mapping[str, Any] = field(default_factory=dict)


MODELS = {
    "vqc": ModelSpec("VariationalClassifier", "variational classifier", quantum=True),
    "mlp": ModelSpec("MLPClassifier", "multilayer perceptron"),
    "bdt": ModelSpec("BoostedTreesClassifier", "boosted trees"),
}


def build_model(name: str, options: Mapping[str, Any], **common: Any) -> "Model":
    """`options` are the user's own for this model. Of `common`, it takes those that it has."""
    spec = choose("model", name, MODELS)
    model = getattr(qrmm, spec.estimator)(**spec.preset)
    known = model.get_params()
    for option in options.keys() - known.keys():
        raise InputError(unknown_name(f"{name} option", option, known))
    model.set_params(**{**{key: v for key, v in common.items() if key in known}, **options})
    model.check_parameters()
    return model
