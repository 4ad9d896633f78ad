"""One versioned file per model: JSON and arrays in HDF5, and no pickle."""

import io
import json
import os
from dataclasses import fields
from typing import Any, TypeVar

import h5py
import numpy as np
from pydantic import BaseModel
from sklearn.utils.validation import check_is_fitted

import qrmm
from qrmm.core import hdf5
from qrmm.core.errors import InputError
from qrmm.core.files import PathLike, find_files
from qrmm.core.provenance import Provenance
from qrmm.learning.estimators import Model
from qrmm.learning.scaling import Scaler

T = TypeVar("T")
MODELS = hdf5.Format("model", 1)
# Besides the public models, a file can name only these.
_RECORDS: dict[str, Any] = {record.__name__: record for record in (Provenance, Scaler)}
_TAG = "__kind__"
_LOCAL_PARAMETERS = {"device", "verbose"}  # they belong to a machine, not to a model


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
    with MODELS.create(path) as file:
        content = {"model": name, "parameters": parameters, "state": state}
        text = json.dumps(content, default=lambda value: _encode(value, file))
        hdf5.append(file, "model", np.frombuffer(text.encode(), np.uint8), compress=True)


def load(path: PathLike) -> Model:
    """Read a model that `save` stored. Nothing in the file is run."""
    path = find_files(path)[0]
    with MODELS.open(path) as file:
        text = file["model"][:].tobytes()
        # Importing the class comes first, as that registers its records.
        name = json.loads(text)["model"]
        model_class = getattr(qrmm, name, None)
        if not (isinstance(model_class, type) and issubclass(model_class, Model)):
            raise InputError(f"{path} holds an unknown model, {name!r}.")
        content = json.loads(text, object_hook=lambda node: _decode(node, file))
        model: Any = model_class(**content["parameters"])
        vars(model).update({k: v for k, v in content["state"].items() if _is_fitted_attribute(k)})
    return model


def _is_fitted_attribute(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _encode(value: Any, file: h5py.File) -> Any:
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
    if isinstance(config := getattr(value, "config", value), BaseModel):
        return config.model_dump()
    if hasattr(value, "execute"):  # a PennyLane device, which may hold credentials
        return "simulator"

    from qiskit import QuantumCircuit, qpy

    if isinstance(value, QuantumCircuit):
        qpy.dump(value, buffer := io.BytesIO(), version=qpy.QPY_COMPATIBILITY_VERSION)
        return {_TAG: "circuit", "qpy": np.frombuffer(buffer.getvalue(), np.uint8)}
    raise InputError(f"A model that holds a {type(value).__name__} cannot be saved.")


def _decode(node: dict[str, Any], file: h5py.File) -> Any:
    node = {key: tuple(v) if isinstance(v, list) else v for key, v in node.items()}
    kind = node.pop(_TAG, None)
    if kind is None:
        return node
    if kind == "labels":
        return np.array(node["values"], node["dtype"])
    if kind == "array":
        return file[node["name"]][:].reshape(node["shape"])
    if kind == "circuit":
        from qiskit import qpy

        return qpy.load(io.BytesIO(node["qpy"].tobytes()))[0]
    return _RECORDS[kind](**node)
