"""The biterm model against bitermplus, on the same words of 4,000 events."""

from collections.abc import Callable
from functools import partial

import numpy as np
from harness import Row, race
from sklearn.metrics import roc_auc_score

import qrmm
from qrmm.classical.topics import BitermTopicModel, Vocabulary

EVENTS, SWEEPS = 2000, 100  # of each class; Gibbs sweeps of the peer
OBSERVABLES = ("M", "pT", "kT")


def contender(ours: bool) -> dict[str, Callable[[], float]]:
    features = qrmm.Features("subsets", observables=OBSERVABLES)
    samples = (qrmm.read_events(f"bundled:{name}")[:EVENTS] for name in ("ttbar", "hh500"))
    values = np.vstack([features.table(events).values for events in samples])
    vocabulary = Vocabulary.of_subsets(values, OBSERVABLES)
    counts = vocabulary.counts(values)

    def auc(shares: np.ndarray, topics: np.ndarray) -> float:
        signal = np.argmax(topics @ vocabulary.hardness())
        return roc_auc_score(np.repeat([0, 1], EVENTS), shares[:, signal])

    def fit_ours() -> float:
        model = BitermTopicModel().fit(counts)
        return auc(model.transform(counts), model.components_)

    if ours:
        return {"fit": fit_ours}

    import bitermplus
    from scipy.sparse import csr_matrix

    documents = [np.repeat(row.indices, row.data.astype(int)) for row in csr_matrix(counts)]
    words = np.arange(len(vocabulary)).astype(str)

    def fit_peer() -> float:
        model = bitermplus.BTM(
            csr_matrix(counts, dtype=int), words, T=2, alpha=1.0, beta=0.01, seed=1, win=57
        )
        pairs = bitermplus.get_biterms(documents, win=57, as_array=True)
        model.fit(pairs, iterations=SWEEPS, verbose=False)
        return auc(model.transform(documents, verbose=False), model.matrix_topics_words_)

    return {"fit": fit_peer}


def rows() -> list[Row]:
    contenders = {"qrmm": partial(contender, True), "peer": partial(contender, False)}
    ours, peer = race(contenders, 1).values()
    note = f"AUC {ours.results['fit']:.4f} against {peer.results['fit']:.4f}"
    return [Row.of("Biterm model, fit and score", "fit", ours, "bitermplus", peer, note)]
