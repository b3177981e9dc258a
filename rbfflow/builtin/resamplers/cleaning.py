"""Resamplers that drop rows which lie among another class, alone or after SMOTE."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from imblearn.under_sampling import EditedNearestNeighbours, TomekLinks
from pydantic import PositiveInt
from sklearn.base import BaseEstimator

from rbfflow.builtin.resamplers.synthetic import Smote
from rbfflow.plugin import Floats, Ints, note


@dataclass
class Tomek(BaseEstimator):
    """Tomek links: drop rows, never the minority's, that pair as nearest with another class's."""

    thread_safe: ClassVar[bool] = True

    def fit_resample(self, X: Floats, y: Ints) -> tuple[Floats, Ints]:
        return _without_links(X, y, "not minority")


@dataclass
class Enn(BaseEstimator):
    """Edited nearest neighbors: drop rows, never the minority's, that neighbor another class.

    Args:
        neighbors: How many neighbors must all be of a row's class for it to stay.
    """

    neighbors: PositiveInt = 3

    thread_safe: ClassVar[bool] = True

    def fit_resample(self, X: Floats, y: Ints) -> tuple[Floats, Ints]:
        return _edited(X, y, "not minority", self.neighbors)


@dataclass
class SmoteTomek(Smote):
    """SMOTE, then both rows of every Tomek link dropped.

    Args:
        ratio: The size that each class is first raised to, as a share of the largest.
        neighbors: Among how many neighbors a partner is drawn; fewer if the class is too small.
        random_state: The seed; by default, the run's.
    """

    thread_safe: ClassVar[bool] = True

    def fit_resample(self, X: Floats, y: Ints) -> tuple[Floats, Ints]:
        return _without_links(*super().fit_resample(X, y), "all")


@dataclass
class SmoteEnn(Smote):
    """SMOTE, then every row dropped that has another class among its three nearest neighbors.

    Args:
        ratio: The size that each class is first raised to, as a share of the largest.
        neighbors: Among how many neighbors a partner is drawn; fewer if the class is too small.
        random_state: The seed; by default, the run's.
    """

    thread_safe: ClassVar[bool] = True

    def fit_resample(self, X: Floats, y: Ints) -> tuple[Floats, Ints]:
        return _edited(*super().fit_resample(X, y), "all", neighbors=3)


def _without_links(X: Floats, y: Ints, classes: str) -> tuple[Floats, Ints]:
    return _clean(TomekLinks(sampling_strategy=classes), X, y)


def _edited(X: Floats, y: Ints, classes: str, neighbors: int) -> tuple[Floats, Ints]:
    if neighbors >= len(y):
        note(f"ENN used {len(y) - 1} of the {neighbors} neighbors asked for: there are no more.")
        neighbors = len(y) - 1
    return _clean(EditedNearestNeighbours(sampling_strategy=classes, n_neighbors=neighbors), X, y)


def _clean(cleaner: Any, X: Floats, y: Ints) -> tuple[Floats, Ints]:
    """Keep the rows that the cleaner keeps, and all those of any class that it would wipe out."""
    cleaner.fit_resample(X, y)
    kept = ~np.isin(y, y[cleaner.sample_indices_])
    if kept.any():
        note("Cleaning would have dropped every row of a class, so that class was kept whole.")
    kept[cleaner.sample_indices_] = True
    return X[kept], y[kept]
