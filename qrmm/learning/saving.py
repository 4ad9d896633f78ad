"""One versioned file per model: JSON and arrays in HDF5, and no pickle."""

import json
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from qrmm.core import hdf5
from qrmm.core.files import PathLike, find_files
from qrmm.core.headers import provenance_of_version_1
from qrmm.learning.encoding import NotStorableError, decode, encode, model_class, model_from
from qrmm.learning.estimators import Model

MODEL_FILE = hdf5.Format("model", 2)
# Parameters that version 1 lacks, where their default is not what its models did.
_ABSENT_IN_VERSION_1 = {"VariationalClassifier": {"n_knots": 0}, "MLPClassifier": {"n_knots": 0}}


def save(model: Model, path: PathLike) -> None:
    """Store a fitted model with its scaling, feature names and provenance.

    It takes qrmm's own models, and those that `compare` or `train` made of your estimators if
    they can be stored without code.
    """
    if not isinstance(model, Model):
        raise NotStorableError(f"qrmm.save stores qrmm's own models, not a {type(model).__name__}.")
    check_is_fitted(model, "scaler_")
    with MODEL_FILE.create(path) as file:
        text = json.dumps(model, default=lambda value: encode(value, file))
        hdf5.append(file, "model", np.frombuffer(text.encode(), np.uint8), compress=True)


def load(path: PathLike) -> Model:
    """Read a model that `save` stored. Nothing in the file is run.

    A quantum model comes back on the local simulator, whichever backend it had.
    """
    path = find_files(path)[0]
    with MODEL_FILE.open(path) as file:
        text = file["model"][:].tobytes()
        model_class(json.loads(text)["model"])  # importing it registers its records
        content = json.loads(text, object_hook=lambda node: decode(node, file))
        if isinstance(content, Model):
            return content
        parameters = _ABSENT_IN_VERSION_1.get(content["model"], {}) | content["parameters"]
        state = _state_of_version_1(content["state"])
        return model_from(content | {"parameters": parameters, "state": state})


def _state_of_version_1(state: dict[str, Any]) -> dict[str, Any]:
    """Version 1 kept the names of a DataFrame's columns apart from those of a table."""
    names = state["feature_names_"] or tuple(state.get("feature_names_in_", ())) or None
    provenance = provenance_of_version_1(state["provenance_"], names or ())
    return state | {"feature_names_": names, "provenance_": provenance}
