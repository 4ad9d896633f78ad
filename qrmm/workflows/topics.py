"""The topic paper's protocol, as the settings of a study."""

from collections.abc import Mapping
from typing import Any

from qrmm.classical.topics.subsets import SUBSETS
from qrmm.study.description import Study

_SAMPLES = {
    "background": {"ttbar": {"process": "ttbar", "events": 20_000, "seed": 201}},
    "signal": {
        "H→hh": {"process": "hhww", "mass": 1000, "events": 10_000, "seed": 12},
        "H→tt": {"process": "tt", "mass": 1000, "events": 10_000, "seed": 13},
    },
}
_SETTINGS = {
    "title": "Topic models on unlabelled mixtures",
    "models": ["btm", "iforest", "vae"],
    "features": "subsets",
    "background_fraction": [0.5, 0.99],
}
_MASSES = f"M_{SUBSETS[-1]}", "M_b1_b2_l1_l2"


def topic_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """The paper's, changed by those given. The masses are watched where the features have them."""
    samples = {} if given.keys() & _SAMPLES.keys() else _SAMPLES
    settings: dict[str, Any] = {**_SETTINGS, **samples, **given}
    inputs = Study.parse({key: settings.get(key) for key in ("features", "observables")}, "topics")
    columns = [one.request.feature_set().names for _, one in inputs.setups()]
    settings.setdefault("spectrum", [m for m in _MASSES if all(m in names for names in columns)])
    return settings
