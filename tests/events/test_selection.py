import numpy as np
import pytest
from helpers import objects_of, random_events
from hypothesis import given
from hypothesis import strategies as st

from qrmm.events.selection import resolve_selection


@given(st.integers(0, 10**6))
def test_the_paper_preset_against_a_plain_loop(seed):
    events = random_events(30, seed, pt_scale=30, mean_count=3)
    selected = resolve_selection("c46-paper").apply(events)
    position = 0
    for event in range(len(events)):
        kept = {}
        for name in events.collections:
            rows = objects_of(events, name, event)
            rows = rows[(rows[:, 0] > (20 if "jets" in name else 15)) & (abs(rows[:, 1]) < 2.4)]
            for _, eta, phi, _ in [] if "jets" in name else kept["jets"]:
                rows = rows[
                    np.hypot(rows[:, 1] - eta, np.angle(np.exp(1j * (rows[:, 2] - phi)))) > 0.4
                ]
            kept[name] = rows
        if len(kept["muons"]) + len(kept["electrons"]) >= 2 and len(kept["bjets"]) >= 2:
            assert selected.ids["entry"][position] == event
            assert selected.met[position] == (events.met[event] if events.met[event] > 20 else 0)
            for name, rows in kept.items():
                np.testing.assert_array_equal(objects_of(selected, name, position), rows)
            position += 1
    assert len(selected) == position


def cuts_after(*selections):
    events = random_events(5)
    for selection in selections:
        events = resolve_selection(selection).apply(events)
    return events.provenance.cuts


def test_the_record_of_cuts_holds_what_is_in_force():
    assert cuts_after("c46-paper", "default", "none") == cuts_after("default", "c46-paper")
    tight = {"preset": "c46-paper", "jet_pt_min": 50}
    assert cuts_after("c46-paper", tight) == cuts_after(tight)
    # These events need not have two b-jets above 50 GeV.
    assert cuts_after("c46-paper", {"jet_pt_min": 50}) != cuts_after(tight)


@pytest.mark.parametrize(
    "text",
    [
        'preset = "c46-paper"\njet_pt_min = 30\n',
        '\ufeff# mine\r\n\r\nPreset = "C46-Paper"\r\nJet-Pt-Min = "30"',
        'preset =\xa0"c46-paper"\njet_pt_min\xa0= 30\n',
    ],
)
def test_a_file_changes_a_preset(text, tmp_path):
    (path := tmp_path / "cuts.TOML").write_bytes(text.encode())
    assert resolve_selection(path).cuts == {**resolve_selection("c46-paper").cuts, "jet_pt_min": 30}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("jet_ptmin = 30", "'jet_ptmin'. Did you mean 'jet_pt_min'"),
        ("jet_pt_min = -1", "jet_pt_min: Input should be greater"),
        ("jet_pt_min = 30,5", "line 1.*30,5"),
        ("preset = default", "'preset = default'.*key = \"text\""),
        ("# nothing\n", "is empty"),
        ("jet_eta_max = nan", "jet_eta_max"),
    ],
)
def test_bad_files(text, cause, tmp_path):
    (path := tmp_path / "cuts.toml").write_text(text)
    with pytest.raises(ValueError, match=cause):
        resolve_selection(path)
