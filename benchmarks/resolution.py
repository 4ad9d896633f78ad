"""Fitted against generated neutrinos, for files of `qrmm simulate`.

python benchmarks/resolution.py FILE...
"""

import sys

import numpy as np

import qrmm
from qrmm.classical.topics import SUBSETS, fit_neutrinos, subset_observables
from qrmm.classical.variables import mass


def generated(events: qrmm.Events) -> np.ndarray:
    """(events, 2, 3): the two hardest neutrinos' momenta."""
    pt, eta, phi = (
        np.c_[events.extras[f"nu1_{key}"], events.extras[f"nu2_{key}"]]
        for key in ("pt", "eta", "phi")
    )
    return pt[..., None] * np.stack([np.cos(phi), np.sin(phi), np.sinh(eta)], axis=-1)


def width(values: np.ndarray) -> float:
    return np.diff(np.quantile(values, [0.16, 0.84])).item() / 2


def main() -> None:
    for path in sys.argv[1:]:
        events = qrmm.read_events(path)[:5000]
        truth = generated(events)
        for hypothesis in ("topness", "higgsness"):
            momenta = fit_neutrinos(events, hypothesis).momenta
            # The generated ones are ordered by pT, so each event takes the nearer pairing.
            errors = np.array([momenta[:, 4:, :3] - own for own in (truth, truth[:, ::-1])])
            errors = errors[np.square(errors).sum((2, 3)).argmin(0), np.arange(len(events))]
            true_sum = np.dstack([truth, np.linalg.norm(truth, axis=2)]).sum(1)
            ratio = mass(momenta.sum(1)) / mass(momenta[:, :4].sum(1) + true_sum)
            print(
                f"{path}, {hypothesis}: px, py ±{width(errors[..., :2]):.0f} GeV, "
                f"pz ±{width(errors[..., 2]):.0f} GeV, "
                f"six-body mass ratio {np.median(ratio):.2f} ±{width(ratio):.2f}"
            )
        masses = subset_observables(events, ["M"])[:, 0, len(SUBSETS) - 1]
        counts, edges = np.histogram(masses, np.arange(0, 3000, 40))
        print(f"{path}: the six-body mass peaks at {edges[counts.argmax()] + 20} GeV")


if __name__ == "__main__":
    main()
