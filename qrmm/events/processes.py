"""The built-in processes, as Pythia settings."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from qrmm.core.errors import InputError, choose

HIGGS_MASS = 125.0
S_MASS = 280.0
COMMON_SETTINGS = (
    "Tune:pp = 21",  # A14
    "ParticleDecays:limitTau0 = on",
    "ParticleDecays:tau0Max = 10",
)
_TWO_LEPTONS_TWO_B = {"min_leptons": 2, "min_bjets": 2}


@dataclass(frozen=True)
class Process:
    name: str
    settings: tuple[str, ...]
    selection: str = "default"
    # Least numbers of electrons or muons and of b quarks among the resonances' decay products.
    generator_filter: Mapping[str, int] = field(default_factory=dict)


def _top_pairs() -> Process:
    settings = ("Top:gg2ttbar = on", "Top:qqbar2ttbar = on", *_only_decays(24, "11 13"))
    return Process("ttbar", settings, "c46-paper")


def _wz_jets() -> Process:
    settings = ("WeakDoubleBoson:ffbar2ZW = on", *_only_decays(23, "11 13"))
    return Process("wzjets", settings, "c46-paper")


def _x_to_hh(mass: float) -> Process:
    settings = (*_heavy_scalar(mass, "25 25", 2 * HIGGS_MASS), *_only_decays(25, "5 23"))
    return Process(f"hh{mass:g}", settings, "c46-paper", _TWO_LEPTONS_TWO_B)


def _x_to_sh(mass: float) -> Process:
    settings = (
        *_heavy_scalar(mass, "36 25", S_MASS + HIGGS_MASS),
        *_narrow_resonance(36, S_MASS, "25 25"),
    )
    return Process(f"sh{mass:g}", settings, "c46-paper", _TWO_LEPTONS_TWO_B)


def _only_decays(particle: int, products: str) -> tuple[str, ...]:
    return f"{particle}:onMode = off", f"{particle}:onIfAny = {products}"


def _narrow_resonance(particle: int, mass: float, products: str) -> tuple[str, ...]:
    return (
        f"{particle}:m0 = {mass}",
        f"{particle}:mMin = {mass - 5}",
        f"{particle}:mMax = {mass + 5}",
        f"{particle}:mWidth = 1",
        f"{particle}:doForceWidth = on",
        f"{particle}:oneChannel = 1 1.0 100 {products}",
    )


def _heavy_scalar(mass: float, products: str, threshold: float) -> tuple[str, ...]:
    if not mass >= threshold + 10:
        raise InputError(
            f"This decay needs a mass of {threshold + 10:g} GeV or more, got {mass:g}."
        )
    return (
        "Higgs:useBSM = on",
        "HiggsBSM:gg2H2 = on",
        f"25:m0 = {HIGGS_MASS}",
        *_narrow_resonance(35, mass, products),
        # Pythia takes the production strength from this channel, even though it is closed.
        "35:addChannel = 0 0.01 100 21 21",
    )


BACKGROUNDS: dict[str, Callable[[], Process]] = {"ttbar": _top_pairs, "wzjets": _wz_jets}
RESONANCES: dict[str, Callable[[float], Process]] = {"hh": _x_to_hh, "sh": _x_to_sh}


def built_in_process(name: str, mass: float | None) -> Process:
    name = choose("process", name, {known: known for known in (*BACKGROUNDS, *RESONANCES)})
    if name in BACKGROUNDS:
        if mass is not None:
            raise InputError(f"{name} has no resonance, so it takes no mass.")
        return BACKGROUNDS[name]()
    if mass is None:
        raise InputError(f"{name} needs the mass of the resonance in GeV, such as --mass 1500.")
    return RESONANCES[name](float(mass))
