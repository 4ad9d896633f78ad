"""Paired differences between quantum and classical models, and what can be said of them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from qrmm.study.backends import CLASSICAL, EXACT
from qrmm.study.metrics import Estimate, SeededAUC


@dataclass(frozen=True, eq=False)
class Entry:
    position: int  # in the results
    row: dict[str, Any]
    auc: SeededAUC
    compared: bool  # not a rung of a scan over shots or mitigation

    @property
    def is_quantum(self) -> bool:
        return self.row["backend"] != CLASSICAL and not self.row["control_of"]

    @property
    def name(self) -> str:
        return row_label(self.row)


Differences = Mapping[tuple[Entry, Entry], Estimate]


def describe_settings(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {value}" for key, value in settings.items())


def row_label(row: Mapping[str, Any]) -> str:
    """The model, with what sets it apart from others on the same events."""
    backend = [] if row["backend"] in (EXACT, CLASSICAL) else [row["backend"]]
    details = ", ".join(filter(None, [describe_settings(row["scanned_options"]), *backend]))
    return f"{row['model']} ({details})" if details else row["model"]


def judge(entries: Sequence[Entry]) -> tuple[list[dict[str, Any]], dict[str, str]]:
    """The differences, and one sentence for each signal.

    All of the study's intervals hold together at 95% (Bonferroni), so picking the best model or
    setting by its test AUC cannot make a winner.
    """
    groups: dict[tuple[str, str, str], list[Entry]] = defaultdict(list)
    for entry in entries:
        if entry.compared:
            groups[entry.row["signal"], entry.row["task"], repr(entry.row["setup"])].append(entry)
    pairs = [(a, b) for group in groups.values() for a in group for b in group if _rivals(a, b)]
    found = {(a, b): (a.auc - b.auc).difference_interval(0.05 / len(pairs)) for a, b in pairs}
    differences = [
        {
            **{key: a.row[key] for key in ("signal", "task", "setup")},
            "quantum": a.name,
            "other": b.name,
            "rows": [a.position, b.position],
            **dict(zip(("difference", "low", "high"), estimate, strict=True)),
        }
        for (a, b), estimate in found.items()
    ]
    setups: dict[str, dict[str, list[list[Entry]]]] = defaultdict(lambda: defaultdict(list))
    for (signal, task, _), group in groups.items():
        setups[signal][task].append(group)
    verdicts = {}
    for signal, by_task in setups.items():
        clauses = "; ".join(_clause(own, found, len(by_task) > 1) for own in by_task.values())
        verdicts[signal] = f"For {signal}, {clauses}."
    return differences, verdicts


def _rivals(a: Entry, b: Entry) -> bool:
    same = all(a.row[key] == b.row[key] for key in ("backend", "scanned_options"))
    return a.is_quantum and (
        b.row["backend"] == CLASSICAL or (b.row["control_of"] == a.row["model"] and same)
    )


def _top_auc(group: list[Entry]) -> float:
    return max(entry.row["auc"] for entry in group)


def _clause(groups: list[list[Entry]], found: Differences, name_task: bool) -> str:
    """The setup with the highest AUC in full, and then each that comes out otherwise."""
    best, *others = sorted(groups, key=_top_auc, reverse=True)
    outcome, text = _outcome(best, found)
    row = best[0].row
    context = ", ".join(filter(None, [row["task"] * name_task, describe_settings(row["setup"])]))
    text += f" [{context}]" if context else ""
    differing = defaultdict(list)
    for group in groups:
        if (own := _outcome(group, found)[0]) != outcome:
            differing[own].append(f"[{describe_settings(group[0].row['setup'])}]")
    if differing:
        return f"{text}, but " + " and ".join(f"{k} {' '.join(v)}" for k, v in differing.items())
    return f"{text}, and likewise in the other setups" if others else text


def _outcome(group: list[Entry], found: Differences) -> tuple[str, str]:
    """In short, and with the models and their AUCs."""
    ranked = sorted(group, key=lambda entry: -entry.row["auc"])
    quantum = [entry for entry in ranked if entry.is_quantum]
    classical = [entry for entry in ranked if entry.row["backend"] == CLASSICAL]

    def named(entry: Entry) -> str:
        return f"{entry.name} at {entry.row['auc']:.4f}"

    if not (quantum and classical):
        return f"{ranked[0].name} is highest", f"{named(ranked[0])} has the highest AUC"
    winners = [(q, classical[0]) for q in quantum if all(found[q, c].low > 0 for c in classical)]
    side = "the quantum side wins"
    if not winners:
        winners = [(c, quantum[0]) for c in classical if all(found[q, c].high < 0 for q in quantum)]
        side = "the classical side wins"
    if not winners:
        side = "the data cannot tell"
        return side, f"{side} {named(quantum[0])} from {named(classical[0])}"
    return side, f"{side} on AUC, {' against '.join(map(named, winners[0]))}"
