import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

import qrmm


@pytest.mark.parametrize("n_classes", [2, 3])
def test_packed_trees_score_as_scikit_learn_does(n_classes, monkeypatch):
    boosters, fit = [], HistGradientBoostingClassifier.fit

    def spy(self, *args, **kwargs):
        boosters.append(self)
        return fit(self, *args, **kwargs)

    monkeypatch.setattr(HistGradientBoostingClassifier, "fit", spy)
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=3000)
    X = (rng.normal(size=(3000, 5)) + y[:, None]).astype(np.float32)
    model = qrmm.BoostedTreesClassifier(max_trees=10).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), boosters[0].predict_proba(X), atol=1e-7)
