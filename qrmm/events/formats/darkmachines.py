"""Dark Machines CSV: `id;process;weight;MET;phi;object,E,pt,eta,phi;...`, in MeV."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from qrmm.core.provenance import Provenance
from qrmm.core.text import Block, blocks, is_comment, is_number
from qrmm.events.formats.base import (
    Chunk,
    EventFile,
    Fields,
    Options,
    collections_by_type,
    mass_from_energy,
)

_KINDS = {"j": 0, "b": 1, "m+": 2, "m-": 2, "e+": 3, "e-": 3, "g": 4}  # in OBJECT_TYPES
_SEPARATORS = str.maketrans(';\t|"', ",,, ")
_OBJECT = r", *(?:[jbg]|[em][+-]) *(?:,[-+\d.e ]+){4}"
_AN_EVENT = re.compile(rf"(?im)^[^,\n]*(?:,[^,\n]*){{1,5}}(?:,[-+\d.e ]+){{3,6}}{_OBJECT}")
_HEADER = re.compile(r"(?i)event\W?id\W+process\W?id")


def recognises(start: str) -> bool:
    return bool(
        _AN_EVENT.search(start[:50_000].translate(_SEPARATORS)) or _HEADER.search(start[:5000])
    )


def open_file(path: Path, options: Options) -> EventFile:
    def chunks() -> Iterator[Chunk]:
        start = 0
        for block in blocks(path):
            events = list(_event_lines(block, started=start > 0))
            yield Chunk(start, partial(_load, block, events))
            start += len(events)

    used = {
        "format": "Dark Machines",
        "units": "MeV",
        "b-tag": "label b",
        "MET": "field 4",
        "weights": "field 3",
    }
    return EventFile(Provenance(level="detector", cuts={}), chunks(), used, usual_sqrt_s=13_000)


def _event_lines(block: Block, *, started: bool) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(block.text.translate(_SEPARATORS).lower().split("\n")):
        line = line.strip(", ")
        if not line or is_comment(line):
            continue
        if started and line[0].isdigit():
            yield number, line
        elif any(map(is_number, line.split(",", 5)[3:5])) or re.search(_OBJECT, line):
            started = True  # the first field is not used, so it need not be a number
            yield number, line
        elif started and not _HEADER.search(line):
            raise block.error(number, "this is not an event")


def _load(block: Block, events: list[tuple[int, str]]) -> Fields:
    heads, objects, kinds, counts = [], [], [], []
    for number, line in events:
        cells = line.split(",")
        if (extra := len(cells) % 5) and not any(map(is_number, cells[2 : 2 + extra])):
            del cells[2 : 2 + extra]  # a process such as "p p > t t~, t > b w+"
        labels = [_KINDS.get(label.strip()) for label in cells[5::5]]
        if len(cells) % 5 or None in labels or cells[0] in _KINDS:
            raise block.error(
                number,
                "expected five fields, then five for each of j, b, m±, e± or g. The line is "
                "truncated or wrapped, or has an unknown object or commas in its numbers",
            )
        heads.append(" ".join(cells[2:5]))
        objects += [" ".join(cells[start : start + 4]) for start in range(6, len(cells), 5)]
        kinds += labels
        counts.append(len(labels))
    lines = [number for number, _ in events]
    # These lines end in a semicolon, so a last one without it has lost some digits.
    if (
        block.last
        and lines
        and ";\n" in block.text
        and not block.text.endswith("\n")
        and block.text.rstrip()[-1] != ";"
    ):
        raise block.error(lines[-1], "the file is truncated")
    weights, met, met_phi = block.numbers(heads, lines, 3, "the weight and MET").T
    energy, pt, eta, phi = block.numbers(
        objects, np.repeat(lines, counts).tolist(), 4, "an object"
    ).T
    rows = np.c_[pt / 1000, eta, phi, mass_from_energy(energy, pt, eta) / 1000]
    event = np.repeat(np.arange(len(events)), counts)
    fields = {"met": met / 1000, "met_phi": met_phi, "weights": weights}
    return fields | collections_by_type(len(events), event, np.array(kinds, int), rows)
