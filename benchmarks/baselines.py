"""The classical baselines against scikit-learn and PyOD, at equal AUC.

Each peer gets the same layers, qrmm's scaler, and the best of the settings that were tried.
qrmm's networks train until their validation loss is flat, and end above the peers' AUC. So they are
also timed with only as many epochs as it takes to reach that AUC.
"""

import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from harness import Row, race
from sklearn import ensemble, neural_network
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score

import qrmm
from qrmm.learning.data import Rows
from qrmm.learning.scaling import Scaler

SEEDS = (0, 1, 2)
EPOCHS = (5, 10, 15, 20, 30, 40, 50, 60, 80, 120, 200)
SIGNALS = ("sh500", "hh500", "sh1500")  # the classifier gets the first, which is the hardest
TOLERANCE = 0.001  # of the mean AUC
PYOD = {"batch_size": 256, "lr": 3e-3, "batch_norm": False, "dropout_rate": 0, "verbose": 0}

Score = Callable[[np.ndarray], np.ndarray]
Fit = Callable[[np.ndarray, np.ndarray, int], Score]  # takes X, y and a seed


def sklearn_mlp(X: np.ndarray, y: np.ndarray, seed: int) -> Score:
    model = neural_network.MLPClassifier(
        (128, 64),
        alpha=0.3,
        batch_size=256,
        learning_rate_init=3e-3,
        early_stopping=True,
        validation_fraction=0.15,
        random_state=seed,
    ).fit(X, y)
    return lambda X: model.predict_proba(X)[:, 1]


def sklearn_autoencoder(X: np.ndarray, y: np.ndarray, seed: int) -> Score:
    model = neural_network.MLPRegressor(
        hidden_layer_sizes=(64, 32, 16, 32, 64),
        batch_size=256,
        learning_rate_init=3e-3,
        max_iter=40,
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(X, X)
    return lambda X: np.square(model.predict(X) - X).mean(axis=1)


def pyod_autoencoder(X: np.ndarray, y: np.ndarray, seed: int) -> Score:
    from pyod.models.auto_encoder import AutoEncoder

    model = AutoEncoder(
        hidden_neuron_list=[64, 32, 16],
        epoch_num=40,
        preprocessing=False,
        random_state=seed,
        **PYOD,
    )
    return model.fit(X).decision_function


def pyod_vae(X: np.ndarray, y: np.ndarray, seed: int) -> Score:
    from pyod.models.vae import VAE

    model = VAE(
        encoder_neuron_list=[64, 32],
        decoder_neuron_list=[32, 64],
        latent_dim=16,
        output_activation_name="identity",
        epoch_num=10,
        preprocessing=False,
        random_state=seed,
        **PYOD,
    )
    return model.fit(X).decision_function


def sklearn_forest(X: np.ndarray, y: np.ndarray, seed: int) -> Score:
    model = ensemble.IsolationForest(n_estimators=300, random_state=seed).fit(X)
    return lambda X: -model.score_samples(X)


class Match(NamedTuple):
    label: str
    estimator: str
    peer: str
    fit_peer: Fit


MATCHES = (
    Match("MLP", "MLPClassifier", "scikit-learn", sklearn_mlp),
    Match("Autoencoder", "Autoencoder", "scikit-learn", sklearn_autoencoder),
    Match("Autoencoder", "Autoencoder", "PyOD", pyod_autoencoder),
    Match("VAE", "VariationalAutoencoder", "PyOD", pyod_vae),
    Match("Isolation Forest", "IsolationForest", "scikit-learn", sklearn_forest),
)


def fit_ours(estimator: str, options: dict, X: np.ndarray, y: np.ndarray, seed: int) -> Score:
    model = getattr(qrmm, estimator)(random_state=seed, **options).fit(X, y)
    return model.decision_function if is_classifier(model) else model.anomaly_score


def fit_peer(match: Match, X: np.ndarray, y: np.ndarray, seed: int) -> Score:
    ours, rng = getattr(qrmm, match.estimator)(), np.random.default_rng(seed)
    every = Rows(X, y, np.ones(len(X)))
    scaler = Scaler.fit(ours.scaling, every, rng, whiten=ours.whiten, keep_width=False)
    score = match.fit_peer(scaler.transform(X), y, seed)
    return lambda X: score(scaler.transform(X))


@cache
def halves(supervised: bool) -> tuple[np.ndarray, ...]:
    """Training rows and labels, then test rows and the sample that each is from."""
    names = ("ttbar", *(SIGNALS[:1] if supervised else SIGNALS))
    samples = [qrmm.read_features(f"bundled:{name}").values for name in names]
    X, y = np.concatenate(samples), np.repeat(range(len(names)), list(map(len, samples)))
    even = np.arange(len(y)) % 2 == 0
    train = even & (supervised | (y == 0))
    return X[train], y[train], X[~even], y[~even]


def contender(fit: Fit, supervised: bool) -> dict[str, Callable[[], Any]]:
    X, y, test, _ = halves(supervised)
    return {
        "whole": lambda: [fit(X, y, seed)(test) for seed in SEEDS],
        "score": partial(fit(X, y, 0), test),
    }


def mean_auc(runs: list[np.ndarray], supervised: bool) -> float:
    sample = halves(supervised)[-1]
    pairs = [np.isin(sample, (0, signal)) for signal in np.unique(sample)[1:]]
    return float(np.mean([roc_auc_score(sample[p] > 0, run[p]) for run in runs for p in pairs]))


def epochs_to_reach(auc: float, estimator: str, supervised: bool) -> int:
    X, y, test, _ = halves(supervised)
    for epochs in EPOCHS:
        runs = [fit_ours(estimator, {"max_epochs": epochs}, X, y, seed)(test) for seed in SEEDS]
        if mean_auc(runs, supervised) >= auc - TOLERANCE:
            break
    return epochs


def rows() -> list[Row]:
    found = []
    timed = {}  # by estimator and options, as two peers can share one
    for match in MATCHES:
        model = getattr(qrmm, match.estimator)()
        supervised = is_classifier(model)
        theirs = partial(contender, partial(fit_peer, match), supervised)
        peer = race({"peer": theirs}, 1, 0.5)["peer"]
        peer_auc = mean_auc(peer.results["whole"], supervised)
        setups: dict[str, dict] = {"defaults": {}}
        if hasattr(model, "max_epochs"):
            epochs = epochs_to_reach(peer_auc, match.estimator, supervised)
            setups = {f"to the peer's AUC in {epochs} epochs": {"max_epochs": epochs}, **setups}
        for name, options in setups.items():
            if (key := (match.estimator, name)) not in timed:
                fit = partial(fit_ours, match.estimator, options)
                timed[key] = race({"qrmm": partial(contender, fit, supervised)}, 1, 0.5)["qrmm"]
            ours = timed[key]
            note = (
                f"AUC {mean_auc(ours.results['whole'], supervised):.4f} against {peer_auc:.4f}; "
                f"scoring alone {ours.seconds['score'] * 1e3:.0f} "
                f"against {peer.seconds['score'] * 1e3:.0f} ms"
            )
            label = f"{match.label}, {name}: {len(SEEDS)} fits and scorings"
            found.append(Row.of(label, "whole", ours, match.peer, peer, note))
    return found
