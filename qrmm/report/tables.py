"""A comparison's tables, for the terminal, the page, CSV and LaTeX."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from qrmm.core.table_files import spreadsheet_text
from qrmm.study.backends import CLASSICAL, EXACT, describe_cost
from qrmm.study.plan import MIXTURE, UNLABELLED
from qrmm.study.verdict import describe_settings, row_label

Run = Mapping[str, Any]

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"},
    **{"–": "--", "→": r"$\to$", "≥": r"$\geq$", "±": r"$\pm$", "\n": " "},
}


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""

    @classmethod
    def of(
        cls, name: str, title: str, rows: Iterable[Mapping[str, Any]], note: str = ""
    ) -> "Table":
        """Columns that are empty in every row are left out."""
        rows = list(rows)
        keys = dict.fromkeys(key for row in rows for key in row)
        header = [key for key in keys if any(row.get(key, "") != "" for row in rows)]
        return cls(
            name, title, header, [[str(row.get(k, "")) for k in header] for row in rows], note
        )

    def to_csv(self) -> str:
        def text(cell: str) -> str:
            return cell if re.fullmatch(r"[-+]?[\d.]+(e[-+]\d+)?", cell) else spreadsheet_text(cell)

        writer = csv.writer(buffer := io.StringIO(), lineterminator="\n")
        writer.writerows(map(text, row) for row in (self.header, *self.rows))
        return buffer.getvalue()

    def to_latex(self) -> str:
        head, *body = (
            " & ".join(cell.translate(str.maketrans(_LATEX)) for cell in row) + r" \\"
            for row in (self.header, *self.rows)
        )
        start = rf"\begin{{tabular}}{{{'l' * len(self.header)}}}"
        return "\n".join(
            [start, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}", ""]
        )


def _number(value: float | None, style: str = ".3g") -> str:
    return "" if value is None else format(value, style)


def _bounded(estimate: Mapping[str, Any] | None) -> str:
    if not estimate:
        return ""
    value, low, high = (
        _number(x, ".0f" if x and x >= 100 else ".3g")
        for x in map(estimate.get, ("value", "low", "high"))
    )
    return f"{value} ({low} – {high})" if high else f"≥ {low}"


def _named(run: Run, row: Mapping[str, Any]) -> dict[str, str]:
    tasks = {result["task"] for result in run["results"]}
    return {
        "Signal": row["signal"],
        "Training": row["task"] if len(tasks) > 1 else "",
        "Setup": describe_settings(row["setup"]),
    }


def _exact(run: Run, having: str = "auc") -> list[Mapping[str, Any]]:
    return [r for r in run["results"] if r["backend"] in (EXACT, CLASSICAL) and r.get(having)]


def _per_model(run: Run, having: str) -> list[Mapping[str, Any]]:
    return list({row["model_file"]: row for row in reversed(_exact(run, having))}.values())[::-1]


def remark(result: Mapping[str, Any], wanted_events: int | None) -> str:
    """What a reader should know about one row of results."""
    if result.get("cost", {}).get("qubits"):
        return describe_cost(result["cost"])
    if "loss_floor" in result["details"] and result["backend"] == EXACT:
        return "loss {loss:.4g}, floor {loss_floor:.4g}".format(**result["details"])
    if "observable_scan" in result:
        return f"words from {next(iter(result['observable_scan']))}"
    wanted = result["setup"].get("training_events", wanted_events or 0)
    short = result["training_events"] < 0.99 * wanted
    return f"only {result['training_events']:,} training events" if short else ""


def aucs(run: Run) -> Table:
    seeds = run["study"]["seeds"]
    covered = f" and the mean over {seeds} seeds" if seeds > 1 else ", for one training seed"
    rows = (
        {
            **_named(run, row),
            "Model": row_label({**row, "backend": EXACT}),
            "Backend": row["backend"],
            "AUC": f"{row['auc']:.4f}",
            "95% low": f"{row['auc_low']:.4f}",
            "95% high": f"{row['auc_high']:.4f}",
            "Fit time (s)": f"{row['fit_seconds']:.1f}",
            "Remark": remark(row, run["study"]["training_events"]),
        }
        for row in run["results"]
    )
    note = f"Weighted AUCs on test events. The intervals cover those events' statistics{covered}."
    return Table.of("auc", "AUCs", rows, note)


def by_mixture(run: Run) -> Table:
    rows: dict[str, dict[str, str]] = {}
    for row in _exact(run):
        setup = dict(row["setup"])
        fraction = setup.pop("background_fraction", run["study"]["background_fraction"] or 1)
        words = "supervised choice of words" * ("observable_scan" in row)
        label = ", ".join(filter(None, [row_label(row), describe_settings(setup), words]))
        cells = rows.setdefault(label, {"AUC (95% interval)": label})
        text = "{auc:.3f} ({auc_low:.3f} – {auc_high:.3f})".format(**row)
        training = f"{100 * fraction:g}% background" if row["task"] in UNLABELLED else row["task"]
        cells[f"{row['signal']}, {training}"] = text
    return Table.of("mixtures", "AUCs by mixture", rows.values())


def differences(run: Run) -> Table:
    rows = (
        {
            **_named(run, entry),
            "Quantum": entry["quantum"],
            "Minus": entry["other"],
            **{key.capitalize(): f"{entry[key]:+.4f}" for key in ("difference", "low", "high")},
        }
        for entry in run["differences"]
    )
    note = f"Paired differences in AUC. All {len(run['differences'])} hold together at 95%."
    return Table.of("differences", "Differences", rows, note)


def physics(run: Run) -> Table:
    def cells(row: Mapping[str, Any]) -> dict[str, str]:
        point = row["working_point"]
        purity, window = point.get("purity", {}), point.get("window_gain")
        return {
            **_named(run, row),
            "Model": row_label(row),
            **{f"Rejection at {e}": _bounded(found) for e, found in row["rejection"].items()},
            "Best SIC": _number(row["significance_improvement"]["max"]),
            "Cut": point["cut"],
            "Signal kept": _number(point["signal_efficiency"]),
            "S/B gain": _bounded(point["gain"]),
            "S/B gain at the peak": _bounded(window),
            "S": _number(point.get("signal")),
            "B": f"< {point['background_high']:.3g}"
            if point.get("background") == 0
            else _number(point.get("background")),
            "S/B": _number(point.get("s_over_b")),
            f"Purity above {purity.get('cut')}": ""
            if purity.get("value") is None
            else f"{purity['value']:.3f} ± {1.96 * purity['error']:.3f}",
            **{
                f"Sculpting of {name}": f"{found['distance']:.3f} "
                f"(floor {_number(found['floor'], '.3f')})"
                for name, found in row["sculpting"].items()
                if found["distance"] is not None
            },
        }

    note = (
        "Rejection is 1/ε(B) at a signal efficiency, with a 95% interval. SIC is ε(S)/√ε(B), among "
        "cuts that leave 25 background events. Sculpting is the Jensen-Shannon distance between "
        "the background's spectra before and after the cut; a random cut gives the floor."
    )
    return Table.of("physics", "Rejection and significance", map(cells, _exact(run)), note)


def importances(run: Run) -> Table:
    rows = (
        {**_named(run, row), "Model": row_label(row)}
        | {
            str(n): f"{k} {v:.4f}"
            for n, (k, v) in zip(range(1, 7), row["importance"].items(), strict=False)
        }
        for row in _exact(run, "importance")
    )
    note = "The validation AUC that is lost when one feature is shuffled between events."
    return Table.of("importance", "Features relied on", rows, note)


def kernels(run: Run) -> Table:
    rows = (
        {**_named(run, row), "Model": row_label(row)}
        | {key.replace("_", " ").capitalize(): _number(v) for key, v in row["kernel"].items()}
        for row in _per_model(run, "kernel")
    )
    note = (
        "Between validation events. A variance near zero means that the kernel has concentrated. A "
        "geometric difference far below √events means that an RBF kernel can learn the same."
    )
    return Table.of("kernels", "Kernels", rows, note)


def leading_words(run: Run) -> Table:
    rows = (
        {
            **_named(run, row),
            "Model": row_label(row),
            "Topic": "signal" if topic["signal"] else "other",
            "Share": f"{topic['share']:.2f}",
            "Leading words": "; ".join(word for word, _ in topic["words"][:3]),
        }
        for row in _exact(run, "topics")
        for topic in row["topics"]
    )
    return Table.of("topics", "Topics", rows, "No label decides which topic is the signal's.")


def circuits(run: Run) -> Table:
    rows = (
        {
            "Model": row_label(row),
            "Circuits per event": row["cost"]["circuits"],
            "Two-qubit gates": row["cost"]["two_qubit_gates"],
            "Depth": row["cost"]["depth"],
            "Shots": row["cost"]["shots"] or "",
            "Qubits": " ".join(map(str, row["cost"]["qubits"])) or row["circuit"]["qubits"],
        }
        for row in run["results"]
        if "circuit" in row or row.get("cost", {}).get("qubits")
    )
    note = "`qrmm submit --dry-run` turns these into QPU seconds on a device."
    return Table.of("circuits", "Hardware cost", {repr(row): row for row in rows}.values(), note)


def samples(run: Run) -> Table:
    rows = (
        {
            "Sample": sample["name"],
            "Role": sample["role"],
            **{part.capitalize(): count for part, count in sample["events"].items()},
            "Without six momenta": sum(
                source["details"].get("without_six_momenta", 0) for source in sample["sources"]
            )
            or "",
            "After cuts (pb)": _number(sample["cross_section_pb"]),
            "Files (SHA-256)": "; ".join(f"{s['name']} {s['checksum']}" for s in sample["sources"]),
        }
        for sample in run["samples"]
    )
    return Table.of("samples", "Samples", {repr(row): row for row in rows}.values())


def all_tables(run: Run) -> Sequence[Table]:
    makers = (aucs, differences, physics, importances, kernels, leading_words, circuits, samples)
    mixed = any(row["task"].startswith(MIXTURE) for row in run["results"])
    return [table for make in (*[by_mixture] * mixed, *makers) if (table := make(run)).rows]
