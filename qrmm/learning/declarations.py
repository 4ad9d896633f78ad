"""What a model declares of itself, so that a comparison need not guess."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

# What tuning may change. A list holds choices. A pair is a range, logarithmic if it is positive.
Space = Mapping[str, list[Any] | tuple[float, float]]

SCALINGS: Space = {"scaling": ["quantile", "log", "standard"]}
DESCENT: Space = {**SCALINGS, "weight_decay": (1e-3, 1.0)}

UNENTANGLED, UNTRAINED, FOURIER = "unentangled", "untrained", "fourier"


class Learns(StrEnum):
    """What a model is trained on."""

    LABELS = "supervised"
    BACKGROUND = "anomaly"
    MIXTURE = "mixture"


@dataclass(frozen=True)
class Control:
    """A twin of a model with one ingredient taken out, or the reason why there can be none."""

    changes: Mapping[str, Any] = field(default_factory=dict)
    impossible: str | None = None
