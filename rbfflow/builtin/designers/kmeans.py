"""The clustering designer of Pérez-Godoy et al. (2014)."""

import warnings
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from pydantic import PositiveInt
from sklearn import cluster
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from rbfflow.builtin.designers.geometry import NEGLIGIBLE, average_width, distinct_rows
from rbfflow.plugin import Context, Design, Floats, Rows, Solver, Units, equal_shares


@dataclass
class KMeans(BaseEstimator):
    """Centers at the centroids of k-means, over all rows or class by class.

    Args:
        units: How many units, at most one for each distinct row.
        width: "average" gives every unit half the mean distance between centers. "cluster" gives
            each the mean distance to its members, or the average if they have no spread.
        per_class: Whether each class is clustered alone, with an equal share of the units and at
            least one. Otherwise a rare class may get no center.
    """

    units: PositiveInt = 50
    width: Literal["average", "cluster"] = "average"
    per_class: bool = False

    thread_safe: ClassVar[bool] = True

    @property
    def reads_labels(self) -> bool:
        return self.per_class

    def design(self, rows: Rows, solver: Solver, context: Context) -> Design:
        groups = (
            [rows.X[rows.y == k] for k in range(rows.n_classes)] if self.per_class else [rows.X]
        )
        room = np.array([len(distinct_rows(X, self.units, context.rng)) for X in groups])
        shares = equal_shares(max(self.units, len(groups)), room)
        clusters = [_cluster(X, n, context.rng) for X, n in zip(groups, shares, strict=True)]
        centers, spreads = (np.concatenate(parts) for parts in zip(*clusters, strict=True))
        widths = np.full(len(centers), average_width(centers, rows.X))
        if self.width == "cluster":
            widths = np.where(spreads > NEGLIGIBLE * widths, spreads, widths)
        return Design(Units(centers, widths))


def _cluster(X: Floats, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Return the centroids of k-means, and each one's mean distance to its members."""
    with warnings.catch_warnings():
        # Rows that differ by rounding alone leave a cluster empty, and it is dropped below.
        warnings.simplefilter("ignore", ConvergenceWarning)
        labels = cluster.KMeans(count, random_state=rng.integers(2**32)).fit_predict(X)
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    # scikit-learn's own centroids vary in their last bits with the order in which threads finish.
    centers = np.column_stack([np.bincount(labels, feature) / sizes for feature in X.T])
    return centers, np.bincount(labels, np.linalg.norm(X - centers[labels], axis=1)) / sizes
