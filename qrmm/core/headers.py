"""A sample's record as it is stored, in this version's form and in that of qrmm 0.1.0."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from qrmm.core.normalisation import Normalisation, Production, process_key
from qrmm.core.provenance import Provenance, Recipe
from qrmm.core.records import from_json, to_json
from qrmm.core.sources import Generation, Source

Json = Mapping[str, Any]

# The names that qrmm 0.1.0 gave its own columns and its signals. They never change.
_OBJECT = r"(?:j|b|mu|e|gamma)\d*"
_MATRIX_COLUMN = re.compile(rf"MET|(?:ET|T|L)_{_OBJECT}|[hm]_{_OBJECT}_{_OBJECT}")
_SUBSET_COLUMN = re.compile(r"(M|pT|z|cosThetaStar|kT|cosThetaWW|RIV)(?:_(?:b|l|nu)[12]){2,6}")
_RESONANCE = re.compile(r"(?:hh|sh|hhww|tt|hplus|wprime)[\d.e+]+")


def header_of(provenance: Provenance, sources: Sequence[Source]) -> dict[str, Any]:
    return {
        "provenance": to_json(provenance),
        "sources": [to_json(source, exclude_defaults=True) for source in sources],
    }


def record_in(header: Json, version: int) -> tuple[Provenance, tuple[Source, ...]]:
    if version > 1:
        sources = tuple(from_json(Source, source) for source in header["sources"])
        return from_json(Provenance, header["provenance"]), sources
    sources = tuple(map(_source_of_version_1, header["sources"]))
    provenance = provenance_of_version_1(header["provenance"], header.get("names", ()))
    # Only the bundled events are generated and lack this entry, and they have the default.
    if provenance.reconstruction is None and sources and all(map(_is_generated, sources)):
        provenance = replace(provenance, reconstruction={})
    by_source = [list(_productions_of_version_1(source)) for source in header["sources"]]
    if not (by_source and all(by_source)):
        return provenance, sources
    productions = [
        one
        for source, found in zip(sources, by_source, strict=True)
        for one in in_one_file(found, source.file_id)
    ]
    return replace(provenance, normalisation=Normalisation.join(productions)), sources


def in_one_file(productions: Sequence[Production], file_id: int) -> list[Production]:
    """A file of version 1 gave all its events new identities, which tell no processes apart."""
    moved = [replace(one, files=frozenset({file_id})) for one in productions]
    if len({one.process for one in productions}) == 1:
        return moved
    return [replace(one, cross_section=None, origin=None, process=None) for one in moved]


def provenance_of_version_1(stored: Json, names: Sequence[str]) -> Provenance:
    conditions = ("sqrt_s", "level", "cuts", "generator_filter", "reconstruction", "tagger")
    known = {key: stored.get(key) for key in (*conditions, "missing")}
    return from_json(Provenance, known | {"recipe": _recipe_of_version_1(stored, names)})


def _recipe_of_version_1(stored: Json, names: Sequence[str]) -> Recipe | None:
    """Version 1 kept the extras and the observables only as column names."""
    kind = stored["features"]
    if kind is None or (kind == "c46" and stored["aggregation"] is None):
        return None
    if kind == "none":
        return Recipe(kind, extras=tuple(names))
    if kind == "subsets":
        matches = {name: _SUBSET_COLUMN.fullmatch(name) for name in names}
        observables = dict.fromkeys(match[1] for match in matches.values() if match)
        extras = tuple(name for name, match in matches.items() if not match)
        return Recipe(kind, extras=extras, observables=tuple(observables))
    extras = tuple(name for name in names if not _MATRIX_COLUMN.fullmatch(name))
    return Recipe(kind, stored["aggregation"], stored["slots"], stored["excluded"], extras)


def _source_of_version_1(stored: Json) -> Source:
    details = stored["details"]
    kept = ("used", "cut_flow", "notes", "sum_of_weights", "without_six_momenta")
    return Source(
        stored["name"],
        stored["checksum"],
        generation=from_json(Generation, details) if "generator" in details else None,
        made_from=tuple(map(_source_of_version_1, details.get("made_from", ()))),
        **{key: details[key] for key in kept if key in details},
    )


def _is_generated(source: Source) -> bool:
    if source.made_from:
        return all(map(_is_generated, source.made_from))
    return source.generation is not None


def _productions_of_version_1(stored: Json, scale: float = 1.0) -> Iterator[Production]:
    """The sums of weights before all cuts, which the earliest sources hold."""
    details = stored["details"]
    scale *= details.get("weight_scale", 1.0)
    earlier = [list(_productions_of_version_1(one, scale)) for one in details.get("made_from", ())]
    # Version 1 did not keep the cross section that the user scaled to, so that is unknown.
    key = stored["checksum"] if scale == 1 else f"{stored['checksum']} times {scale!r}"
    if earlier and all(earlier):
        yield from (one for found in earlier for one in found)
    elif (shared := details.get("data_set_sum_of_weights")) is not None:
        yield Production(f"data set {shared * scale!r}", shared * scale, frozenset())
    elif "generator" in details and scale == 1:
        is_signal = _RESONANCE.fullmatch(details["process"]) and "lhe" not in details
        yield Production(
            f"{key} of {details['sum_of_weights']!r}",  # runs with one seed shared a checksum
            details["sum_of_weights"],
            frozenset(),
            cross_section=details["cross_section_pb"],
            origin="placeholder" if is_signal else "generator",
            process=process_key(details["settings"]),
            from_lhe="lhe" in details,
        )
    elif "sum_of_weights" in details:
        yield Production(key, details["sum_of_weights"] * scale, frozenset())
