"""From stable particles to jets, b-jets, isolated leptons and photons, and MET."""

from typing import Any

import awkward as ak
import numba
import numpy as np

from qrmm.core.errors import import_extra
from qrmm.events.container import offsets_from
from qrmm.events.particles import Particles
from qrmm.events.selection import Reconstruction, delta_r_squared, near_any

ISOLATED_TYPES = {"electrons": 11, "muons": 13, "photons": 22}


def reconstruct(
    visible: Particles,
    b_quarks: Particles,
    rng: np.random.Generator,
    settings: Reconstruction,
) -> dict[str, Any]:
    """Fields of `Events` from the stable, visible particles. A selection has to follow."""
    rows = visible.rows
    pt, abs_eta = rows[:, 0], np.abs(rows[:, 1])
    seen = (pt > settings.particle_pt_min) & (abs_eta < settings.particle_eta_max)
    candidate = np.isin(np.abs(visible.pdg_id), list(ISOLATED_TYPES.values()))
    candidate &= (pt > settings.isolated_pt_min) & (abs_eta < settings.isolated_eta_max)
    visible, rows, candidate = visible[seen], rows[seen], candidate[seen]

    cone = _cone_pt(offsets_from(visible.counts), rows, candidate, settings.isolation_dr)
    isolated = candidate & (cone < settings.isolation_max * rows[:, 0])
    objects = {
        name: visible[isolated & (np.abs(visible.pdg_id) == pdg_id)].as_collection(massless=True)
        for name, pdg_id in ISOLATED_TYPES.items()
    }

    jets, constituents = _cluster(visible[~isolated], settings)
    tagged = _b_tags(jets, b_quarks, rng, settings)
    extras = {}
    central = np.abs(jets.rows[:, 1]) < settings.isolated_eta_max
    for name, letter, chosen in (("jets", "j", ~tagged), ("bjets", "b", tagged)):
        objects[name] = jets[chosen].as_collection()
        for rank in (1, 2):
            extras[f"constituents_{letter}{rank}"] = _nth_value(
                jets[chosen & central].counts, constituents[chosen & central], rank
            )

    px, py = visible.total_pt()
    return {"met": np.hypot(px, py), "met_phi": np.arctan2(-py, -px), "extras": extras, **objects}


def _cluster(particles: Particles, settings: Reconstruction) -> tuple[Particles, np.ndarray]:
    """Anti-kT jets by falling pT, and the number of constituents of each."""
    fastjet = import_extra("fastjet", "simulate")
    if not len(particles.event):
        return particles, np.zeros(0)
    components = ("px", "py", "pz", "E")
    flat = ak.zip(dict(zip(components, particles.momentum.T.copy(), strict=True)))
    definition = fastjet.JetDefinition(fastjet.antikt_algorithm, settings.jet_radius)
    sequence = fastjet.ClusterSequence(ak.unflatten(flat, particles.counts), definition)
    jets = sequence.inclusive_jets(settings.jet_pt_min)
    constituents = ak.flatten(ak.num(sequence.constituent_index(settings.jet_pt_min), axis=2))
    momentum = np.stack([ak.flatten(jets[name]).to_numpy() for name in components], axis=1)
    event = np.repeat(np.arange(particles.n_events), ak.num(jets).to_numpy())
    order = np.lexsort((-np.hypot(momentum[:, 0], momentum[:, 1]), event))
    found = Particles(particles.n_events, event, np.zeros_like(event), momentum)
    return found[order], constituents.to_numpy()[order]


def _b_tags(
    jets: Particles, b_quarks: Particles, rng: np.random.Generator, settings: Reconstruction
) -> np.ndarray:
    rows = jets.rows
    matched = near_any(
        offsets_from(jets.counts),
        rows,
        offsets_from(b_quarks.counts),
        b_quarks.rows,
        settings.btag_dr,
        settings.btag_pt_fraction,
    )
    fake_rate = settings.fake_b_rate + settings.fake_b_rate_per_gev * rows[:, 0]
    return matched | (rng.random(len(rows)) < fake_rate)


def _nth_value(counts: np.ndarray, values: np.ndarray, rank: int) -> np.ndarray:
    """Each event's value number `rank`, from 1, or zero where it has fewer."""
    result = np.zeros(len(counts), np.float32)
    result[counts >= rank] = values[offsets_from(counts)[:-1][counts >= rank] + rank - 1]
    return result


@numba.njit(cache=True, nogil=True)
def _cone_pt(
    offsets: np.ndarray, rows: np.ndarray, candidate: np.ndarray, radius: float
) -> np.ndarray:
    total = np.zeros(len(rows))
    for event in range(len(offsets) - 1):
        for i in range(offsets[event], offsets[event + 1]):
            if candidate[i]:
                for j in range(offsets[event], offsets[event + 1]):
                    if delta_r_squared(rows[i, 1], rows[i, 2], rows[j, 1], rows[j, 2]) < radius**2:
                        total[i] += rows[j, 0]
    return total
