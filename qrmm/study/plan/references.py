"""The cheap, strong models that a quantum win must survive.

A quantum model can beat the one rival that a study names because that rival is weak, or has
worse inputs. So before a win is printed, these are fitted on the winner's events.
"""

from collections.abc import Iterator
from dataclasses import replace

from qrmm.learning.declarations import UNENTANGLED, Learns
from qrmm.study.plan.contenders import Contender
from qrmm.study.plan.registry import MODELS
from qrmm.study.plan.specs import ModelSpec, giving
from qrmm.study.plan.variants import Variant

_CLASSIFIERS = ("bdt", "mlp", "svm", "linear")
_DETECTORS = ("mahalanobis", "knn", "knn-bounded", "knn-landmarks", "ocsvm", "iforest", "ae-paper")
# Trees see only each feature's order, and the paper's autoencoder is there for its own scaling.
_NOT_RESCALED = ("bdt", "ae-paper")


def challengers(winner: Contender) -> Iterator[Contender]:
    """Each reference with its own scaling and with the winner's, and the unentangled twin."""
    core = winner.model.core()
    names = _CLASSIFIERS if winner.variant.spec.learns is Learns.LABELS else _DETECTORS
    for name in names:
        reference = Variant(MODELS[name], is_reference=True)
        yield winner.with_variant(reference)
        usual = reference.spec.template
        if name in _NOT_RESCALED:
            continue
        # Without whitening, the Mahalanobis distance would be another model.
        wanted = {"scaling": core.scaling, "whiten": core.whiten or name == "mahalanobis"}
        if alike := {key: value for key, value in wanted.items() if value != getattr(usual, key)}:
            yield winner.with_variant(
                replace(reference, options=alike, shown=alike, scanned=tuple(alike))
            )
    yield from _behind_the_same_steps(winner, names)
    for twin in winner.variant.twins():
        if twin.control == UNENTANGLED:
            yield replace(winner, variant=twin)


def _behind_the_same_steps(winner: Contender, names: tuple[str, ...]) -> Iterator[Contender]:
    """A pipeline's lead may come from its earlier steps, such as a choice of columns."""
    for name in names:
        model = winner.model.with_core(MODELS[name].build())
        if model is not None and not model.is_quantum:
            label = f"{name}-on-inputs-of-{winner.variant.label}"
            spec = ModelSpec(label, giving(model), declared_task=winner.variant.spec.declared_task)
            yield winner.with_variant(Variant(spec, is_reference=True))
