"""A network's units as explanations see them: merged by center, and with a limited reach."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.metrics.pairwise import euclidean_distances

from rbfflow.data.arrays import Bools, Floats, Ints
from rbfflow.model.background import column_widths
from rbfflow.model.model import Model
from rbfflow.model.network import Network, Units

_QUANTILE = 0.99
_MARGIN = 1.25
_AT_THREE_WIDTHS = np.exp(-9)
_SAME_POINT = 1e-5


@dataclass(frozen=True, eq=False)
class MergedUnits:
    """Units that share a center and read the same columns, taken together.

    Several widths on one center often carry large weights that cancel, and only their sum means
    anything. Merged units are numbered from 0 in the network's order.

    Attributes:
        numbers: For each of the network's units, the merged unit that it is part of.
        cores: Each merged unit's center, and its narrowest width in each column.
        speaks_for: The class that each merged unit adds most to at its center.
    """

    network: Network
    numbers: Ints
    cores: Units
    speaks_for: Ints

    @classmethod
    def of(cls, network: Network) -> "MergedUnits":
        centers, widths = network.units.centers, column_widths(network.units)
        numbers = _numbered(np.where(np.isfinite(widths), centers, np.inf))
        _, firsts = np.unique(numbers, return_index=True)
        narrowest = pd.DataFrame(widths).groupby(numbers).min().to_numpy()
        weights = pd.DataFrame(network.weights).groupby(numbers).sum().to_numpy()
        return cls(network, numbers, Units(centers[firsts], narrowest), weights.argmax(axis=1))

    def __len__(self) -> int:
        return len(self.cores)

    def contributions(self, X: Floats, weights: Floats) -> Floats:
        """Weight × activation, of shape (rows, merged units).

        Args:
            weights: One for each of the network's units, or a row of them for each row of X.
        """
        parts = len(self.numbers)
        membership = csr_array((np.ones(parts), (np.arange(parts), self.numbers)))
        return (self.network.units.activations(X) * weights) @ membership

    def canceling(self, X: Floats) -> Ints:
        """The merged units whose contributions to these rows mean nothing one by one.

        A unit that adds far more than the outputs ever vary is offset by its like: the units of
        the same widths.
        """
        weights = self.network.weights - self.network.weights.mean(axis=1, keepdims=True)
        own = weights[np.arange(len(weights)), self.speaks_for[self.numbers]]
        spread = (self.network.units.activations(X) @ weights).std(axis=0).max()
        oversized = np.abs(self.contributions(X, own)).mean(axis=0) > spread
        layers = _numbered(self.cores.widths)
        return np.flatnonzero(np.isin(layers, layers[oversized]))


def _numbered(rows: Floats) -> Ints:
    """Equal rows get one number, in order of first appearance."""
    return pd.factorize(np.array([row.tobytes() for row in rows], dtype=object))[0]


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
