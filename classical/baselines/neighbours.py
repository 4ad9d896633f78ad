"""The distance to the nearest background events."""

import numpy as np
import torch
from pydantic import PositiveInt

from qrmm.learning.data import Rows
from qrmm.learning.estimators import Detector, Scorer
from qrmm.learning.parameters import estimator

_ROWS_AT_ONCE = 512


@estimator
class NeighboursDetector(Detector):
    """The score is the mean distance to the `n_neighbours` nearest training events.

    Those are searched among at most `max_events`, drawn in proportion to their weights.
    """

    whiten: bool = True
    n_neighbours: PositiveInt = 10
    max_events: PositiveInt = 20_000

    _needs_validation = False

    def _fit(self, train: Rows, validation: Rows, rng: np.random.Generator) -> None:
        self.events_ = train.X[train.draw(min(len(train), self.max_events), rng)]

    def _scorer(self) -> Scorer:
        events = torch.tensor(self.events_)
        count, squares = min(self.n_neighbours, len(events)), events.square().sum(1)

        def mean_distance(rows: torch.Tensor) -> torch.Tensor:
            # One matrix product finds the neighbours. Its rounding would blur small distances.
            ranking = torch.addmm(squares, rows, events.T, alpha=-2)
            nearest = events[ranking.topk(count, largest=False, sorted=False).indices]
            return (nearest.double() - rows[:, None]).norm(dim=2).mean(1)

        def score(X: np.ndarray) -> np.ndarray:
            parts = torch.from_numpy(X).split(_ROWS_AT_ONCE)
            return torch.cat(list(map(mean_distance, parts))).numpy()

        return score
