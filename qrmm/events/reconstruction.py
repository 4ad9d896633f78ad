"""From stable particles to jets, b-jets, isolated leptons and photons, and MET."""

from dataclasses import dataclass

import awkward as ak
import numba
import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from qrmm.core.errors import import_extra
from qrmm.core.settings import Settings
from qrmm.events.container import Collection, Events, offsets_from
from qrmm.events.selection import delta_r_squared, near_any

ISOLATED_TYPES = {"electrons": 11, "muons": 13, "photons": 22}


class Reconstruction(Settings):
    """The particle-level analysis of the C46 paper. Momenta are in GeV."""

    particle_pt_min: NonNegativeFloat = 0.1
    particle_eta_max: PositiveFloat = 3.5
    isolated_pt_min: NonNegativeFloat = 15
    isolated_eta_max: PositiveFloat = 2.4
    isolation_dr: PositiveFloat = 0.1
    isolation_max: PositiveFloat = 1.1  # pT in the cone over the particle's own
    jet_radius: PositiveFloat = 0.4
    jet_pt_min: PositiveFloat = 20
    btag_dr: PositiveFloat = 0.4
    btag_pt_fraction: NonNegativeFloat = 0.5
    fake_b_rate: NonNegativeFloat = 0.01
    fake_b_rate_per_gev: NonNegativeFloat = 3e-5


@dataclass(frozen=True)
class Particles:
    """Flat particle columns for many events, sorted by event."""

    n_events: int
    event: np.ndarray
    pdg_id: np.ndarray
    momentum: np.ndarray  # (particles, 4): px, py, pz, E

    def __getitem__(self, keep: np.ndarray) -> "Particles":
        return Particles(self.n_events, self.event[keep], self.pdg_id[keep], self.momentum[keep])

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.event, minlength=self.n_events)

    @property
    def rows(self) -> np.ndarray:
        """pT, η, φ and mass of each particle."""
        px, py, pz, energy = self.momentum.T
        pt = np.hypot(px, py)
        eta = np.arcsinh(pz / np.maximum(pt, 1e-10))
        mass = np.sqrt(np.maximum(energy**2 - pt**2 - pz**2, 0))
        return np.stack([pt, eta, np.arctan2(py, px), mass], axis=1)

    def as_collection(self, *, massless: bool = False) -> Collection:
        return Collection.from_columns(self.counts, *self.rows.T[: 3 if massless else 4])

    def total_pt(self) -> tuple[np.ndarray, np.ndarray]:
        """Each event's summed px and py."""
        px, py = (np.bincount(self.event, self.momentum[:, i], self.n_events) for i in (0, 1))
        return px, py


def reconstruct(
    visible: Particles,
    b_quarks: Particles,
    *,
    sqrt_s: float,
    weights: np.ndarray,
    rng: np.random.Generator,
    settings: Reconstruction,
) -> Events:
    """Build events from the stable, visible particles. A selection still has to follow."""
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
    return Events.from_arrays(
        sqrt_s=sqrt_s,
        met=np.hypot(px, py),
        met_phi=np.arctan2(-py, -px),
        weights=weights,
        extras=extras,
        **objects,
    )


def _cluster(particles: Particles, settings: Reconstruction) -> tuple[Particles, np.ndarray]:
    """Anti-kT jets by falling pT, and the number of constituents of each."""
    fastjet = import_extra("fastjet", "simulate")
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
    result = np.zeros(len(counts))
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
