"""C46 for a million events, against the same sums written with Awkward Array."""

import awkward as ak
import numpy as np
from harness import best_time, machine

import qrmm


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


def main() -> None:
    sample = qrmm.read_events("bundled:ttbar")
    events = sample[np.arange(1_000_000) % len(sample)]
    ours = qrmm.c46(events)[:, qrmm.C46_NAMES.index("m_b_j")]
    np.testing.assert_allclose(ours, mass_zone_with_awkward(events), rtol=1e-6)
    all_46 = best_time(lambda: qrmm.c46(events), 2)
    just_one = best_time(lambda: mass_zone_with_awkward(events), 2)
    print(machine())
    print(f"qrmm.c46: {1 / all_46:.1f} million events a second")
    print(f"All 46 features take {all_46 / just_one:.2f} of the time Awkward needs for one of them")


if __name__ == "__main__":
    main()
