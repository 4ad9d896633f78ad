"""The scores, the split and the events that a run leaves in its folder."""

import re
from collections.abc import Sequence
from pathlib import Path

from qrmm.core import hdf5
from qrmm.core.records import to_json
from qrmm.core.table_files import FEATURES
from qrmm.study.analyse.roc import Pair
from qrmm.study.fit.fingerprint import fingerprint
from qrmm.study.run_folder import RUN_SCORES, SPLIT
from qrmm.study.samples.dataset import Class, Dataset
from qrmm.study.samples.split import PART_NAMES, Part
from qrmm.study.score.scored import Scored


def write_scores(all_scored: Sequence[Scored], folder: Path) -> None:
    """For result N: N/background and N/signal. Results on the same events share their ids."""
    events: dict[Class, str] = {}
    with RUN_SCORES.create(folder / "scores.h5") as file:
        for position, scored in enumerate(all_scored):
            for role, samples, values in zip(
                Pair._fields, scored.classes, scored.test_scores, strict=True
            ):
                if samples not in events:
                    events[samples] = name = f"events/{len(events)}"
                    hdf5.append(file, f"{name}/ids", scored.dataset.part(samples, Part.TEST).ids)
                    hdf5.append(file, f"{name}/weights", scored.dataset.weights(samples, Part.TEST))
                hdf5.append(file, f"{position}/{role}/scores", values.T)
                for column in ("ids", "weights"):
                    file[f"{position}/{role}/{column}"] = file[events[samples]][column]
        keys = {"model", "signal", "backend", "settings"}
        hdf5.write_header(file, {"results": [to_json(s.entrant, include=keys) for s in all_scored]})


def write_split(datasets: Sequence[Dataset], folder: Path) -> None:
    samples = [item for data in datasets for item in data.parts.items()]
    with SPLIT.create(folder / "split.h5") as file:
        hdf5.write_header(file, {"samples": [s.name for s, _ in samples], "parts": PART_NAMES})
        for position, (sample, parts) in enumerate(samples):
            hdf5.append(file, f"{position}/ids", sample.table.ids, compress=True)
            hdf5.append(file, f"{position}/part", parts, compress=True)


def test_file(data: Dataset, samples: Class, folder: Path) -> str:
    """Hardware runs draw from these."""
    name = f"test/{fingerprint([data.digests[sample] for sample in samples])}.h5"
    if not FEATURES.is_cached(folder / name):
        data.part(samples, Part.TEST).write(folder / name)
    return name


def export_events(data: Dataset, folder: Path) -> None:
    """Each sample's parts as CSV, for a model that runs elsewhere."""
    stems = [re.sub(r"[^\w-]+", "_", sample.name) for sample in data.parts]
    for number, (sample, stem) in enumerate(zip(data.parts, stems, strict=True), start=1):
        unique = stem if stems.count(stem) == 1 else f"{stem}-{number}"
        for part in Part:
            data.part((sample,), part).write(
                folder / "events" / f"{unique}-{part.name.lower()}.csv"
            )
