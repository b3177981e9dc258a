"""A designer."""

from dataclasses import dataclass

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from sklearn.base import BaseEstimator

from rbfflow.plugin import Context, Design, Floats, Rows, Solver, Units


@dataclass
class Farthest(BaseEstimator):
    """Spreads centers over each class, each on the row that is farthest from those before it.

    Args:
        units: How many units at most, shared evenly among the classes. Each has at least one.
        width: Every unit's, as a multiple of the distance within which every row has a center.
    """

    units: PositiveInt = 40
    width: PositiveFloat = 2.0

    def design(self, rows: Rows, solver: Solver, context: Context) -> Design:
        share = max(1, self.units // rows.n_classes)
        spreads = [_spread(rows.X[rows.y == k], share, context) for k in range(rows.n_classes)]
        centers = np.vstack([centers for centers, _ in spreads])
        # With a center on every distinct row, no distance is left to set the width by.
        radius = max(radius for _, radius in spreads) or 0.25
        # Without a solution of its own, the design goes on to the user's solver.
        return Design(Units(centers, np.full(len(centers), self.width * radius)))


def _spread(X: Floats, count: int, context: Context) -> tuple[Floats, float]:
    """Choose some of the rows, and return the distance within which every row has one of them."""
    chosen = [int(context.rng.integers(len(X)))]
    distances = np.linalg.norm(X - X[chosen[0]], axis=1)
    while len(chosen) < count and distances.any():
        chosen.append(int(distances.argmax()))
        distances = np.minimum(distances, np.linalg.norm(X - X[chosen[-1]], axis=1))
    return X[chosen], float(distances.max())
