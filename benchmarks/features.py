"""C46 for a million events, against the same sums written with Awkward Array."""

from collections.abc import Callable
from functools import partial

import awkward as ak
import numpy as np
from harness import Row, race

import qrmm

EVENTS = 1_000_000


def mass_zone_with_awkward(events: qrmm.Events) -> np.ndarray:
    """The feature m_b_j alone, as an analysis script would compute it."""

    def momenta(objects: qrmm.Collection) -> ak.Array:
        pt, eta, phi, mass = objects.rows.astype(float).T
        pz = pt * np.sinh(eta)
        columns = {"x": pt * np.cos(phi), "y": pt * np.sin(phi), "z": pz}
        return ak.unflatten(
            ak.zip({**columns, "e": np.sqrt(pt**2 + pz**2 + mass**2)}), objects.counts
        )

    a, b = ak.unzip(ak.cartesian([momenta(events.jets)[:, :10], momenta(events.bjets)[:, :10]]))
    squares = (a.e + b.e) ** 2 - (a.x + b.x) ** 2 - (a.y + b.y) ** 2 - (a.z + b.z) ** 2
    return np.sqrt(ak.sum(squares, axis=1).to_numpy()) / events.sqrt_s


def contender(ours: bool) -> dict[str, Callable[[], np.ndarray]]:
    sample = qrmm.read_events("bundled:ttbar")
    events = sample[np.arange(EVENTS) % len(sample)]
    if ours:
        return {"c46": lambda: qrmm.c46(events)[:, qrmm.C46_NAMES.index("m_b_j")].copy()}
    return {"c46": partial(mass_zone_with_awkward, events)}


def rows() -> list[Row]:
    contenders = {"qrmm": partial(contender, True), "Awkward": partial(contender, False)}
    ours, peer = race(contenders, 1, 2).values()
    np.testing.assert_allclose(ours.results["c46"], peer.results["c46"], rtol=1e-6)
    rate = EVENTS / ours.seconds["c46"] / 1e6
    note = f"the peer computes 1 of the 46; {rate:.1f} million events a second"
    return [Row.of(f"C46, {EVENTS:,} events", "c46", ours, "Awkward Array", peer, note)]
