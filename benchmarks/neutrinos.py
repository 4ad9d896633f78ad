"""The neutrino fit against scipy.optimize, event by event, from the same starting points."""

from collections.abc import Callable
from functools import partial

import numpy as np
from harness import Row, race
from scipy.optimize import least_squares

import qrmm
from qrmm.classical.topics import NeutrinoFit, fit_neutrinos
from qrmm.classical.variables import leading

HYPOTHESES = ("topness", "higgsness")
PEER_EVENTS, PEER_STARTS = 300, 4


def sample(n: int) -> qrmm.Events:
    parts = [qrmm.read_events(f"bundled:{name}") for name in ("ttbar", "hh500", "sh1500")]
    return qrmm.Events.concatenate(part[: n // 3] for part in parts)


def scipy_chi2(visible: np.ndarray, met: np.ndarray, terms: np.ndarray) -> float:
    def residuals(x: np.ndarray, rows: np.ndarray) -> np.ndarray:
        neutrinos = np.array([x[:3], [*(met - x[:2]), x[3]]])
        p = rows[:, :6] @ np.vstack([visible, np.c_[neutrinos, np.linalg.norm(neutrinos, axis=1)]])
        return (np.square(p) @ [-1, -1, -1, 1] - rows[:, 6] ** 2) / rows[:, 7] ** 2

    starts = np.random.default_rng(1).normal([*met / 2, *visible[2:, 2]], 60, (PEER_STARTS, 4))
    return min(
        2 * least_squares(residuals, start, args=(rows,), method="lm").cost
        for rows in terms
        for start in starts
    )


def contender(ours: bool) -> dict[str, Callable[[], np.ndarray]]:
    events = sample(PEER_EVENTS)
    if ours:
        return {name: lambda name=name: fit_neutrinos(events, name).chi2 for name in HYPOTHESES}
    visible = np.concatenate([leading(events, "b", 2), leading(events, "lep", 2)], axis=1)
    met = events.met[:, None] * np.c_[np.cos(events.met_phi), np.sin(events.met_phi)]

    def fit(name: str) -> np.ndarray:
        terms = NeutrinoFit().terms(name)
        return np.array([scipy_chi2(*event, terms) for event in zip(visible, met, strict=True)])

    return {name: partial(fit, name) for name in HYPOTHESES}


def rows() -> list[Row]:
    ours, peer = race(
        {"qrmm": partial(contender, True), "SciPy": partial(contender, False)}, 1
    ).values()
    found = []
    for name in HYPOTHESES:
        as_low = np.mean(ours.results[name] <= peer.results[name] * 1.001 + 0.02)
        found.append(
            Row.of(f"Neutrinos, {name}", name, ours, "SciPy", peer, f"χ² as low on {as_low:.1%}")
        )
    return found
