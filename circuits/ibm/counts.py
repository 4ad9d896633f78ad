"""A finished job's raw outcomes on disk, and the results that they give."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from qrmm.circuits.backends.experiments import Plan
from qrmm.circuits.backends.mitigation import correct_readout
from qrmm.circuits.ibm.schedule import Schedule
from qrmm.core import hdf5

COUNTS = hdf5.Format("counts", 1)
_OUTCOMES_AT_ONCE = 2**22


def write_counts(
    path: Path, result: Any, schedule: Schedule, chunk: int, job: dict[str, Any]
) -> None:
    """Each shot's outcome, by row of the request, with the chain that it ran on."""
    rows, n_chains = schedule.rows(chunk), len(schedule.chains)
    header = {
        **job,
        "device": schedule.device,
        "calibrated": schedule.calibrated,
        "chains": schedule.chains,
        "measured": [tiled.measured for tiled in schedule.tiles],
        "calibration_qubits": schedule.measured_qubits,
    }
    with COUNTS.create(path) as file:
        hdf5.write_header(file, header)
        hdf5.append(file, "rows", rows)
        hdf5.append(file, "chain", np.arange(len(rows)) % n_chains)
        for position in range(len(schedule.tiles)):
            registers = (result[position].data[f"chain{k}"] for k in range(n_chains))
            # A register's bytes run from the highest to the lowest.
            found = np.stack(
                [r.array @ 256 ** np.arange(r.array.shape[-1])[::-1] for r in registers], 1
            )
            outcomes = found.reshape(-1, found.shape[-1])[: len(rows)].astype(np.uint32)
            hdf5.append(file, f"outcomes/{position}", outcomes, compress=True)
        for name, pub in (("prepared_0", result[-2]), ("prepared_1", result[-1])):
            hdf5.append(file, name, pub.data["readout"].to_bool_array("little"), compress=True)


def chunk_results(path: Path, plan: Plan, schedule: Schedule) -> torch.Tensor:
    """(the chunk's rows, plan.width), each chain corrected with its own qubits' calibration."""
    with COUNTS.open(path) as file:
        flips = np.zeros((schedule.n_qubits, 2))
        flips[schedule.measured_qubits, 0] = file["prepared_0"][:].mean(axis=0)
        flips[schedule.measured_qubits, 1] = 1 - file["prepared_1"][:].mean(axis=0)
        chain_of = file["chain"][:]
        outcomes = [file[f"outcomes/{position}"][:] for position in range(len(schedule.tiles))]

    results = torch.zeros(len(chain_of), plan.width, dtype=torch.float64)
    for experiment, tiled, shots in zip(plan.experiments, schedule.tiles, outcomes, strict=True):
        size = 2 ** len(experiment.qubits)
        step = max(1, _OUTCOMES_AT_ONCE // size)
        for chain, qubits in enumerate(tiled.measured):
            own = np.flatnonzero(chain_of == chain)
            for rows in (own[start : start + step] for start in range(0, len(own), step)):
                found = np.array(
                    [np.bincount(row, minlength=size) / len(row) for row in shots[rows]]
                )
                if schedule.config.mitigation == "readout":
                    found = correct_readout(found, flips[qubits])
                results[rows] += experiment.results(torch.from_numpy(found))
    return results
