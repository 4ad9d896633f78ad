"""The sums of weights that event files stand for, and the weights that follow from them."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from qrmm.core.errors import InputError
from qrmm.core.files import checksum, reading
from qrmm.core.normalisation import Normalisation, Production, Rate, Reweighting
from qrmm.core.parallel import parallel_map
from qrmm.core.sources import Source
from qrmm.events.formats import native
from qrmm.events.formats.base import Chunk, EventFile, Options
from qrmm.events.recognition import event_format, open_event_file

logger = logging.getLogger("qrmm")


def normalisation_of(file: EventFile, source: Source, sum_read: float) -> Normalisation:
    """What the file records. If that is nothing, its own events are all that there ever were."""
    if file.provenance.normalisation is not None:
        return file.provenance.normalisation
    key, total = source.checksum, sum_read if file.sum_of_weights is None else file.sum_of_weights
    if file.sum_is_of_data_set:
        key = f"data set {total!r}"
    return Normalisation((Production(key, total, frozenset({source.file_id})),))


def plan_reweighting(paths: Sequence[Path], rate: Rate, options: Options) -> Reweighting | None:
    """How the weights of these files change on reading. None if they stay as they are."""
    # Only qrmm's own files record a cross section, so others need no second look.
    if rate == Rate() and any(event_format(path) is not native for path in paths):
        return None
    productions: list[Production] = []
    for path in paths:
        file = open_event_file(path, options)
        if file.provenance.normalisation is not None:
            productions += file.provenance.normalisation.productions
            continue
        if rate == Rate():
            return None
        must_add_up = file.sum_of_weights is None and rate.sum_of_weights is None
        if must_add_up and file.may_be_a_skim:
            logger.warning(
                "%s records no sum of weights, so it is taken as a whole data set. "
                "If it is a skim or a part of one, give sum_of_weights.",
                path,
            )
        sum_read = _sum_of_weights(path, file) if must_add_up else 0.0
        productions += normalisation_of(
            file, Source(path.name, checksum(path)), sum_read
        ).productions
    if not productions:
        raise InputError(f"{paths[0]} holds no events, so no cross section can scale it.")
    return rate.reweighting(Normalisation.join(productions))


def _sum_of_weights(path: Path, file: EventFile) -> float:
    def of_chunk(chunk: Chunk) -> float:
        return float(np.sum(chunk.load()["weights"], dtype=float))

    with reading(path):
        return sum(parallel_map(of_chunk, file.chunks, threads=True))
