"""Objects and MET from Awkward and `vector` arrays."""

from typing import Any

import awkward as ak
import numpy as np
import vector

from qrmm.core.errors import InputError

# Of each group, the first choice that an array has is used.
_TRANSVERSE = (("pt", "phi"), ("rho", "phi"), ("px", "py"), ("x", "y"))
_LONGITUDINAL = (("eta",), ("pz",), ("z",), ("theta",))
_TEMPORAL = (("mass",), ("m",), ("tau",), ("energy",), ("e",), ("t",))


def object_columns(name: str, objects: Any) -> tuple[np.ndarray, ...]:
    """Objects per event, then flat pT, η, φ and mass. Padding (None, or zero pT) is left out."""
    array = _as_awkward(name, objects)
    if array.ndim == 1:  # one object in each event
        array = array[:, np.newaxis]
    if array.ndim != 2:
        raise InputError(f"{name} must hold a list of objects for each event, got {array.type}.")
    coordinates = _coordinates(name, array, _TRANSVERSE) | _coordinates(name, array, _LONGITUDINAL)
    # Leptons and photons are massless, as from every file.
    if "jets" in name:
        coordinates |= _coordinates(name, array, _TEMPORAL, required=False)
    lists = {key: ak.fill_none(column, [], axis=0) for key, column in coordinates.items()}
    momenta = vector.zip({key: ak.fill_none(column, 0.0) for key, column in lists.items()})
    momenta = momenta[momenta.rho != 0]
    flat = ak.flatten(momenta)
    mass = flat.tau.to_numpy() if len(coordinates) == 4 else np.zeros(len(flat))
    columns = (column.to_numpy() for column in (flat.rho, flat.eta, flat.phi))
    return ak.num(momenta).to_numpy(), *columns, mass


def met_columns(met: Any) -> tuple[np.ndarray, np.ndarray]:
    """The size and the azimuth."""
    array = _as_awkward("met", met)
    if not array.fields:
        raise InputError("Give met_phi, or a met that has pt and phi.")
    momenta = vector.zip(_coordinates("met", array, _TRANSVERSE))
    return momenta.rho.to_numpy(), momenta.phi.to_numpy()


def _as_awkward(name: str, values: Any) -> ak.Array:
    try:
        if isinstance(values, np.ndarray):
            return ak.from_numpy(values.view(np.ndarray), regulararray=True)
        return ak.zip(values) if isinstance(values, dict) else ak.Array(values)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} must be a Collection, or an Awkward or vector array: "
            f"got {type(values).__name__}."
        ) from error


def _coordinates(
    name: str, array: ak.Array, choices: tuple[tuple[str, ...], ...], *, required: bool = True
) -> dict[str, ak.Array]:
    fields = {field.lower(): field for field in array.fields}
    for choice in choices:
        if fields.keys() >= set(choice):
            return {key: ak.values_astype(array[fields[key]], np.float64) for key in choice}
    if required:
        raise InputError(
            f"{name} needs the fields pt, eta and phi, or px, py and pz. "
            f"It has: {', '.join(array.fields) or 'none'}."
        )
    return {}
