"""`qrmm features` on a large ROOT file, against uproot just reading the same branches."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import awkward as ak
import numpy as np
import uproot
from harness import Row

import qrmm
from qrmm.events.formats.layouts import built_in_layouts

BASKET_EVENTS = 25_000
UPROOT = """
import sys, loky, uproot
from concurrent.futures import ThreadPoolExecutor
pool = ThreadPoolExecutor(loky.cpu_count())
tree = uproot.open(sys.argv[1], decompression_executor=pool, interpretation_executor=pool)["Ntuple"]
for _ in tree.iterate(filter_name=lambda name: not name.startswith("n"), step_size=250_000):
    pass
"""
# Linux counts a parent's peak memory as its child's, so a small process goes between the two.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
peak = usage.ru_maxrss / 2 ** (20 if sys.platform == "darwin" else 10)
print([time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak])
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float


def write_file(path: Path, n_events: int) -> None:
    sample = qrmm.read_events("bundled:ttbar")
    events = sample[np.arange(BASKET_EVENTS) % len(sample)]
    branches = {"MET_met": events.met, "MET_phi": events.met_phi, "Evt_Weight": events.weights}
    for name, names in built_in_layouts()["adfilter"].objects.items():
        objects = events.collections[name]
        for column, branch in names.model_dump(exclude_unset=True).items():
            branches[branch] = ak.unflatten(getattr(objects, column).copy(), objects.counts)
    with uproot.recreate(path) as file:
        file.mktree("Ntuple", {name: ak.Array(v).type.content for name, v in branches.items()})
        for _ in range(n_events // BASKET_EVENTS):
            file["Ntuple"].extend(branches)


def run(*arguments: object) -> Cost:
    """What a Python process costs, start-up included."""
    command = [sys.executable, "-c", LAUNCHER, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return Cost(*json.loads(done.stdout))


def rows(millions: Sequence[int] = (1, 10)) -> list[Row]:
    found = []
    for size in millions:
        with tempfile.TemporaryDirectory() as folder:
            path, out = Path(folder, "events.root"), Path(folder, "c46.h5")
            write_file(path, size * 1_000_000)
            features = "-m", "qrmm", "features", path, "--sqrt-s", 13600, "--out", out
            turns = [(run(*features), run("-c", UPROOT, path)) for _ in range(2)]
        ours, peer = map(min, zip(*turns, strict=True))
        found.append(
            Row(
                f"qrmm features, {size} million ROOT events",
                "uproot, reading only",
                (ours.seconds, peer.seconds),
                (ours.peak_mb, peer.peak_mb),
                f"whole processes; {ours.cpu_seconds:.1f} and {peer.cpu_seconds:.1f} CPU seconds",
            )
        )
    return found
