import json
import resource
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import random_events, write_adfilter

import qrmm
from qrmm.study.run_folder import run_folder

SAMPLES = ["--background", "B.h5", "--signal", "S.h5", "--models", "linear,mahalanobis"]


@pytest.fixture(autouse=True)
def files(tmp_path):
    qrmm.write_events(random_events(200), tmp_path / "B.h5")
    qrmm.write_events(random_events(200, 1, pt_scale=90), tmp_path / "S.h5")


def test_an_output_replaces_only_its_own_kind(cli):
    write_adfilter(Path("raw.root"), random_events(20))
    for name in ("cuts.toml", "mine.csv", "mine.png"):
        Path(name).write_text("jet_pt_min = 30")
    commands = {
        "model.qrmm": ["train", "mahalanobis", "--background", "B.h5"],
        "table.h5": ["features", "B.h5", "--selection", "cuts.toml"],
        "table.csv": ["features", "B.h5"],
        "scores.h5": ["score", "model.qrmm", "B.h5"],
        "scores.csv": ["score", "model.qrmm", "B.h5"],
        "zones.png": ["plot", "zones"],
    }
    for out, command in [*commands.items()] * 2:
        cli(*command, "--out", out)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for out, command in commands.items():
        for other in before:
            is_own = other.stem == Path(out).stem
            if not is_own and (other.suffix == ".png" or not out.endswith("png")):
                assert str(other) in cli(*command, "--out", other, fails=True)
    with pytest.raises(qrmm.InputError, match="not a qrmm events file"):
        qrmm.write_events(random_events(1), "raw.root")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_runs_at_one_time_get_their_own_folders(cli):
    for name in (None, "study"):
        with run_folder(None, name) as first, run_folder(None, name) as second:
            assert first != second
            assert "Another run" in cli("compare", *SAMPLES, "--out", first, fails=True)
    assert not list(Path().glob("qrmm-*"))


@pytest.mark.parametrize("out", ["x.h5", "x.csv"])
def test_a_full_disk_gives_one_message(tmp_path, out):
    qrmm.read_features(tmp_path / "B.h5").write(tmp_path / out)
    qrmm.read_features("bundled:ttbar")  # so that Numba's cache is written already
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = subprocess.run(
        [sys.executable, "-m", "qrmm", "features", "bundled:ttbar", "--out", out],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000)),
    )
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert f"no room to write {out}" in done.stderr.splitlines()[-1]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("pattern", ["cells/*", "models/*", "*.h5"])
@pytest.mark.parametrize("kept", [0, 0.6])
def test_a_damaged_entry_is_made_again(cli, pattern, kept):
    def aucs():
        cli("compare", *SAMPLES, "--out", "run")
        return [row["auc"] for row in json.loads(Path("run/results.json").read_text())["results"]]

    expected = aucs()
    for path in Path("run").glob(pattern):
        path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    assert aucs() == expected
    assert [qrmm.load(path).n_features_in_ for path in Path("run/models").iterdir()] == [46, 46]


def test_a_loaded_model_runs_on_the_local_simulator(tmp_path):
    table = qrmm.read_features(tmp_path / "B.h5")
    model = qrmm.QuantumAutoencoder(n_qubits=3, max_epochs=0).fit(table)
    qrmm.save(model.set_params(backend="ibm_kingston"), tmp_path / "m.qrmm")
    assert qrmm.load(tmp_path / "m.qrmm").backend == "simulator"
