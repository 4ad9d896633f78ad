"""The checks that keep an AUC between two samples honest."""

from collections.abc import Mapping, Sequence
from itertools import combinations, product

import numpy as np

from qrmm.core.errors import InputError
from qrmm.core.provenance import Provenance, mismatch
from qrmm.study.samples.copies import count_equal_rows
from qrmm.study.samples.sample import Sample


def check_comparable(
    backgrounds: Sequence[Sample], signals: Sequence[Sample], *, allow_mismatch: bool
) -> list[str]:
    """Refuse samples that differ in more than physics. Returns the mismatches that were allowed."""
    allowed = []
    for background, other in (*combinations(backgrounds, 2), *product(backgrounds, signals)):
        role = "signal" if other in signals else "background"
        names = f"The background {background.name}", f"the {role} {other.name}"
        records = background.table.provenance, other.table.provenance
        if problem := mismatch(names[0], records[0], names[1], records[1]):
            advice = (
                "A model could tell them apart by that alone. Make them alike "
                "(--selection applies to all samples), or pass --allow-mismatch."
            )
        else:
            problem, advice = unstated(names[0], records[0], names[1], records[1])
        if problem and not allow_mismatch:
            raise InputError(f"{problem} {advice}")
        if problem:
            allowed.append(f"{problem} The AUCs may reflect this and not physics.")
    return allowed


def unstated(
    name: str, first: Provenance, other_name: str, second: Provenance, *, ask_of_first: bool = True
) -> tuple[str | None, str]:
    """The problem and the way out, if only one of the two says how it was made."""
    known, unknown = (first, second) if first.recipe and first.cuts is not None else (second, first)
    if known.recipe is None or known.cuts is None or (unknown is first and not ask_of_first):
        return None, ""
    flags = []
    if unknown.recipe is None and known.recipe.aggregation:
        flags.append("--aggregation (frobenius or sum)")
    if unknown.cuts is None:
        flags.append("--table-selection (a preset or a file, as for --selection)")
    if not flags:
        return None, ""
    table = other_name if unknown is second else name
    problem = f"{name} and {other_name} may differ: {table[0].lower()}{table[1:]} has no record."
    return problem, f"Say how it was made with {' and '.join(flags)}, or pass --allow-mismatch."


def require_distinct(samples: Mapping[str, Sample], *, allow_mismatch: bool) -> list[str]:
    """Refuse two samples that share events. Returns a warning if that was allowed."""
    (name, sample), (other_name, other) = samples.items()
    by_identity = np.count_nonzero(np.isin(other.identities, sample.identities))
    if not (shared := by_identity or count_equal_rows(sample.table, other.table)):
        return []
    counts = f"{shared:,} of {len(other.table):,}"
    problem = f"{name} and {other_name} hold the same events: {counts} are in both."
    if by_identity:
        raise InputError(problem)
    if not allow_mismatch:
        raise InputError(
            f"{problem} If they are different events with equal values, pass --allow-mismatch."
        )
    return [problem]
