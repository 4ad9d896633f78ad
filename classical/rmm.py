"""The rapidity-mass matrix and C46.

One loop visits an event's filled cells and adds each to a target: its own place for the matrix,
or its zone for C46. So the two share every formula, and C46 builds no matrix.
"""

import math
from typing import NamedTuple

import numba
import numpy as np

from qrmm.classical.layout import C46_NAMES, DEFAULT_SLOTS, Names, Slots, matrix_layout
from qrmm.core.errors import InputError, choose
from qrmm.core.parallel import parallel_map
from qrmm.events.container import Events

AGGREGATIONS = {"frobenius": True, "sum": False}  # whether cells add in quadrature
_EVENTS_PER_TASK = 10_000


def rmm(
    events: Events,
    slots: Slots = DEFAULT_SLOTS,
    exclude: Names = (),
    dtype: type = np.float64,
) -> np.ndarray:
    """Each event's matrix: shape (n, 51, 51) at 10 slots. Excluded cells and zones are zero."""
    layout = matrix_layout(slots)
    places = np.arange(layout.size**2).reshape(layout.size, layout.size)
    targets = np.where(layout.kept_cells(exclude), places, -1)
    flat = add_cells(events, layout.slots, targets, layout.size**2, False, dtype)
    return flat.reshape(len(events), layout.size, layout.size)


def c46(
    events: Events,
    aggregation: str = "frobenius",
    slots: Slots = DEFAULT_SLOTS,
    exclude: Names = (),
) -> np.ndarray:
    """Each zone's Frobenius norm or sum: shape (n, 46), in the order of `C46_NAMES`.

    An excluded cell is left out of its zone, and an excluded zone is zero.
    """
    quadrature = choose("aggregation", aggregation, AGGREGATIONS)
    layout = matrix_layout(slots)
    targets = np.where(layout.kept_cells(exclude), layout.zones, -1)
    return add_cells(events, layout.slots, targets, len(C46_NAMES), quadrature, np.float64)


def add_cells(
    events: Events,
    slots: tuple[int, ...],
    targets: np.ndarray,
    width: int,
    quadrature: bool,
    dtype: type,
) -> np.ndarray:
    """Add cell (i, j) of each event to column `targets[i, j]`, unless that is negative."""
    if not isinstance(events, Events):
        raise InputError(f"Expected events from qrmm.read_events, got {type(events).__name__}.")
    result: np.ndarray = np.zeros((len(events), width), dtype)
    collections = events.collections.values()
    offsets = tuple(objects.offsets for objects in collections)
    rows = tuple(objects.rows for objects in collections)

    def fill(start: int) -> None:
        part = slice(start, start + _EVENTS_PER_TASK)
        met = events.met[part], events.met_phi[part]
        _fill(offsets, rows, start, *met, events.sqrt_s, slots, targets, quadrature, result[part])

    for _ in parallel_map(fill, range(0, len(events), _EVENTS_PER_TASK), threads=True):
        pass
    return result


class Momentum(NamedTuple):
    """An object, in terms that keep every cell a sum of non-negative parts.

    Nothing then cancels, however light, collinear or forward the objects are.
    """

    pt: float
    mass_squared: float
    cos_phi: float
    sin_phi: float
    et: float  # E pT / |p|
    et_excess: float  # E_T - pT
    mt_excess: float  # sqrt(m² + pT²) - pT
    half_boost: float  # exp(y / 2)


_formula = numba.njit(cache=True, nogil=True, error_model="numpy")
_TINY = 1e-30
_MAX_ETA = 30.0  # along the beam; keeps the exponentials finite


@_formula
def _momentum(pt: float, eta: float, phi: float, mass: float) -> Momentum:
    pt = max(pt, _TINY)
    mass_squared = max(mass, 0.0) ** 2
    exp_eta = math.exp(min(abs(eta), _MAX_ETA))
    cosh_eta, sinh_eta = (exp_eta + 1 / exp_eta) / 2, (exp_eta - 1 / exp_eta) / 2
    energy = math.sqrt((pt * cosh_eta) ** 2 + mass_squared)
    et, mt = energy / cosh_eta, math.sqrt(pt**2 + mass_squared)
    half_boost = math.sqrt((energy + pt * sinh_eta) / mt)
    return Momentum(
        pt,
        mass_squared,
        math.cos(phi),
        math.sin(phi),
        et,
        mass_squared / (cosh_eta**2 * (et + pt)),
        mass_squared / (mt + pt),
        half_boost if eta >= 0 else 1 / half_boost,
    )


@_formula
def _cosh_minus_one(exp_a: float, exp_b: float) -> float:
    """cosh(a - b) - 1, from exp(a) and exp(b)."""
    return (exp_a - exp_b) ** 2 / (2 * exp_a * exp_b)


@_formula
def _one_minus_cos(a: Momentum, b: Momentum) -> float:
    return ((a.cos_phi - b.cos_phi) ** 2 + (a.sin_phi - b.sin_phi) ** 2) / 2


@_formula
def _transverse_mass(a: Momentum, met: Momentum) -> float:
    """sqrt((E_T + MET)² - |pT + MET|²)."""
    own = a.et_excess * (a.et + a.pt)
    return math.sqrt(own + 2 * met.pt * (a.et_excess + a.pt * _one_minus_cos(a, met)))


@_formula
def _pair_cells(a: Momentum, b: Momentum) -> tuple[float, float]:
    """The invariant mass, and h = cosh(Δy / 2) - 1."""
    h = _cosh_minus_one(a.half_boost, b.half_boost)
    mt_a, mt_b = a.pt + a.mt_excess, b.pt + b.mt_excess
    product = (
        mt_a * mt_b * 2 * h * (h + 2)  # 2h(h + 2) = cosh(Δy) - 1
        + (a.mt_excess * mt_b + a.pt * b.mt_excess)
        + a.pt * b.pt * _one_minus_cos(a, b)
    )
    return math.sqrt(a.mass_squared + b.mass_squared + 2 * product), h


@_formula
def _fill(
    offsets: tuple[np.ndarray, ...],
    rows: tuple[np.ndarray, ...],
    first_event: int,
    met: np.ndarray,
    met_phi: np.ndarray,
    sqrt_s: float,
    slots: tuple[int, ...],
    targets: np.ndarray,
    quadrature: bool,
    result: np.ndarray,
) -> None:
    def add(event: int, i: int, j: int, value: float) -> None:
        if targets[i, j] >= 0:
            result[event, targets[i, j]] += value * value if quadrature else value

    per_sqrt_s = 1 / sqrt_s
    present = [_momentum(1.0, 0.0, 0.0, 0.0)] * len(targets)
    position = np.empty(len(targets), np.int64)
    for event in range(len(result)):
        missing = _momentum(np.float64(met[event]), 0.0, np.float64(met_phi[event]), 0.0)
        add(event, 0, 0, met[event] * per_sqrt_s)
        count, first_slot = 0, 1
        for kind in range(len(slots)):
            start, stop = offsets[kind][first_event + event : first_event + event + 2]
            for rank in range(min(stop - start, slots[kind])):
                pt, eta, phi, mass = rows[kind][start + rank]
                a = _momentum(np.float64(pt), np.float64(eta), np.float64(phi), np.float64(mass))
                i = first_slot + rank
                if met[event] > 0:
                    add(event, 0, i, _transverse_mass(a, missing) * per_sqrt_s)
                add(event, i, 0, _cosh_minus_one(a.half_boost**2, 1.0))
                if rank == 0:
                    add(event, i, i, a.et * per_sqrt_s)
                else:
                    previous = present[count - 1].et
                    add(event, i, i, (previous - a.et) / (previous + a.et))
                for other in range(count):
                    pair_mass, h = _pair_cells(present[other], a)
                    add(event, position[other], i, pair_mass * per_sqrt_s)
                    add(event, i, position[other], h)
                present[count], position[count] = a, i
                count += 1
            first_slot += slots[kind]
        if quadrature:
            for column in range(result.shape[1]):
                result[event, column] = math.sqrt(result[event, column])
