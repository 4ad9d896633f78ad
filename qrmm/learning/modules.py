"""A user's torch module as a qrmm model, trained by the loop that the built-in ones use."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from qrmm.core.errors import InputError
from qrmm.learning.declarations import DESCENT, Control, Space
from qrmm.learning.estimators import Classifier, Detector, Scorer
from qrmm.learning.foreign import hidden_twins, holds_circuit
from qrmm.learning.parameters import estimator
from qrmm.learning.scaling import Scaling
from qrmm.learning.training import Network, TorchModel


class _Logits(Network):
    def __init__(self, module: nn.Module, n_outputs: int) -> None:
        super().__init__()
        self.module, self.n_outputs = module, n_outputs

    def forward(self, X: torch.Tensor) -> torch.Tensor:
        logits = self.module(X).reshape(len(X), -1)
        if self.n_outputs == 1 and logits.shape[1] == 2:
            return logits[:, 1:] - logits[:, :1]
        if logits.shape[1] != self.n_outputs:
            raise InputError(
                f"The module gives {logits.shape[1]} numbers for an event. It needs one logit for "
                "each class, or a single one for two classes."
            )
        return logits


class _Reconstruction(Network):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, X: torch.Tensor) -> torch.Tensor:
        output = self.module(X)
        if output.shape != X.shape:
            raise InputError(
                f"As a detector, the module must reconstruct its {X.shape[1]} inputs, but its "
                f"output has the shape {tuple(output.shape[1:])}."
            )
        return (output - X).square().mean(1)

    def losses(self, X: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return self(X)


@estimator
class ModuleModel(TorchModel):
    """Each fit trains a copy of `module`, whose layers are first reset with that fit's seed."""

    module: Any = None

    @property
    def is_quantum(self) -> bool:  # type: ignore[override]
        return any(map(holds_circuit, self.module.modules()))

    def controls(self) -> Mapping[str, Control]:
        return hidden_twins(self)

    def caveats(self) -> list[str]:
        with torch.random.fork_rng([]):
            draws = [dict(_reset(copy.deepcopy(self.module)).named_parameters()) for _ in range(2)]
        kept = [
            name
            for name, weights in draws[0].items()
            if weights.requires_grad
            and not nn.parameter.is_lazy(weights)
            and weights.unique().numel() > 1  # a constant start has no randomness to cover
            and torch.equal(weights, draws[1][name])
        ]
        if not kept:
            return []
        return [
            f"starts every seed from the given values of {', '.join(kept)}, so its interval "
            "leaves out their choice. Draw them in a method reset_parameters() of their module."
        ]

    def module_at_rest(self) -> nn.Module:
        """A copy without the random weights that every fit draws anew."""
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            return _reset(copy.deepcopy(self.module))

    def _keeps_width(self) -> bool:
        return True

    def _fresh_module(self) -> nn.Module:
        module = copy.deepcopy(self.module).eval()
        try:
            module(torch.ones(2, self.n_features_in_))  # lazy layers take their shapes
        except RuntimeError as error:
            raise InputError(
                f"The module does not take rows of {self.n_features_in_} features: {error}"
            ) from error
        return _reset(module)

    def _scorer(self) -> Scorer:
        """In single precision, which is all that a user's module may have been written for."""
        network, device = self.network(), self._device()

        @torch.no_grad()
        def score(X: np.ndarray) -> np.ndarray:
            return network(torch.from_numpy(X).to(device)).numpy(force=True)

        return score


@estimator
class ModuleClassifier(ModuleModel, Classifier):
    """The module maps scaled features to logits."""

    scaling: Scaling = "quantile"

    def _space(self) -> Space:
        return {**DESCENT, "learning_rate": (1e-3, 3e-2)}

    def _network(self) -> Network:
        return _Logits(self._fresh_module(), self._n_outputs)


@estimator
class ModuleDetector(ModuleModel, Detector):
    """The module reconstructs scaled features. The score is its mean squared error."""

    whiten: bool = True

    def _network(self) -> Network:
        return _Reconstruction(self._fresh_module())


def _reset(module: nn.Module) -> nn.Module:
    """Draw new weights in place. Frozen layers, such as pretrained ones, keep theirs."""
    for layer in module.modules():
        is_frozen = any(not weights.requires_grad for weights in layer.parameters())
        if hasattr(layer, "reset_parameters") and not is_frozen:
            layer.reset_parameters()  # type: ignore[operator]
    return module
