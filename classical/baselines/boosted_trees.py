"""Gradient-boosted decision trees."""

from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from sklearn.ensemble import HistGradientBoostingClassifier

from qrmm.classical.baselines.forest import Tree, forest_scorer, pack
from qrmm.learning.data import Rows
from qrmm.learning.declarations import Space
from qrmm.learning.estimators import Classifier, Scorer
from qrmm.learning.parameters import estimator
from qrmm.learning.scaling import Scaling

_NODE_FIELDS = ("is_leaf", "feature_idx", "num_threshold", "left", "right", "value")


@estimator
class BoostedTreesClassifier(Classifier):
    """scikit-learn's histogram gradient boosting, cut back to the best validation loss."""

    scaling: Scaling = "none"
    learning_rate: PositiveFloat = 0.05
    max_trees: PositiveInt = 2000
    max_leaves: Annotated[int, Field(ge=2)] = 31
    min_leaf_events: PositiveInt = 20
    max_features: Annotated[float, Field(gt=0, le=1)] = 0.3
    l2: NonNegativeFloat = 1.0
    patience: PositiveInt = 30

    def _space(self) -> Space:
        return {
            "learning_rate": (0.02, 0.2),
            "max_leaves": (7, 127),
            "min_leaf_events": (5, 200),
            "max_features": (0.1, 1.0),
            "l2": (0.01, 100.0),
        }

    def _fit(self, train: Rows, validation: Rows, rng: np.random.Generator) -> None:
        booster = HistGradientBoostingClassifier(
            learning_rate=self.learning_rate,
            max_iter=self.max_trees,
            max_leaf_nodes=self.max_leaves,
            min_samples_leaf=min(self.min_leaf_events, max(1, len(train) // 10)),
            max_features=float(self.max_features),
            l2_regularization=self.l2,
            early_stopping=True,
            n_iter_no_change=self.patience,
            tol=1e-5,
            random_state=int(rng.integers(2**31)),
        ).fit(
            train.X,
            train.y,
            train.weights,
            X_val=validation.X,
            y_val=validation.y,
            sample_weight_val=validation.weights,
        )
        rounds = max(1, int(np.argmax(booster.validation_score_)))
        # scikit-learn has no public view of these trees. The classes are balanced, so the
        # constant that it starts from is zero.
        self.forest_ = pack(
            Tree(*(predictor.nodes[name] for name in _NODE_FIELDS))
            for predictors in booster._predictors[:rounds]
            for predictor in predictors
        )

    def _scorer(self) -> Scorer:
        return forest_scorer(self.forest_, len(self.scaler_.columns), self._n_outputs)
