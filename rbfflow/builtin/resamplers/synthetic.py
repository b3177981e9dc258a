"""Resamplers that make new rows between neighbors of a class."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from imblearn.over_sampling import ADASYN, SMOTE, BorderlineSMOTE
from pydantic import PositiveInt
from sklearn.base import BaseEstimator

from rbfflow.builtin.resamplers.plain import Ratio, Seed
from rbfflow.plugin import Floats, Ints, note


@dataclass
class Smote(BaseEstimator):
    """SMOTE: add rows on the lines between a smaller class's rows and their neighbors.

    Args:
        ratio: The size that each class is raised to, as a share of the largest.
        neighbors: Among how many neighbors a partner is drawn; fewer if the class is too small.
        random_state: The seed; by default, the run's.
    """

    ratio: Ratio = 1.0
    neighbors: PositiveInt = 5
    random_state: Seed = None

    _title: ClassVar[str] = "SMOTE"
    thread_safe: ClassVar[bool] = True

    def fit_resample(self, X: Floats, y: Ints) -> tuple[Floats, Ints]:
        X = np.asarray(X, dtype=np.float64)
        labels, counts = np.unique(y, return_counts=True)
        size = round(self.ratio * counts.max())
        features: list[Floats] = [X]
        classes = [y]
        # One class at a time, so that a tiny class costs no other class its neighbors.
        for label, count in zip(labels[counts < size], counts[counts < size], strict=True):
            features.append(self._grow(X, y, label, count, size))
            classes.append(np.full(len(features[-1]), label))
        return np.concatenate(features), np.concatenate(classes)

    def _grow(self, X: Floats, y: Ints, label: int, count: int, size: int) -> Floats:
        if count == 1:
            note(f"{self._title} copied the only row of a class, as it has no neighbor.")
            return np.repeat(X[y == label], size - 1, axis=0)
        neighbors = int(min(self.neighbors, count - 1))
        if neighbors < self.neighbors:
            note(
                f"{self._title} used {neighbors} of the {self.neighbors} neighbors asked for, "
                f"as a class has only {count} training rows."
            )
        return self._new_rows(X, y, {label: size}, neighbors)

    def _new_rows(self, X: Floats, y: Ints, sizes: dict[int, int], neighbors: int) -> Floats:
        sampler = SMOTE(
            sampling_strategy=sizes, k_neighbors=neighbors, random_state=self.random_state
        )
        return sampler.fit_resample(X, y)[0][len(X) :]


@dataclass
class BorderlineSmote(Smote):
    """Borderline-SMOTE: SMOTE from only those rows that are mostly among other classes.

    Args:
        ratio: The size that each class is raised to, as a share of the largest.
        neighbors: Among how many neighbors a partner is drawn; fewer if the class is too small.
        random_state: The seed; by default, the run's.
        border_neighbors: How many neighbors decide whether a row is on the border.
    """

    border_neighbors: PositiveInt = 10

    _title: ClassVar[str] = "Borderline-SMOTE"
    thread_safe: ClassVar[bool] = True

    def _new_rows(self, X: Floats, y: Ints, sizes: dict[int, int], neighbors: int) -> Floats:
        sampler = BorderlineSMOTE(
            sampling_strategy=sizes,
            k_neighbors=neighbors,
            m_neighbors=min(self.border_neighbors, len(X) - 1),
            random_state=self.random_state,
        )
        added = sampler.fit_resample(X, y)[0][len(X) :]
        if not len(added):
            note(
                "Borderline-SMOTE added nothing to a class, as none of its rows is on a border "
                "with another. The resampler 'smote' needs no border."
            )
        return added


@dataclass
class Adasyn(Smote):
    """ADASYN: SMOTE that adds the most rows where a class has the most neighbors of others.

    Args:
        ratio: About the size that each class is raised to, as a share of the largest.
        neighbors: Among how many neighbors a partner is drawn; fewer if the class is too small.
        random_state: The seed; by default, the run's.
    """

    _title: ClassVar[str] = "ADASYN"
    thread_safe: ClassVar[bool] = True

    def _new_rows(self, X: Floats, y: Ints, sizes: dict[int, int], neighbors: int) -> Floats:
        sampler = ADASYN(
            sampling_strategy=sizes, n_neighbors=neighbors, random_state=self.random_state
        )
        try:
            return sampler.fit_resample(X, y)[0][len(X) :]
        except RuntimeError:
            reason = "none of its rows has a neighbor of another class"
        except ValueError as fault:
            if "No samples will be generated" not in str(fault):
                raise
            reason = "it is so near its wanted size that each row's share rounds to zero"
        note(f"ADASYN added nothing to a class, as {reason}. The resampler 'smote' would add rows.")
        return X[:0]
