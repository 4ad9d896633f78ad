"""Read any ROOT tree that a layout describes."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from qrmm.core.errors import InputError
from qrmm.core.provenance import Provenance
from qrmm.events.container import OBJECT_TYPES, Collection, offsets_from
from qrmm.events.formats.base import Chunk, EventFile, entry_ranges
from qrmm.events.formats.layouts import LAYOUTS, Layout


def recognises(start: bytes) -> bool:
    return start.startswith(b"root")


def open_file(path: Path) -> EventFile:
    import uproot

    # A Path keeps uproot from reading a colon in the name as a URL or an object path.
    file = uproot.open(path, handler=uproot.MemmapSource, array_cache=None)
    if path.stat().st_size < file.file.fEND:
        raise InputError(
            f"{path} is truncated: it has {path.stat().st_size:,} of {file.file.fEND:,} bytes."
        )
    layout = _find_layout(path, file)
    tree = file[layout.tree]
    sqrt_s = None
    if layout.sqrt_s_histogram and layout.sqrt_s_histogram in file:
        sqrt_s = float(file[layout.sqrt_s_histogram].values()[0]) or None
    chunks = [
        Chunk(start, partial(_load, path, tree, layout, start, stop))
        for start, stop in entry_ranges(tree.num_entries)
    ]
    return EventFile(Provenance(sqrt_s=sqrt_s, cuts={}), chunks, {"format": layout.name})


def _find_layout(path: Path, file: Any) -> Layout:
    trees = file.keys(filter_classname=["TTree", "*RNTuple"], cycle=False)
    for layout in LAYOUTS:
        if layout.tree in trees:
            needed = [layout.met, layout.met_phi]
            for branches in layout.objects.values():
                needed += branches.model_dump(exclude_none=True).values()
            if missing := [name for name in needed if name not in file[layout.tree]]:
                raise InputError(
                    f"{path}: the tree {layout.tree} lacks these branches of the {layout.name} "
                    f"layout: {', '.join(missing)}."
                )
            return layout
    known = ", ".join(f"{layout.tree} ({layout.name})" for layout in LAYOUTS)
    raise InputError(
        f"{path} has an unknown layout. Trees found: {', '.join(trees) or 'none'}. Known: {known}."
    )


def _load(path: Path, tree: Any, layout: Layout, start: int, stop: int) -> dict[str, Any]:
    def first_value(branch: str, default: float) -> np.ndarray:
        counts, values = _read_branch(tree[branch], start, stop)
        result = np.full(len(counts), default, np.float64)
        result[counts > 0] = values[offsets_from(counts)[:-1][counts > 0]]
        return result

    has_weights = layout.weight is not None and layout.weight in tree
    fields: dict[str, Any] = {
        "met": first_value(layout.met, 0).astype(np.float32),
        "met_phi": first_value(layout.met_phi, 0).astype(np.float32),
        "weights": first_value(str(layout.weight), 1) if has_weights else np.ones(stop - start),
    }
    for name in OBJECT_TYPES:
        branches = layout.objects[name]
        counts, pt = _read_branch(tree[branches.pt], start, stop)
        columns = {}
        for column, branch in branches.model_dump(exclude_none=True, exclude={"pt"}).items():
            own_counts, columns[column] = _read_branch(tree[branch], start, stop)
            for entry in np.flatnonzero(own_counts != counts):
                raise InputError(
                    f"{path}: {branch} and {branches.pt} differ in length at entry {start + entry}."
                )
        fields[name] = Collection.from_columns(counts, pt, **columns)
    return fields


def _read_branch(branch: Any, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
    """Values per entry, and all values. A branch of plain numbers has one per entry."""
    import awkward as ak
    import uproot

    interpretation = None
    if "Double32_t" in repr(branch.interpretation):
        # uproot cannot infer vector<Double32_t>, which is stored as 32-bit floats.
        interpretation = uproot.AsJagged(uproot.AsDtype(">f4"), header_bytes=10)
    array = branch.array(interpretation, entry_start=start, entry_stop=stop)
    if array.ndim == 1:
        return np.ones(len(array), np.int64), array.to_numpy()
    return ak.num(array).to_numpy(), ak.flatten(array).to_numpy()
