"""One versioned file per model: JSON and arrays in HDF5, and no pickle."""

import io
import json
import os
from dataclasses import fields
from typing import Any, TypeVar

import h5py
import numpy as np
from sklearn.utils.validation import check_is_fitted

import qrmm
from qrmm.core import hdf5
from qrmm.core.errors import InputError
from qrmm.core.files import PathLike, find_files
from qrmm.core.headers import provenance_of_version_1
from qrmm.core.provenance import Provenance
from qrmm.core.records import from_json, to_json
from qrmm.learning.estimators import Model
from qrmm.learning.scaling import Scaler

T = TypeVar("T")
MODEL_FILE = hdf5.Format("model", 2)
# Besides the public models, a file can name only these.
_RECORDS: dict[str, Any] = {"Scaler": Scaler}
_TAG = "__kind__"
# They belong to a machine or an account, not to a model. A stored backend could spend QPU time.
_LOCAL_PARAMETERS = {"backend", "device", "verbose"}


def storable(record: type[T]) -> type[T]:
    """Let a model keep this dataclass among its fitted attributes."""
    _RECORDS[record.__name__] = record
    return record


def save(model: Model, path: PathLike) -> None:
    """Store a fitted model with its scaling, feature names and provenance."""
    name = type(model).__name__
    if not isinstance(model, Model) or getattr(qrmm, name, None) is not type(model):
        raise InputError(f"qrmm.save stores qrmm's own models, not a {name}.")
    check_is_fitted(model, "scaler_")
    parameters = {
        k: v for k, v in model.get_params(deep=False).items() if k not in _LOCAL_PARAMETERS
    }
    state = {key: value for key, value in vars(model).items() if _is_fitted_attribute(key)}
    state["provenance_"] = to_json(model.provenance_)
    with MODEL_FILE.create(path) as file:
        content = {"model": name, "parameters": parameters, "state": state}
        text = json.dumps(content, default=lambda value: _encode(value, file))
        hdf5.append(file, "model", np.frombuffer(text.encode(), np.uint8), compress=True)


def load(path: PathLike) -> Model:
    """Read a model that `save` stored. Nothing in the file is run.

    A quantum model comes back on the local simulator, whichever backend it had.
    """
    path = find_files(path)[0]
    with MODEL_FILE.open(path) as file:
        text = file["model"][:].tobytes()
        # Importing the class comes first, as that registers its records.
        name = json.loads(text)["model"]
        model_class = getattr(qrmm, name, None)
        if not (isinstance(model_class, type) and issubclass(model_class, Model)):
            raise InputError(f"{path} holds an unknown model, {name!r}.")
        content = json.loads(text, object_hook=lambda node: _decode(node, file))
        parameters = {k: v for k, v in content["parameters"].items() if k not in _LOCAL_PARAMETERS}
        state = {k: v for k, v in content["state"].items() if _is_fitted_attribute(k)}
        if hdf5.version_of(file) == 1:
            state |= _record_of_version_1(state)
        else:
            state["provenance_"] = from_json(Provenance, state["provenance_"])
        model: Any = model_class(**parameters)
        vars(model).update(state)
    return model


def _record_of_version_1(state: dict[str, Any]) -> dict[str, Any]:
    """Version 1 kept the names of a DataFrame's columns apart from those of a table."""
    names = state["feature_names_"] or tuple(state.get("feature_names_in_", ())) or None
    provenance = provenance_of_version_1(state["provenance_"], names or ())
    return {"feature_names_": names, "provenance_": provenance}


def _is_fitted_attribute(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _encode(value: Any, file: hdf5.NewFile) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "OSU":
            return {_TAG: "labels", "values": value.tolist(), "dtype": value.dtype.str}
        name = f"array{len(file)}"
        hdf5.append(file, name, value.ravel(), compress=value.nbytes < 2**22)
        return {_TAG: "array", "name": name, "shape": value.shape}
    if type(value) in _RECORDS.values():
        return {_TAG: type(value).__name__} | {
            f.name: getattr(value, f.name) for f in fields(value)
        }
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.random.RandomState):
        return None

    from qiskit import QuantumCircuit, qpy

    if isinstance(value, QuantumCircuit):
        qpy.dump(value, buffer := io.BytesIO(), version=qpy.QPY_COMPATIBILITY_VERSION)
        return {_TAG: "circuit", "qpy": np.frombuffer(buffer.getvalue(), np.uint8)}
    raise InputError(f"A model that holds a {type(value).__name__} cannot be saved.")


def _decode(node: dict[str, Any], file: h5py.File) -> Any:
    node = {key: tuple(v) if isinstance(v, list) else v for key, v in node.items()}
    kind = node.pop(_TAG, None)
    if kind in (None, "Provenance"):  # version 1 tagged its record
        return node
    if kind == "labels":
        return np.array(node["values"], node["dtype"])
    if kind == "array":
        return file[node["name"]][:].reshape(node["shape"])
    if kind == "circuit":
        from qiskit import qpy

        return qpy.load(io.BytesIO(node["qpy"].tobytes()))[0]
    return _RECORDS[kind](**node)
