"""The one door through which any estimator becomes a model that a study can use."""

from typing import Any

from sklearn.base import ClassifierMixin, DensityMixin, OutlierMixin
from torch import nn

from qrmm.core.errors import InputError
from qrmm.learning.declarations import Learns
from qrmm.learning.estimators import Model
from qrmm.learning.foreign import ForeignClassifier, ForeignDetector, final_step, is_pyod_detector
from qrmm.learning.modules import ModuleClassifier, ModuleDetector

_ESTIMATOR_TYPES = {
    "classifier": Learns.LABELS,
    "outlier_detector": Learns.BACKGROUND,
    "density_estimator": Learns.BACKGROUND,
}


def as_model(given: Any, learns: Learns | None = None) -> Model:
    """`learns` is needed only where the estimator does not declare its kind."""
    if isinstance(given, type):
        raise InputError(f"Give an estimator, such as {given.__name__}(), and not its class.")
    if isinstance(given, Model):
        if learns is not None and (learns is Learns.LABELS) != (given.learns is Learns.LABELS):
            raise InputError(f"{type(given).__name__} cannot have the task {learns.value!r}.")
        return given
    if isinstance(given, nn.Module) and not hasattr(given, "fit"):
        is_classifier = learns in (None, Learns.LABELS)
        return ModuleClassifier(module=given) if is_classifier else ModuleDetector(module=given)
    if not hasattr(given, "fit"):
        raise InputError(
            "A model is a name, a scikit-learn estimator or a torch module, "
            f"not {type(given).__name__}."
        )
    if (learns or _declared(final_step(given))) is Learns.LABELS:
        return ForeignClassifier(estimator=given)
    return ForeignDetector(estimator=given)


def _declared(final: Any) -> Learns:
    if is_pyod_detector(final) or isinstance(final, OutlierMixin | DensityMixin):
        return Learns.BACKGROUND
    if isinstance(final, ClassifierMixin):
        return Learns.LABELS
    kind = final.__sklearn_tags__().estimator_type if hasattr(final, "__sklearn_tags__") else None
    if kind in _ESTIMATOR_TYPES:
        return _ESTIMATOR_TYPES[kind]
    # Without scikit-learn's tags, only these methods leave no doubt.
    if hasattr(final, "anomaly_score") or hasattr(final, "score_samples"):
        return Learns.BACKGROUND
    if hasattr(final, "predict_proba"):
        return Learns.LABELS
    raise InputError(
        f"{type(final).__name__} does not say whether it is a classifier or an outlier detector. "
        'Declare that: qrmm.register(name, estimator, task="supervised") or task="anomaly".'
    )
