"""LightGBM with early stopping on a held-out share, as `bdt` has."""

import lightgbm
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin


class StoppedLightGBM(ClassifierMixin, BaseEstimator):
    def __init__(self, settings: dict, random_state: int = 0) -> None:
        self.settings, self.random_state = settings, random_state

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray) -> "StoppedLightGBM":
        held = np.random.default_rng(self.random_state).random(len(y)) < 0.15
        train, validation = (
            lightgbm.Dataset(X[rows], y[rows], weight=sample_weight[rows]) for rows in (~held, held)
        )
        fixed = {"objective": "binary", "early_stopping_round": 30, "verbosity": -1}
        settings = self.settings | fixed | {"seed": self.random_state}
        self.booster_ = lightgbm.train(settings, train, 2000, valid_sets=[validation])
        return self

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return self.booster_.predict(X, raw_score=True)
