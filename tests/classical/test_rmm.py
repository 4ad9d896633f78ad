from dataclasses import replace

import numpy as np
import pytest
from helpers import objects_of, random_events
from hypothesis import given
from hypothesis import strategies as st

import qrmm
from qrmm import C46_NAMES, Collection, Events, Features


def textbook_matrix(events, event, slots):
    """Straight from the definitions, with Cartesian four-vectors."""
    matrix = np.zeros((1 + sum(slots),) * 2)
    met, met_phi, root_s = float(events.met[event]), float(events.met_phi[event]), events.sqrt_s
    matrix[0, 0] = met / root_s
    placed = {}
    for kind, name in enumerate(events.collections):
        for rank, (pt, eta, phi, mass) in enumerate(objects_of(events, name, event)[: slots[kind]]):
            p = pt * np.array([np.cos(phi), np.sin(phi), np.sinh(eta)])
            energy = np.sqrt(p @ p + mass**2)
            et, y = energy * pt / np.linalg.norm(p), np.arctanh(p[2] / energy)
            i = 1 + sum(slots[:kind]) + rank
            total = p[:2] + met * np.array([np.cos(met_phi), np.sin(met_phi)])
            matrix[0, i] = np.sqrt((et + met) ** 2 - total @ total) / root_s if met else 0
            matrix[i, 0] = np.cosh(y) - 1
            matrix[i, i] = (
                (placed[i - 1][2] - et) / (placed[i - 1][2] + et) if rank else et / root_s
            )
            for j, (other_p, other_energy, _, other_y) in placed.items():
                matrix[j, i] = (
                    np.sqrt((energy + other_energy) ** 2 - np.sum((p + other_p) ** 2)) / root_s
                )
                matrix[i, j] = np.cosh((y - other_y) / 2) - 1
            placed[i] = p, energy, et, y
    return matrix


def test_golden_values(golden):
    events = qrmm.read_events(golden / "events.root", selection="none")
    with np.load(golden / "events.npz") as expected:
        np.testing.assert_allclose(qrmm.rmm(events), expected["rmm"], rtol=1e-4, atol=1e-6)
        for aggregation in ("frobenius", "sum"):
            found = qrmm.c46(events, aggregation)
            np.testing.assert_allclose(found, expected[f"c46_{aggregation}"], rtol=1e-4, atol=1e-6)


@given(st.integers(0, 10**6), st.lists(st.integers(0, 4), min_size=5, max_size=5))
def test_any_slots_match_the_definitions(seed, slots):
    events = random_events(3, seed, mean_count=2.5)
    expected = np.array([textbook_matrix(events, event, slots) for event in range(3)])
    np.testing.assert_allclose(qrmm.rmm(events, slots), expected, rtol=1e-7, atol=1e-9)
    # The zones cover every cell once.
    np.testing.assert_allclose(
        qrmm.c46(events, "sum", slots).sum(1), expected.sum((1, 2)), atol=1e-8
    )
    norms = np.linalg.norm(qrmm.c46(events, slots=slots), axis=1)
    np.testing.assert_allclose(norms, np.linalg.norm(expected, axis=(1, 2)), atol=1e-8)


def test_collinear_forward_and_degenerate_objects():
    muons = Collection.from_columns([2], pt=[3000, 2000], eta=[9, 9], phi=[0, 2**-24])
    jets = Collection.from_columns([3], pt=[0, 0, 50], eta=[0, 1e9, -1], phi=0, mass=[0, 1, -1e-3])
    events = Events.from_arrays(sqrt_s=13600, met=[30], met_phi=[0], muons=muons, jets=jets)
    features = dict(zip(C46_NAMES, qrmm.c46(events)[0], strict=True))
    assert features["m_mu_mu"] == pytest.approx(
        np.sqrt(3000 * 2000) * 2**-24 / 13600, rel=1e-6, abs=0
    )
    assert np.isfinite(Features().table(events).values).all()


def test_many_events_across_threads():
    events = random_events(25_000)
    np.testing.assert_array_equal(qrmm.c46(events)[-5:], qrmm.c46(events[-5:]))


def test_dropping_the_mass_zones_leaves_no_trace_of_azimuth():
    events = random_events(50)
    turned = replace(
        events,
        bjets=Collection(events.bjets.offsets, events.bjets.rows * np.float32([1, 1, -1, 1])),
    )
    names = ["m(b,j)", "M_B_MU", "m_e_bj", "m_y_b", "mT_b"]
    changed = (qrmm.c46(events, exclude=names) - qrmm.c46(turned, exclude=names)).round(12).any(0)
    assert not changed.any()
    assert (qrmm.c46(events) - qrmm.c46(turned)).round(12).any(0).sum() == len(names)


def test_excluded_cells_leave_their_zone_and_excluded_zones_their_column():
    events = random_events(50, mean_count=3)
    full = qrmm.rmm(events)
    masked = qrmm.rmm(events, exclude=["m(j2,j1)", "E_T(b1)"])
    assert np.argwhere((full != masked).any(0)).tolist() == [[1, 2], [11, 11]]

    table = Features(aggregation="sum", exclude=["m_j1_j2", "MET"], extras=("tracks",)).table(
        events
    )
    assert table.names == (*C46_NAMES[1:], "tracks")
    expected = np.triu(full[:, 1:11, 1:11], 1).sum((1, 2)) - full[:, 1, 2]
    np.testing.assert_allclose(table.values[:, table.names.index("m_j_j")], expected, atol=1e-6)
    np.testing.assert_array_equal(table.values[:, -1], events.extras["tracks"])

    cells = Features("rmm", exclude="h_b_j").table(events)
    assert len(cells.names) == 51**2 - 100
    np.testing.assert_allclose(
        cells.values[:, cells.names.index("h_j1_mu1")], full[:, 21, 1], rtol=1e-6
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"aggregation": "frobenious"}, "Did you mean 'frobenius'"),
        ({"slots": (1, 2)}, "five"),
        ({"slots": 10**6}, "0 to 50"),
        ({"slots": 2.5}, "whole number"),
        ({"exclude": "m_j1_j11"}, "Unknown cell or zone"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(ValueError, match=cause):
        qrmm.c46(random_events(1), **options)
