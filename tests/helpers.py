"""Made-up events, and writers for the formats that users bring."""

import awkward as ak
import numpy as np
import uproot

from qrmm import Collection, Events

ADFILTER_PREFIXES = {
    "jets": "JET",
    "bjets": "bJET",
    "muons": "MU",
    "electrons": "EL",
    "photons": "PH",
}


def random_events(n, seed=0, *, pt_scale=60.0, mean_count=1.5, sqrt_s=13600, weights=None):
    rng = np.random.default_rng(seed)
    objects = {}
    for name in ADFILTER_PREFIXES:
        counts = rng.poisson(mean_count, n)
        size = counts.sum()
        objects[name] = Collection.from_columns(
            counts,
            pt=10 + rng.exponential(pt_scale, size),
            eta=rng.uniform(-3, 3, size),
            phi=rng.uniform(-np.pi, np.pi, size),
            mass=rng.uniform(0, 20, size) if "jets" in name else 0,
        )
    return Events.from_arrays(
        sqrt_s=sqrt_s,
        met=rng.exponential(pt_scale, n) * (rng.random(n) < 0.8),
        met_phi=rng.uniform(-np.pi, np.pi, n),
        weights=weights,
        extras={"tracks": rng.poisson(30, n)},
        **objects,
    )


def objects_of(events, name, event):
    collection = events.collections[name]
    return collection.rows[collection.offsets[event] : collection.offsets[event + 1]].astype(float)


def adfilter_branches(events):
    branches = {
        name: ak.singletons(values)
        for name, values in (
            ("MET_met", events.met),
            ("MET_phi", events.met_phi),
            ("Evt_Weight", events.weights),
        )
    }
    for name, prefix in ADFILTER_PREFIXES.items():
        objects = events.collections[name]
        for column in ("pt", "eta", "phi", "mass")[: 4 if "jets" in name else 3]:
            branches[f"{prefix}_{column}"] = ak.unflatten(
                getattr(objects, column).copy(), objects.counts
            )
    return branches


def write_tree(path, name, branches, sqrt_s=None):
    with uproot.recreate(path) as file:
        file.mktree(name, {key: ak.Array(values).type.content for key, values in branches.items()})
        if len(next(iter(branches.values()))):
            file[name].extend(branches)
        if sqrt_s:
            file["meta"] = np.array([sqrt_s, 0.0]), np.arange(3.0)
    return path


def write_adfilter(path, events):
    return write_tree(path, "Ntuple", adfilter_branches(events), events.sqrt_s)


def assert_same_events(first, second):
    for name, objects in first.collections.items():
        np.testing.assert_array_equal(objects.offsets, second.collections[name].offsets)
        np.testing.assert_array_equal(objects.rows, second.collections[name].rows)
    for name in ("met", "met_phi", "weights", "sqrt_s"):
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name))
