"""Which rows lie far from every unit, where a network's answer rests on no training row."""

from dataclasses import dataclass

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

from rbfflow.analysis.explanation.merging import column_widths
from rbfflow.data.arrays import Bools, Floats
from rbfflow.model.model import Model
from rbfflow.model.network import Units

_QUANTILE = 0.99
_MARGIN = 1.25
_AT_THREE_WIDTHS = np.exp(-9)
_SAME_POINT = 1e-5


@dataclass(frozen=True, eq=False)
class Reach:
    """A row is far if it is over three widths from every unit, or farther than training rows lie.

    Widths alone would not do: a very wide unit, or one that ignores most features, is near
    almost anything. For a model that kept no rows, they are all that there is to go by.

    Attributes:
        read: The encoded columns that some unit reads. The rest concerns only these.
        centers: The distinct centers.
        limit: A margin above the Euclidean distance within which nearly all kept rows have a
            center.
        bounds: The lowest and highest value of each column that is not far by itself. Among many
            columns, one wild value hardly changes the distance.
    """

    units: Units
    read: Bools
    centers: Floats
    limit: float = np.inf
    bounds: tuple[Floats | float, Floats | float] = (-np.inf, np.inf)

    @classmethod
    def of(cls, model: Model) -> "Reach":
        units = model.network.units
        read = np.asarray(np.isfinite(column_widths(units)).any(axis=0))
        read |= not read.any()
        centers = np.unique(units.centers[:, read], axis=0)
        if (kept := model.info.kept) is None:
            return cls(units, read, centers)
        X = model.encoding.transform(kept.features)[:, read]
        distances = euclidean_distances(X, centers)
        # A new row will not have a center of its own, as a training row may.
        distances[distances < _SAME_POINT] = np.inf
        limit = _MARGIN * float(np.quantile(distances.min(axis=1), _QUANTILE, method="higher"))
        # A column that is constant in the kept rows may be a rare level, so it sets no bound.
        slack = np.where(np.ptp(X, axis=0) > 0, np.ptp(X, axis=0) / 2, np.inf)
        return cls(units, read, centers, limit, (X.min(axis=0) - slack, X.max(axis=0) + slack))

    def far(self, X: Floats) -> Bools:
        """Which of these encoded rows are far from every unit."""
        far, (lowest, highest) = np.empty(len(X), dtype=bool), self.bounds
        for block, activations in self.units.blocks(X):
            rows = X[block, self.read]
            far[block] = (
                (activations.max(axis=1) < _AT_THREE_WIDTHS)
                | (euclidean_distances(rows, self.centers).min(axis=1) > self.limit)
                | ((rows < lowest) | (rows > highest)).any(axis=1)
            )
        return far
