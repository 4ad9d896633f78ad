"""From a contender's stored scores to its rows of results."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logit

from qrmm.study.backends import CLASSICAL, EXACT, ScoringBackend
from qrmm.study.cells import Cell, signal_column
from qrmm.study.metrics import Bootstrap, Pair, roc_curve
from qrmm.study.physics import WorkingPoint, bin_edges, histogram, significance_improvement
from qrmm.study.plan import MULTI_CLASS, SUPERVISED, UNLABELLED
from qrmm.study.samples.dataset import Class
from qrmm.study.samples.sample import Sample
from qrmm.study.samples.split import Part

_PURITY_CUT = 0.8


@dataclass(frozen=True)
class Result:
    """One contender on one signal and backend, over all seeds."""

    cells: Sequence[Cell]
    signal: Sample
    backend: ScoringBackend | None

    @cached_property
    def _stored(self) -> dict[Sample, list[Any]]:
        own = self.cells[0].contender
        others = own.signals if own.task == MULTI_CLASS else (self.signal,)
        return {
            sample: [cell.read(cell.scores_key(self.backend, sample)) for cell in self.cells]
            for sample in (*own.dataset.background, *others)
        }

    @property
    def complete(self) -> bool:
        return all(all(products) for products in self._stored.values())

    def _scores_of(self, samples: Class) -> np.ndarray:
        task, column = self.cells[0].contender.task, self.cells[0].column(self.signal)
        return np.hstack(
            [[signal_column(task, column, p.values) for p in self._stored[s]] for s in samples]
        )

    @property
    def _classes(self) -> tuple[Class, Class]:
        return self.cells[0].contender.dataset.background, (self.signal,)

    @cached_property
    def scores(self) -> Pair:
        """Seeds × test events."""
        return Pair(*map(self._scores_of, self._classes))

    @cached_property
    def weights(self) -> Pair:
        return Pair(*(self.cells[0].contender.dataset.weights(c, Part.TEST) for c in self._classes))

    def row(self, bootstrap: Bootstrap, scanned: Sequence[str]) -> tuple[dict[str, Any], Any]:
        first, own = self.cells[0], self.cells[0].contender
        variant, auc = own.variant, bootstrap.over_seeds(self.scores)
        fits = [product.facts for cell in self.cells if (product := cell.read(cell.key))]
        roc = roc_curve(Pair(*(scores[0] for scores in self.scores)), self.weights)
        mass = {"mass": self.signal.mass} if self.signal.mass else {}
        row = {
            "model": variant.label,
            "signal": self.signal.name,
            "backend": self.backend.name if self.backend else CLASSICAL,
            "settings": mass | own.setup | variant.options,
            **auc.estimate().as_auc_fields(),
            "auc_by_seed": auc.by_seed.tolist(),
            "task": own.task,
            "setup": own.setup,
            "scanned_options": {k: v for k, v in variant.options.items() if k in scanned},
            "control_of": variant.name if variant.control else None,
            **fits[0],
            "fit_seconds": float(np.mean([fit["fit_seconds"] for fit in fits])),
            "model_file": first.model_file,
            "model_files": [cell.model_file for cell in self.cells],
            **self._stored[self.signal][0].facts,
            **self._physics(),
            "roc": {key: values.round(7).tolist() for key, values in roc._asdict().items()},
        }
        if row["backend"] not in (EXACT, CLASSICAL):
            row.pop("circuit", None)
            return row, auc
        for name, samples in (("importance", (self.signal,)), ("kernel", ())):
            wanted = own.study.importance if samples else own.study.controls
            if wanted and (product := first.read(first.product_key(name, *samples))):
                row[name] = product.facts
        if "topics" in row and own.study.spectrum:
            row["topic_spectra"] = {name: self._topic_spectra(name) for name in own.study.spectrum}
        return row | {"score_histogram": self._score_histogram()}, auc

    def _physics(self) -> dict[str, Any]:
        own, scores, weights = self.cells[0].contender, self.scores, self.weights
        study, classifier = own.study, own.task not in UNLABELLED
        points = {e: WorkingPoint.at_efficiency(e, scores, weights) for e in study.efficiencies}
        point, cut = points[study.efficiencies[0]], f"{study.efficiencies[0]:.0%} of the signal"
        if study.score_cut and classifier:
            point = WorkingPoint(scores, weights, np.full(len(self.cells), logit(study.score_cut)))
            cut = f"score above {study.score_cut:g}"
        background, signal = point.efficiencies()
        working: dict[str, Any] = {
            "cut": cut,
            "signal_efficiency": signal,
            "background_efficiency": background,
            "gain": point.gain(),
        }
        if study.luminosity:
            b, s = (
                1000 * study.luminosity * efficiency * sum(x.cross_section or 0 for x in samples)
                for efficiency, samples in zip((background, signal), self._classes, strict=True)
            )
            working |= {"signal": s, "background": b, "s_over_b": s / b if b > 0 else None}
            before = 1000 * study.luminosity * sum(x.cross_section or 0 for x in self._classes[0])
            working["background_high"] = before / point.rejection()["low"]  # type: ignore[operator]
        if own.task == MULTI_CLASS or (own.task == SUPERVISED and study.score_cut):
            working["purity"] = self._purity(study.score_cut or _PURITY_CUT)
        spectra = {name: self._spectrum(name) for name in study.spectrum}
        if spectra:
            working["window_gain"] = point.gain(spectra[study.spectrum[0]])
        return {
            "rejection": {f"{e:g}": point.rejection() for e, point in points.items()},
            "significance_improvement": significance_improvement(scores, weights),
            "working_point": working,
            "sculpting": {
                n: point.sculpting(s.background, bin_edges(s)) for n, s in spectra.items()
            },
        }

    def _spectrum(self, name: str) -> Pair:
        data = self.cells[0].contender.dataset
        return Pair(*(data.spectrum(samples, Part.TEST, name) for samples in self._classes))

    def _purity(self, cut: float) -> dict[str, float | None]:
        """The signal's share of all that passes, for classes that are equally common."""
        own, shares, variances = self.cells[0].contender, [], []
        for samples in own.classes:
            weights = (
                own.dataset.weights(samples, Part.TEST)
                / own.dataset.weights(samples, Part.TEST).sum()
            )
            passed = (self._scores_of(samples) >= logit(cut)).mean(axis=0)
            shares.append(weights @ passed)
            variances.append(weights**2 @ (passed - shares[-1]) ** 2)
        if not (total := sum(shares)) > 0:
            return {"cut": cut, "value": None, "error": None}
        is_signal = np.arange(len(shares)) == own.classes.index((self.signal,))
        purity = float(is_signal @ shares / total)
        error = float(np.sqrt((is_signal - purity) ** 2 @ variances) / total)
        return {"cut": cut, "value": purity, "error": error}

    def _score_histogram(self) -> dict[str, Any]:
        scores = Pair(*(own[0] for own in self.scores))
        edges, lowest = bin_edges(scores), min(own.min() for own in scores)
        logarithmic = bool(lowest > 0 and edges[-1] > 30 * edges[0])
        if logarithmic:
            edges = np.geomspace(edges[0], edges[-1], len(edges))
        counts = (
            histogram(s, edges, w / w.sum()) for s, w in zip(scores, self.weights, strict=True)
        )
        found = dict(zip(Pair._fields, (c.round(7).tolist() for c in counts), strict=True))
        return {"edges": edges.tolist(), "log": logarithmic, **found}

    def _topic_spectra(self, name: str) -> dict[str, Any] | None:
        """Test events mixed as in training: by their true class, and by their leading topic."""
        first, spectrum = self.cells[0], self._spectrum(name)
        fraction, edges = first.contender.background_fraction or 1.0, bin_edges(spectrum)
        samples = [sample for own in self._classes for sample in own]
        products = [p for s in samples if (p := first.read(first.product_key("topics", s)))]
        if len(products) < len(samples):
            return None
        shares = np.vstack([product.values for product in products])
        mixed = [
            f * w / w.sum() for f, w in zip((fraction, 1 - fraction), self.weights, strict=True)
        ]
        values, weights = np.concatenate(spectrum), np.concatenate(mixed)
        return {
            "edges": edges.tolist(),
            "true": [histogram(v, edges, w).tolist() for v, w in zip(spectrum, mixed, strict=True)],
            "topics": [
                histogram(values, edges, weights * (shares.argmax(axis=1) == k)).tolist()
                for k in range(shares.shape[1])
            ],
        }
