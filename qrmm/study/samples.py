"""Named samples, and the checks that keep an AUC between them honest."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations, product
from pathlib import Path

import numpy as np

from qrmm.core.errors import InputError
from qrmm.core.files import BUNDLED, find_files
from qrmm.core.provenance import mismatches
from qrmm.core.rows import row_hashes, scramble
from qrmm.core.table import FeatureTable

PARTS = ("train", "validation", "test")
MIN_EVENTS = 10
# Two different events never agree to the last bit in this many non-zero features.
_DISTINCTIVE_FEATURES = 8


@dataclass(frozen=True, eq=False)
class Sample:
    name: str
    table: FeatureTable
    spectra: Mapping[str, np.ndarray] = field(default_factory=dict)  # one value for each event
    cross_section: float | None = None  # in pb, after cuts
    group: str | None = None
    mass: float | None = None

    def __post_init__(self) -> None:
        table, label = self.table, f"The sample {self.name}"
        if len(table) == 0:
            raise InputError(f"{label} is empty: it has no events, or none passes the selection.")
        if len(table) < MIN_EVENTS:
            raise InputError(f"{label} has too few events to split: {len(table)} of {MIN_EVENTS}.")
        table.require_finite(label)
        if not table.weights.sum() > 0:
            raise InputError(f"{label} has weights that add up to {table.weights.sum():g}.")

    @cached_property
    def weight_scale(self) -> float:
        """Turns the weights into pb, if the cross section is known."""
        return float(self.cross_section / self.table.weights.sum()) if self.cross_section else 1.0

    @cached_property
    def identities(self) -> np.ndarray:
        return scramble(
            self.table.ids["file"] + scramble(self.table.ids["entry"].astype(np.uint64))
        )

    @cached_property
    def fingerprints(self) -> np.ndarray:
        """Equal for copies of an event, even in another file."""
        values = self.table.values
        distinctive = np.count_nonzero(values, axis=1) >= _DISTINCTIVE_FEATURES
        return np.where(distinctive, row_hashes(values), self.identities)

    def split(self, validation: float, test: float, seed: int) -> np.ndarray:
        """Each event's position in `PARTS`. Copies of an event stay together.

        It depends only on the seed and the events, not on their order or on other samples.
        """
        _, group = np.unique(self.fingerprints, return_inverse=True)
        keys = np.zeros(group.max() + 1, np.uint64)
        np.maximum.at(
            keys, group, scramble(self.identities ^ scramble(np.array([seed], np.uint64)))
        )
        if len(keys) < len(PARTS):
            raise InputError(f"The sample {self.name} repeats only {len(keys)} distinct events.")
        n_validation, n_test = (max(1, round(len(keys) * share)) for share in (validation, test))
        sizes = [max(1, len(keys) - n_validation - n_test), n_validation, n_test]
        return np.repeat(np.arange(3, dtype=np.uint8), sizes)[np.argsort(np.argsort(keys))][group]


def name_samples(arguments: Iterable[str]) -> dict[str, list[str]]:
    """Group `name=glob` and plain paths into samples. A path's stem names it, made unique."""
    parsed = [_name_and_pattern(str(argument)) for argument in arguments]
    stems = Counter(name or _stem(pattern) for name, pattern in parsed)
    given = {name for name, _ in parsed}
    samples: dict[str, list[str]] = {}
    for name, pattern in parsed:
        if name is None:
            base = _stem(pattern)
            if stems[base] > 1 and Path(pattern).parent.name:
                base = f"{Path(pattern).parent.name}/{base}"
            candidates = (f"{base}-{n}" if n > 1 else base for n in range(1, len(parsed) + 2))
            name = next(free for free in candidates if free not in samples and free not in given)
        samples.setdefault(name, []).append(pattern)
    return samples


def _name_and_pattern(argument: str) -> tuple[str | None, str]:
    # The name ends at the first "=" that a file follows, as both can hold one: m=500=m=500.root
    if not _matches_files(argument):
        cuts = [match.start() for match in re.finditer("=", argument)]
        for cut in [cut for cut in cuts if _matches_files(argument[cut + 1 :])] or cuts[:1]:
            return argument[:cut].strip() or None, argument[cut + 1 :]
    return None, argument


def _matches_files(pattern: str) -> bool:
    try:
        return bool(pattern and find_files(pattern))
    except (OSError, InputError):
        return False


def _stem(pattern: str) -> str:
    path = Path(re.sub(r"\.(gz|zst)$", "", pattern.removeprefix(BUNDLED)))
    return re.sub(r"[*?]|\[.*?\]", "", path.stem).strip("_-. ") or path.parent.name or "sample"


def check_comparable(
    backgrounds: Sequence[Sample], signals: Sequence[Sample], *, allow_mismatch: bool
) -> list[str]:
    """Refuse samples that differ in more than physics. Returns the mismatches that were allowed."""
    allowed = []
    for background, signal in (*combinations(backgrounds, 2), *product(backgrounds, signals)):
        role = "background" if signal in backgrounds else "signal"
        pair = {
            f"The background {background.name}": background,
            f"the {role} {signal.name}": signal,
        }
        for problem in mismatches({name: sample.table.provenance for name, sample in pair.items()}):
            if not allow_mismatch:
                raise InputError(
                    f"{problem} A model could tell them apart by that alone. Make them alike "
                    "(--selection applies to all samples), or pass --allow-mismatch."
                )
            allowed.append(problem)
        if background.table.names != signal.table.names:
            raise InputError(f"{' and '.join(pair)} have different features.")
        require_distinct(pair)
    return allowed


def require_distinct(samples: Mapping[str, Sample]) -> None:
    for (name, sample), (other_name, other) in combinations(samples.items(), 2):
        shared = np.isin(other.identities, sample.identities)
        shared |= np.isin(other.fingerprints, sample.fingerprints)
        if shared.any():
            raise InputError(
                f"{name} and {other_name} hold the same events: {shared.sum():,} of "
                f"{len(shared):,} are in both."
            )
