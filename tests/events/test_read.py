import shutil
from dataclasses import replace

import awkward as ak
import h5py
import numpy as np
import pytest
from helpers import adfilter_branches, assert_same_events, random_events, write_adfilter, write_tree

import qrmm
from qrmm.events.formats import base


def write_native(path, events):
    qrmm.write_events(events, path)
    return path


@pytest.fixture(params=[write_native, write_adfilter])
def write(request):
    return request.param


@pytest.mark.parametrize("n", [0, 1, 250])
def test_round_trip_in_chunks(write, n, tmp_path, monkeypatch):
    monkeypatch.setattr(base, "CHUNK_EVENTS", 64)
    events = random_events(n, weights=np.random.default_rng(0).normal(size=n))
    found = qrmm.read_events(write(tmp_path / "a:b [1].dat", events), selection="none")
    assert_same_events(found, events)
    np.testing.assert_array_equal(found.ids["entry"], np.arange(n))


def test_stored_events_remember_their_origin_and_extras(tmp_path):
    selected = qrmm.read_events(
        write_adfilter(tmp_path / "a.root", random_events(99)), selection="c46-paper"
    )
    selected = replace(selected, extras={"a/b": selected.met})
    again = qrmm.read_events(write_native(tmp_path / "b.h5", selected))
    assert again.provenance == selected.provenance
    assert again.sources[0].details["made_from"][0]["checksum"] == selected.sources[0].checksum
    np.testing.assert_array_equal(again.extras["a/b"], selected.met)


def test_a_glob_is_one_sample(write, tmp_path):
    parts = [random_events(20, seed) for seed in range(3)]
    for number, part in enumerate(parts):
        write(tmp_path / f"part{number}", part)
    found = qrmm.read_events([tmp_path / "part*", tmp_path / "part1"], selection="none")
    np.testing.assert_array_equal(qrmm.c46(found), np.concatenate([qrmm.c46(p) for p in parts]))
    assert len(np.unique(found.ids)) == 60

    shutil.copy(tmp_path / "part0", tmp_path / "part3")
    with pytest.raises(ValueError, match="part3 is a copy of"):
        qrmm.read_events(tmp_path / "part*")
    write(tmp_path / "part3", random_events(5, 9, sqrt_s=13000))
    with pytest.raises(ValueError, match="13600 GeV against 13000 GeV"):
        qrmm.read_events(tmp_path / "part*")


@pytest.mark.parametrize("share", [0, 0.001, 0.3, 0.99])
def test_truncated_files(write, share, tmp_path):
    path = write(tmp_path / "cut", random_events(200))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match=r"cut is (truncated|empty)"):
        qrmm.read_events(path)


def test_damage_inside_a_stored_file(tmp_path):
    path = write_native(tmp_path / "a.h5", random_events(200))
    with h5py.File(path) as file:
        offset = file["jets/pt"].id.get_chunk_info(0).byte_offset
    content = bytearray(path.read_bytes())
    content[offset + 50] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match=r"a\.h5 is truncated or corrupt"):
        qrmm.read_events(path)


def test_a_newer_format_is_refused(tmp_path):
    with h5py.File(write_native(tmp_path / "a.h5", random_events(1)), "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(ValueError, match="Upgrade qrmm"):
        qrmm.read_events(tmp_path / "a.h5")


def test_root_files_with_problems(tmp_path):
    branches = adfilter_branches(random_events(9, mean_count=5))
    path = write_tree(tmp_path / "a.root", "Ntuple", branches)
    with pytest.raises(ValueError, match="--sqrt-s"):
        qrmm.read_events(path)
    with pytest.raises(ValueError, match="in GeV"):
        qrmm.read_events(path, 13.6)
    assert qrmm.read_events(path, 8000).sqrt_s == 8000
    with pytest.raises(ValueError, match="stores √s = 13600"):
        qrmm.read_events(write_tree(path, "Ntuple", branches, 13600), 8000)
    with pytest.raises(ValueError, match="Trees found: mine"):
        qrmm.read_events(write_tree(path, "mine", {"x": np.arange(3)}))
    nan = ak.where(np.arange(9) == 4, branches["MU_eta"] * np.nan, branches["MU_eta"])
    with pytest.raises(ValueError, match="eta of muons is NaN at entry 4"):
        qrmm.read_events(write_tree(path, "Ntuple", {**branches, "MU_eta": nan}, 13600))
    with pytest.raises(ValueError, match="MU_eta and MU_pt differ in length"):
        qrmm.read_events(write_tree(path, "Ntuple", {**branches, "MU_eta": nan[:, :1]}, 13600))
    with pytest.raises(FileNotFoundError, match=r"none\.root"):
        qrmm.read_events(tmp_path / "none.root")


def test_double32_branches(public_data):
    events = qrmm.read_events(public_data / "adfilter/dummy.root", selection="none")
    assert (len(events), events.sqrt_s, events.jets.pt[0], events.weights[0]) == (
        1000,
        13000,
        100,
        1,
    )
