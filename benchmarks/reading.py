"""`qrmm features` on a large ROOT file, against uproot just reading the same branches."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import awkward as ak
import numpy as np
import uproot
from harness import machine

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


def run(*arguments: object) -> tuple[float, float]:
    """Seconds and peak MB of a Python process, start-up included."""
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, *map(str, arguments)], **quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed.")
    return time.perf_counter() - start, usage.ru_maxrss / 2 ** (
        20 if sys.platform == "darwin" else 10
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, nargs="+", default=[1, 10])
    print(machine())
    for millions in parser.parse_args().millions:
        with tempfile.TemporaryDirectory() as folder:
            write_file(path := Path(folder, "events.root"), millions * 1_000_000)
            features = (
                "-m",
                "qrmm",
                "features",
                path,
                "--sqrt-s",
                13600,
                "--out",
                Path(folder, "c46.h5"),
            )
            ours, peer = (
                min(run(*command) for _ in range(2)) for command in (features, ("-c", UPROOT, path))
            )
        print(
            f"{millions} million events: qrmm {ours[0]:.1f} s and {ours[1]:.0f} MB, "
            f"uproot {peer[0]:.1f} s and {peer[1]:.0f} MB, ratio {ours[0] / peer[0]:.2f}"
        )


if __name__ == "__main__":
    main()
