"""A resampler."""

from dataclasses import dataclass

import numpy as np
from pydantic import NonNegativeFloat
from sklearn.base import BaseEstimator

from rbfflow.plugin import Floats, Ints


@dataclass
class Jitter(BaseEstimator):
    """Fills up each class to the size of the largest, with noisy copies of its rows.

    Args:
        noise: The noise's standard deviation, as a share of the class's own in each column.
        random_state: The seed. By default, the run's.
    """

    noise: NonNegativeFloat = 0.2
    random_state: int | None = None

    def fit_resample(self, X: Floats, y: Ints) -> tuple[Floats, Ints]:
        rng, counts = np.random.default_rng(self.random_state), np.bincount(y)
        shortfalls = counts.max() - counts
        copies = []
        for label, count in enumerate(shortfalls):
            rows = X[y == label]
            copies.append(rng.normal(rng.choice(rows, count), self.noise * rows.std(axis=0)))
        return np.vstack([X, *copies]), np.append(y, np.arange(len(counts)).repeat(shortfalls))
