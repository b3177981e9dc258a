"""A network's units as explanations count them: those on one center are one."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from rbfflow.data.arrays import Floats, Ints
from rbfflow.model.network import Network, Units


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


def column_widths(units: Units) -> Floats:
    """The widths, of shape (units, encoded columns) even where a unit has only one."""
    return np.broadcast_to(units.widths.reshape(len(units), -1), units.centers.shape)


def _numbered(rows: Floats) -> Ints:
    """Equal rows get one number, in order of first appearance."""
    return pd.factorize(np.array([row.tobytes() for row in rows], dtype=object))[0]
