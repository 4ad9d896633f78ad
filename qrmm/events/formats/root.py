"""Read any ROOT tree or RNTuple that a layout describes."""

import difflib
import weakref
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from qrmm.core.errors import InputError, unknown_name
from qrmm.core.provenance import Provenance
from qrmm.events.container import OBJECT_TYPES, Collection, offsets_from
from qrmm.events.formats.base import (
    Chunk,
    EventFile,
    Fields,
    Options,
    entry_ranges,
    mass_from_energy,
)
from qrmm.events.formats.layouts import Branches, Layout, Met, Tagger, built_in_layouts
from qrmm.events.selection import Selection

MAGIC = b"root\0"
_PROBED_ENTRIES = 5000


def open_file(path: Path, options: Options) -> EventFile:
    import uproot

    # A Path keeps uproot from reading a colon in the name as a URL or an object path.
    file = uproot.open(
        path, handler=uproot.MultithreadedFileSource, num_workers=1, array_cache=None
    )
    try:
        if path.stat().st_size < file.file.fEND:
            raise InputError(
                f"{path} is truncated: it has {path.stat().st_size:,} of {file.file.fEND:,} bytes."
            )
        layout = _find_layout(path, file, options.layout)
        reader = _Reader(path, file[layout.tree], layout, options.selection)
        opened = reader.describe(file, options.layout)
    except BaseException:
        file.close()
        raise
    weakref.finalize(reader, file.close)
    return opened


def _find_layout(path: Path, file: Any, own: Layout | None) -> Layout:
    trees = file.keys(filter_classname=["TTree", "TNtuple*", "*RNTuple"], cycle=False)
    if own is not None and own.tree in trees:
        return own
    if own is not None:
        lower = {tree.lower(): tree for tree in trees}
        # Falling back to a built-in layout would hide a typo.
        for near in difflib.get_close_matches(own.tree.lower(), lower, n=1, cutoff=0.75):
            raise InputError(
                f"{path} has no tree {own.tree!r}, which {own.name} names. "
                f"Did you mean {lower[near]!r}?"
            )
    for layout in built_in_layouts().values():
        if layout.tree in trees and any(b.pt in file[layout.tree] for b in layout.objects.values()):
            return layout
    raise InputError(
        f"{path} has an unknown layout. Trees found: {', '.join(trees) or 'none'}. "
        + (
            f"{own.name} maps only {own.tree!r}."
            if own
            else "Map one with a TOML file, and pass that as --layout."
        )
    )


@dataclass(eq=False)
class _Reader:
    path: Path
    tree: Any
    layout: Layout
    selection: Selection
    # What this file has of the layout:
    objects: dict[str, Branches] = field(default_factory=dict)
    met: Met | None = None
    tagger: Tagger | None = None
    weight: str | None = None

    @property
    def unit(self) -> float:
        return 1e-3 if self.layout.units == "mev" else 1.0

    def describe(self, file: Any, own: Layout | None) -> EventFile:
        layout, tree = self.layout, self.tree
        notes: list[str] = []
        if own is not None and own is not layout:
            notes.append(f"it has no tree {own.tree!r}, so {own.name} is not used for it")
        self.objects = {
            name: b for name, b in layout.objects.items() if b.pt in tree or layout.requires(name)
        }
        self.met = next((met for met in layout.met if met.pt in tree), None)
        self.weight = (
            layout.weight
            if layout.weight in (*layout.extras, None) or layout.weight in tree
            else None
        )
        needed = [name for branches in self.objects.values() for name in branches.required]
        needed += layout.extras
        needed += [b for n, o in self.objects.items() if layout.requires(n) for b in o.identified]
        if layout.weight and layout.requires("weight"):
            needed.append(layout.weight)
        if layout.requires("met"):
            self.met = self.met or next(iter(layout.met), None)
        if layout.requires("btag") and not any(tagger.branch in tree for tagger in layout.btag):
            needed += [tagger.branch for tagger in layout.btag]
        for name in [*needed, *((self.met.pt, self.met.phi) if self.met else ())]:
            if name not in tree:
                names = [key.rpartition("/")[2] for key in tree.keys()]  # noqa: SIM118
                raise InputError(
                    f"{self.path}, read as {layout.name}: {unknown_name('branch', name, names)}"
                )

        tagging = self._choose_tagger(notes)
        if self.weight and tree.num_entries and not self._probe(self.weight).any():
            self.weight = None  # collision data
        missing = [name for name in OBJECT_TYPES if name not in self.objects]
        missing = [name for name in missing if not (name == "bjets" and self.tagger)] + ["MET"] * (
            not self.met
        )
        if missing:
            notes.append(f"it has no {', '.join(missing)}")
        used = {
            "format": layout.name,
            "units": "GeV" if self.unit == 1 else "MeV",
            "b-tag": tagging or ("own collection" if "bjets" in self.objects else "none"),
            "MET": self.met.pt if self.met else "none",
            "weights": self.weight or "none",
        }
        known = tree.num_entries > 0
        provenance = Provenance(
            self._sqrt_s(file),
            layout.level,
            cuts={},
            tagger=tagging if known else None,
            missing=tuple(missing) if known else None,
        )
        cuts = (
            tree.common_entry_offsets(filter_name=needed)
            if known and hasattr(tree, "common_entry_offsets")
            else ()
        )
        chunks = [
            Chunk(a, partial(self._load, a, b)) for a, b in entry_ranges(tree.num_entries, cuts)
        ]
        total, is_of_data_set = self._sum_of_weights(file)
        lacks_sum = bool(layout.sum_of_weights and self.weight and known and total is None)
        if lacks_sum and layout.requires("sum_of_weights"):
            wanted = " or ".join(map(repr, layout.sum_of_weights))
            raise InputError(f"{self.path} has no {wanted}, which {layout.name} names.")
        return EventFile(
            provenance,
            chunks,
            used,
            tuple(notes),
            shared_particles=layout.shared_particles,
            sum_of_weights=total,
            sum_is_of_data_set=is_of_data_set,
            may_be_a_skim=lacks_sum,
        )

    def _probe(self, branch: str) -> np.ndarray:
        return _read_branch(self.tree[branch], 0, min(_PROBED_ENTRIES, self.tree.num_entries))[1]

    def _choose_tagger(self, notes: list[str]) -> str | None:
        wanted, point = self.selection.btag_branch, self.selection.btag_working_point
        choices = [tagger for tagger in self.layout.btag if wanted in (None, tagger.branch)]
        if not self.layout.btag or "jets" not in self.objects:
            return None
        if wanted and (
            wanted not in self.tree or (not choices and self.selection.btag_min is None)
        ):
            raise InputError(
                f"{self.path}: btag_branch {wanted!r} must be a branch, "
                "and an unknown tagger needs a btag_min."
            )
        for tagger in choices or [Tagger(branch=str(wanted), medium=0)]:
            if tagger.branch not in self.tree:
                continue
            if tagger.bit is not None:
                bit = tagger.bit if self.selection.btag_bit is None else self.selection.btag_bit
                self.tagger = tagger.model_copy(update={"bit": bit})
                if point != "medium" or self.selection.btag_min is not None:
                    notes.append(f"{tagger.branch} holds bits, so only btag_bit changes its b-tag")
                return f"{tagger.branch} bit {bit}"
            scores = self._probe(tagger.branch)
            # A flag can be all zeros by chance. A score that never varies was not computed.
            if (
                scores.dtype.kind == "f"
                and len(scores)
                and scores.min() == scores.max()
                and (len(scores) > 9 or scores[0] <= -1)
            ):
                if wanted:
                    raise InputError(
                        f"{self.path}: {wanted} holds only the constant {scores[0]:g}."
                    )
                notes.append(f"{tagger.branch} holds only a constant, so it is not used")
                continue
            threshold = (
                getattr(tagger, point)
                if self.selection.btag_min is None
                else self.selection.btag_min
            )
            if threshold is None:
                raise InputError(f"{self.path}: {tagger.branch} has no {point} working point.")
            self.tagger = tagger.model_copy(update={"medium": threshold})
            return f"{tagger.branch} > {threshold}"
        return None

    def _sqrt_s(self, file: Any) -> float | None:
        histogram, beams = self.layout.sqrt_s_histogram, self.layout.beams
        if histogram and histogram in file:
            return float(file[histogram].values()[0]) or None
        if (
            beams
            and beams.energy in self.tree
            and beams.status in self.tree
            and self.tree.num_entries
        ):
            energy, status = (
                _read_branch(self.tree[b], 0, 1)[1] for b in (beams.energy, beams.status)
            )
            if (status == 4).sum() == 2:
                return float(
                    f"{2 * np.sqrt(energy[status == 4].prod(dtype=float)) * self.unit:.6g}"
                )
        return None

    def _sum_of_weights(self, file: Any) -> tuple[float | None, bool]:
        """The sum before any skim, and whether it is that of the whole data set."""
        # A skim that has lost all its events still stands for its share of the data set.
        if self.weight is None and self.tree.num_entries:
            return None, False
        for place in self.layout.sum_of_weights:
            tree, _, branch = place.rpartition("/")
            if tree and tree in file and branch in file[tree]:
                return float(np.sum(file[tree][branch].array())), False
            if not tree and branch in self.tree and self.tree.num_entries:
                return float(self._probe(branch)[0]), True
        return None, False

    def _load(self, start: int, stop: int) -> Fields:
        read = cache(lambda branch: _read_branch(self.tree[branch], start, stop))

        def first_value(branch: str | None, default: float) -> np.ndarray:
            result = np.full(stop - start, default, np.float64)
            if branch is not None:
                counts, values = read(branch)
                if len(values) == len(counts) and counts.all():
                    return values
                result[counts > 0] = values[offsets_from(counts)[:-1][counts > 0]]
            return result

        fields: Fields = {
            "met": first_value(self.met.pt if self.met else None, 0) * self.unit,
            "met_phi": first_value(self.met.phi if self.met else None, 0),
            "weights": first_value(self.weight, 1),
            "extras": {
                name: first_value(name, 0).astype(np.float32) for name in self.layout.extras
            },
        }
        fields |= dict.fromkeys(OBJECT_TYPES, Collection.from_columns(np.zeros(stop - start, int)))
        for name, branches in self.objects.items():
            fields |= self._collections(name, branches, read, start)
        return fields

    def _collections(self, name: str, branches: Branches, read: Any, start: int) -> Fields:
        counts, pt = read(branches.pt)

        def column(branch: str) -> np.ndarray:
            own_counts, values = read(branch)
            for entry in np.flatnonzero(own_counts != counts):
                raise InputError(
                    f"{self.path}: {branch} and {branches.pt} differ in length "
                    f"at entry {start + entry}."
                )
            return values

        eta, mass = column(branches.eta), column(branches.mass) if branches.mass else 0
        if branches.energy:
            mass = mass_from_energy(column(branches.energy), pt, eta)
        columns = pt * self.unit, eta, column(branches.phi), mass * self.unit
        conditions = [np.abs(column(branch)) == value for branch, value in branches.where.items()]
        if self.selection.overlap_dr:
            conditions += [
                column(b) >= least for b, least in branches.identified.items() if b in self.tree
            ]
        keep = np.logical_and.reduce(conditions) if conditions else None
        if name != "jets" or self.tagger is None:
            return {name: Collection.from_columns(counts, *columns, keep=keep)}
        scores, bit = column(self.tagger.branch), self.tagger.bit
        tagged = (
            scores > self.tagger.medium if bit is None else scores.astype(np.int64) >> bit & 1 == 1
        )
        return {
            kind: Collection.from_columns(
                counts, *columns, keep=chosen if keep is None else chosen & keep
            )
            for kind, chosen in (("jets", ~tagged), ("bjets", tagged))
        }


def _read_branch(branch: Any, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
    """Values per entry, and all values. A branch of plain numbers has one per entry."""
    import awkward as ak
    import uproot

    options = {}
    if "Double32_t" in repr(getattr(branch, "interpretation", "")):
        # uproot cannot infer vector<Double32_t>, which is stored as 32-bit floats.
        options["interpretation"] = uproot.AsJagged(uproot.AsDtype(">f4"), header_bytes=10)
    array = branch.array(entry_start=start, entry_stop=stop, **options)
    if array.ndim == 1:
        return np.ones(len(array), np.int64), array.to_numpy()
    if isinstance(array.layout, ak.contents.ListOffsetArray):
        offsets = np.asarray(array.layout.offsets)
        return np.diff(offsets), ak.to_numpy(array.layout.content)[offsets[0] : offsets[-1]]
    return ak.num(array).to_numpy(), ak.flatten(array).to_numpy()
