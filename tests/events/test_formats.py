import bz2
import csv
import gzip
import re

import numpy as np
import pyhepmc
import pytest
import writers
from helpers import random_events, write_tree

import qrmm
from qrmm import Collection, Events
from qrmm.core import text
from qrmm.events.formats import base

EVENTS = random_events(40, weights=np.linspace(-1, 5, 40))


def assert_same_c46(path, events=EVENTS, **options):
    found = qrmm.read_events(path, 13600, "none", **options)
    np.testing.assert_allclose(qrmm.c46(found), qrmm.c46(events), rtol=1e-4, atol=1e-6)
    np.testing.assert_array_equal(found.ids["entry"], np.arange(len(events)))
    return found


@pytest.mark.parametrize("write", writers.WRITERS)
@pytest.mark.parametrize("n", [0, 40])
def test_every_format_gives_the_same_c46(write, n, tmp_path, monkeypatch):
    monkeypatch.setattr(base, "CHUNK_EVENTS", 7)
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 1500)
    found = assert_same_c46(write(tmp_path / "events", EVENTS[:n]), EVENTS[:n])
    np.testing.assert_allclose(
        found.weights, 1 if write is writers.write_lhco else EVENTS.weights[:n]
    )


@pytest.mark.parametrize("write", writers.TEXT_WRITERS)
@pytest.mark.parametrize(
    "save",
    [
        gzip.compress,
        bz2.compress,
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n"),
        lambda data: b"My events, caf\xe9\n\n" + data.replace(b" ", b"\t"),
    ],
)
def test_text_as_users_save_it(write, save, tmp_path):
    path = write(tmp_path / "events.gz", EVENTS)
    path.write_bytes(save(path.read_bytes().replace(b"my process", b"process")))
    assert_same_c46(path)


@pytest.mark.parametrize("write", writers.TEXT_WRITERS)
def test_damaged_text_names_the_file_and_the_line(write, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 1500)
    content = (path := write(tmp_path / "events", EVENTS)).read_text()
    number = list(re.finditer(r"\d+\.\d{12,}", content))[-9]
    line = content.count("\n", 0, number.start()) + 1
    for damaged, cause in [
        (content[: number.end() - 3], rf"events.*line {line}\b"),
        (content.replace(number[0], "oops"), rf"events, line {line}: '-?oops'"),
        (content.replace(number[0], "nan"), r"events.*(NaN|finite)"),
    ]:
        path.write_text(damaged)
        with pytest.raises(ValueError, match=cause):
            qrmm.read_events(path)
    path.write_bytes(gzip.compress(content.encode())[:-50])
    with pytest.raises(ValueError, match="truncated"):
        qrmm.read_events(path)


@pytest.mark.parametrize(("version", "unit"), [("hepmc2", "MEV"), ("hepmc3", "GEV")])
def test_hepmc_is_reconstructed(version, unit, tmp_path):
    scale, path = 1000 if unit == "MEV" else 1, tmp_path / "events.dat"
    run = pyhepmc.GenRunInfo()
    run.weight_names = ["MEWeight", "Weight"]
    with pyhepmc.open(path, "w", format=version) as file:
        for number in range(3):
            event, vertex = pyhepmc.GenEvent(getattr(pyhepmc.Units, unit)), pyhepmc.GenVertex()
            event.run_info, event.event_number = run, number
            for pdg_id, status, *p in [
                (2212, 4, 0, 0, 4000), (2212, 4, 0, 0, -4000), (13, 1, 50, 0, 0),
                (511, 2, 0, 60, 0), (211, 1, 0, 70, 0), (12, 1, -50, -70, 0),
            ]:  # fmt: skip
                momentum = np.array([*p, np.linalg.norm(p)]) * scale
                add = vertex.add_particle_in if status == 4 else vertex.add_particle_out
                add(pyhepmc.GenParticle(momentum, pdg_id, status))
            event.add_vertex(vertex)
            event.weights = [9.0, number + 1.0]
            file.write(event)
    events = qrmm.read_events(path)
    assert (events.sqrt_s, events.weights.tolist()) == (8000, [1, 2, 3])
    assert (events.muons.pt.tolist(), events.bjets.pt.tolist()) == ([50] * 3, [70] * 3)
    np.testing.assert_allclose(events.met, np.hypot(50, 70), rtol=1e-6)
    lines = path.read_text().strip().splitlines(keepends=True)
    path.write_text("".join(lines[:-1]))
    assert len(qrmm.read_events(path)) == 3
    path.write_text("".join(lines[:-2]))
    with pytest.raises(ValueError, match="truncated"):
        qrmm.read_events(path)


def test_a_tree_of_ones_own(tmp_path):
    jets = writers.jagged(EVENTS, writers.JETS)
    fields = {"pt": "pt", "eta": "eta", "phi": "phi", "energy": "e"}
    branches = writers.named("j_", jets, fields, 1000) | {"j_tag": jets.second, "n": np.arange(40)}
    path, layout = write_tree(tmp_path / "a.root", "dir/nominal", branches), tmp_path / "mine.toml"
    record = 'tree = "dir/nominal"\nUnits = "MeV"\nextras = ["n"]\n'
    record += 'btag = { branch = "j_tag", medium = 0.5 }\n'
    layout.write_text(
        record + '[jets]\npt = "j_pt"\neta = "j_eta"\nphi = "j_phi"\nenergy = "j_e"\n'
    )
    zeros = np.zeros(40)
    expected = Events.from_arrays(
        sqrt_s=13600, met=zeros, met_phi=zeros, jets=EVENTS.jets, bjets=EVENTS.bjets
    )
    found = assert_same_c46(path, expected, layout=layout)
    assert found.extras["n"][-1] == 39
    assert found.provenance.missing == ("muons", "electrons", "photons", "MET")
    layout.write_text(layout.read_text().replace("j_eta", "j_etta"))
    with pytest.raises(ValueError, match="Did you mean 'j_eta'"):
        qrmm.read_events(path, 13600, layout=layout)


def test_a_layout_is_never_passed_over_silently(tmp_path, caplog):
    path, layout = writers.write_atlas(tmp_path / "a.root", EVENTS), tmp_path / "mine.toml"
    for line, cause in [
        ('tree = "Mini"', "no tree 'Mini'.*Did you mean 'mini'"),
        ('tree = ""', "tree: String should"),
        ('Sum-Of-Weights = "SumWeihgts"', "no 'SumWeihgts'"),
    ]:
        layout.write_text(f'like = "ATLAS"\n{line}')
        with pytest.raises(ValueError, match=cause):
            qrmm.read_events(path, 13600, layout=layout)
    layout.write_text('like = "delphes"')
    assert_same_c46(path, layout=layout)
    assert "mine.toml is not used" in caplog.text


def test_a_changed_layout_needs_only_the_branches_it_changes(tmp_path):
    branches = writers.nanoaod_branches(EVENTS)
    branches["my_weight"] = branches.pop("genWeight")
    path = write_tree(tmp_path / "a.root", "Events", branches)
    (layout := tmp_path / "mine.toml").write_text('like = "nanoaod"\nweight = "my_weight"')
    np.testing.assert_allclose(assert_same_c46(path, layout=layout).weights, EVENTS.weights)


LHCO = """#,typ,eta,phi,pt,jmas,ntrk,btag,had/em,dum1,dum2
0.0,1.0,0.0,,,,,,,,
1.0,4.0,-0.5,1.0,1200.5,8.0,3.0,0.0,1.0,0.0,0.0
2.0,2.0,0.7,2.0,30.0,0.0,1.0,0.0,1.0,0.0,0.0
3.0,6.0,0.0,3.0,40.0,0.0,0.0,0.0,0.0,0.0,0.0
"""


def test_lhco_from_a_spreadsheet(tmp_path):
    (path := tmp_path / "a.csv").write_text(LHCO.replace("-", "\N{MINUS SIGN}"))
    assert qrmm.read_events(path, 13600).jets.rows.tolist() == [[1200.5, -0.5, 1, 8]]
    for old, new, cause in [
        ("-0.5", "", "line 3: 10 of 11 values"),
        ("1200.5", '"1,200.5"', "line 3: a number has a comma"),
        ("eta,phi,pt", "pt,eta,phi", "line 1: the order must be"),
        ("2.0,2.0", "#REF!,2.0", "line 4: this is neither"),
    ]:
        path.write_text(LHCO.replace(old, new))
        with pytest.raises(ValueError, match=cause):
            qrmm.read_features(path, sqrt_s=13600)


def test_dark_machines_events_need_no_number(tmp_path):
    path = writers.write_darkmachines(tmp_path / "a.csv", EVENTS)
    for count in (1, -1):
        path.with_name("b.csv").write_text(path.read_text().replace("\n7;", "\nrun A;", count))
        assert_same_c46(path.with_name("b.csv"))


def test_a_dark_machines_process_can_hold_separators(tmp_path):
    path = writers.write_darkmachines(tmp_path / "a.csv", EVENTS)
    text = path.read_text()
    path.write_text(text.replace("my process", "p p > t t~, t > b w+, t~ > b~ w-"))
    assert_same_c46(path)
    path.write_text(text.replace(";b,", ";\nb,", 1))
    with pytest.raises(ValueError, match="wrapped"):
        qrmm.read_events(path)


@pytest.mark.parametrize("text", ["type,eta,phi,pt\n1,2,3,4\n", "1,2,3,4,5,b,6\n1,2,3,4,5,g,6\n"])
def test_a_table_that_resembles_events_stays_a_table(text, tmp_path):
    (path := tmp_path / "a.csv").write_text(text)
    assert qrmm.read_features(path).values[0, :4].tolist() == [1, 2, 3, 4]


def test_taggers_and_working_points(cli, tmp_path, caplog):
    path = writers.write_nanoaod(tmp_path / "a.root", EVENTS)
    cli("features", path, "--sqrt-s", 13600, "--selection", "c46-paper", "--out", "a.h5")
    for told in (
        "Jet_btagCSVV2 > 0.8484",
        "MET: PFMET_pt",
        "genWeight",
        "40 events →",
        "only a constant",
    ):
        assert told in caplog.text
    assert not len(qrmm.read_events(path, 13600, {"btag_working_point": "tight"}).bjets.pt)
    with pytest.raises(ValueError, match="constant -3000"):
        qrmm.read_events(path, 13600, {"btag_branch": "Jet_btagDeepFlavB"})
    other = write_tree(
        tmp_path / "b.root",
        "Events",
        (b := writers.nanoaod_branches(EVENTS)) | {"Jet_btagDeepFlavB": b["Jet_btagCSVV2"]},
    )
    with pytest.raises(ValueError, match="differ in tagger"):
        qrmm.read_events([path, other], 13600)


def test_an_electron_stored_three_times_stays_one_electron(tmp_path):
    def one(pt):
        return Collection.from_columns([1], [pt], 1.0, 2.0)

    events = Events.from_arrays(
        sqrt_s=13600, met=[0], met_phi=[0], jets=one(55), electrons=one(50), photons=one(51)
    )
    found = qrmm.read_events(writers.write_nanoaod(tmp_path / "a.root", events), 13600)
    assert [len(objects.pt) for objects in found.collections.values()] == [0, 0, 0, 1, 0]


def test_a_cross_section_is_shared_out_before_cuts(tmp_path):
    paths = [
        writers.write_lhe(tmp_path / "a", EVENTS[:25]),
        writers.write_lhe(tmp_path / "b", EVENTS[25:]),
    ]
    selected = qrmm.read_events(paths, selection={"min_bjets": 1})
    expected = selected.weights / EVENTS.weights.sum() * 2 * 140_000
    assert 0 < len(selected) < 40
    qrmm.write_events(selected, tmp_path / "skim.h5")
    for source in (paths, tmp_path / "skim.h5"):
        found = qrmm.read_events(
            source, selection={"min_bjets": 1}, cross_section=2, luminosity=140
        )
        np.testing.assert_allclose(found.weights, expected)


def test_every_public_file_has_its_number_of_events(public_data, caplog):
    for row in csv.DictReader(
        (public_data / "MANIFEST.tsv").read_text().splitlines(), delimiter="\t"
    ):
        path = public_data / row["path"]
        if "error-path" in row["quirks"]:
            with pytest.raises(ValueError, match=r"TTBar-HT1600\.lhco, line \d+"):
                qrmm.read_events(path, 13000)
            continue
        if row["path"].startswith("tables/"):
            assert len(qrmm.read_features(path)) == int(row["events"]), path
            continue
        if row["path"].startswith("cartesian/"):
            with pytest.raises(ValueError, match="unknown layout"):
                qrmm.read_events(path, 13000)
            continue
        stores_sqrt_s = row["format"].startswith(("LHE", "HepMC", "ADFilter", "Dark"))
        sqrt_s = None if stores_sqrt_s or "Delphes" in row["format"] else 13000
        for selection in ("none", "default"):
            events = qrmm.read_events(path, sqrt_s, selection)
            assert row["events"] in ("-", str(len(events))), path
            assert np.isfinite(qrmm.c46(events)).all()
        if "inputConvert1" in path.name:
            assert (events.sqrt_s, round(events.weights[0], 1)) == (13000, 254.6)
    assert "undecayed W bosons" in caplog.text
    assert "it has no muons, electrons, photons, MET" in caplog.text
