"""Which rows lie far from every unit, where a network's answer rests on no training row."""

from dataclasses import dataclass

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

from rbfflow.arrays import Bools, Floats
from rbfflow.explanation.merging import column_widths
from rbfflow.explanation.reference import Reference
from rbfflow.model import Model
from rbfflow.network import Units

_QUANTILE = 0.99
_MARGIN = 1.25
_AT_THREE_WIDTHS = np.exp(-9)
_SAME_POINT = 1e-5


@dataclass(frozen=True, eq=False)
class Reach:
    """A row is far if it is over three widths from every unit, or over `limit` from every center.

    Widths alone would not do: a very wide unit, or one that ignores most features, is near
    almost anything.

    Attributes:
        read: The encoded columns that some unit reads. Distances are Euclidean in these.
        centers: The distinct centers, in those columns.
        limit: A margin above the distance within which nearly all kept rows have a center.
            Infinite for a model that kept no rows.
    """

    units: Units
    read: Bools
    centers: Floats
    limit: float

    @classmethod
    def of(cls, model: Model) -> "Reach":
        units = model.network.units
        read = np.isfinite(column_widths(units)).any(axis=0)
        read |= not read.any()
        centers = np.unique(units.centers[:, read], axis=0)
        if model.origin.kept is None:
            return cls(units, read, centers, np.inf)
        distances = euclidean_distances(Reference.of(model).X[:, read], centers)
        # A new row will not have a center of its own, as a training row may.
        distances[distances < _SAME_POINT] = np.inf
        limit = np.quantile(distances.min(axis=1), _QUANTILE, method="higher")
        return cls(units, read, centers, _MARGIN * float(limit))

    def far(self, X: Floats) -> Bools:
        """Which of these encoded rows are far from every unit."""
        far = np.empty(len(X), dtype=bool)
        for block, activations in self.units.blocks(X):
            distances = euclidean_distances(X[block, self.read], self.centers).min(axis=1)
            far[block] = (activations.max(axis=1) < _AT_THREE_WIDTHS) | (distances > self.limit)
        return far
