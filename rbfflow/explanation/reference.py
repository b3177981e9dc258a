"""The rows that an explanation is measured on."""

from dataclasses import dataclass

import numpy as np

from rbfflow.core.arrays import Floats, Ints
from rbfflow.learning.model import Model

MOST_ROWS = 1_500


@dataclass(frozen=True, eq=False)
class Reference:
    """Some of a model's kept rows, encoded and shuffled. If it kept none, its centers stand in.

    Attributes:
        y: Each row's class; for a center, the one that the model gives it.
    """

    X: Floats
    y: Ints

    @classmethod
    def of(cls, model: Model) -> "Reference":
        if (kept := model.origin.kept) is not None:
            X, y = model.encoding.transform(kept.features), kept.y
        else:
            X = np.unique(model.network.units.centers, axis=0)
            y = model.winners(model.network.outputs(X))
        rng = np.random.default_rng(0)
        order = rng.permutation(len(y))
        # Classes take turns, so that the cut falls on the large ones.
        turns = np.empty(len(y))
        for label in np.unique(y):
            members = order[y[order] == label]
            turns[members] = np.arange(len(members))
        chosen = rng.permutation(np.argsort(turns, kind="stable")[:MOST_ROWS])
        return cls(X[chosen], y[chosen])

    @property
    def weights(self) -> Floats:
        """Row weights that sum to 1, under which every class counts the same."""
        weights = 1 / np.bincount(self.y)[self.y]
        return weights / weights.sum()
