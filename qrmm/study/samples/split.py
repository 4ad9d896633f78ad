"""Which events train, which validate and which test."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from qrmm.core.errors import InputError
from qrmm.core.rows import scramble
from qrmm.core.sources import identity_hashes
from qrmm.study.samples.sample import Sample

_BLOCK = 20  # consecutive entries that are shared out among the parts together


class Part(IntEnum):
    TRAIN = 0
    VALIDATION = 1
    TEST = 2


PART_NAMES = tuple(part.name.lower() for part in Part)


@dataclass(frozen=True)
class Split:
    """An event's part depends on its identity and the seed, and not on the other events."""

    validation: float
    test: float
    seed: int

    def parts(self, sample: Sample) -> np.ndarray:
        """Each event's `Part`. Copies of an event go where one of them, drawn at random, does."""
        groups = sample.copy_groups
        if groups.max() + 1 < len(Part):
            raise InputError(f"The sample {sample.name} repeats only {groups.max() + 1} events.")
        order = np.argsort(scramble(sample.identities))
        leaders = np.empty(groups.max() + 1, np.int64)
        leaders[groups[order]] = order
        draws = self.draws(sample.table.ids[leaders])
        if sample.given_parts is None:
            return self._by_draw(draws)[groups]
        return self._as_given(sample, groups, draws)

    def draws(self, ids: np.ndarray) -> np.ndarray:
        """Uniform between 0 and 1. A block's entries take one each of its equal intervals.

        So a whole file is split in just the proportions asked for.
        """
        salt = scramble(np.array([self.seed + 1], np.uint64))
        keys, neighbours = scramble(identity_hashes(ids) ^ salt), ids.copy()
        ranks = np.zeros(len(ids), np.uint8)
        for place in range(_BLOCK):
            neighbours["entry"] = ids["entry"] // _BLOCK * _BLOCK + place
            ranks += scramble(identity_hashes(neighbours) ^ salt) < keys
        return (ranks + (scramble(keys) >> np.uint64(11)) / 2**53) / _BLOCK

    def _by_draw(self, draws: np.ndarray) -> np.ndarray:
        parts = np.digitize(draws, [1 - self.validation - self.test, 1 - self.test])
        if np.bincount(parts, minlength=len(Part)).min() == 0:  # only in a tiny sample
            ranked = np.argsort(draws)
            parts[ranked[[0, -2, -1]]] = list(Part)
        return parts.astype(np.uint8)

    def _as_given(self, sample: Sample, groups: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """The user's test events. Unless they are given too, some of the rest validate."""
        assert sample.given_parts is not None
        parts = np.zeros(len(draws), np.uint8)
        np.maximum.at(parts, groups, sample.given_parts)
        free = np.flatnonzero(parts == Part.TRAIN)
        if len(free) < 2 or not (parts == Part.TEST).any():
            lacking = "training" if len(free) < 2 else "test"
            raise InputError(
                f"The given split leaves the sample {sample.name} no {lacking} events."
            )
        if not (parts == Part.VALIDATION).any():
            held = draws[free] >= min(1 - self.validation / (1 - self.test), draws[free].max())
            held[draws[free].argmin()] = False
            parts[free[held]] = Part.VALIDATION
        return parts[groups]

    def thinned(self, sample: Sample, parts: np.ndarray, most: int) -> np.ndarray:
        """The rows of at most `most` events, of which each part has the same share as before."""
        keys = scramble(sample.identities + np.uint64(self.seed + 1))
        ends = np.rint(np.cumsum(np.bincount(parts)) * (most / len(parts))).astype(int)
        kept = []
        for part, count in enumerate(np.diff(ends, prepend=0)):
            rows = np.flatnonzero(parts == part)
            kept.append(rows[np.argsort(keys[rows])[: max(1, count)]])
        return np.sort(np.concatenate(kept))
