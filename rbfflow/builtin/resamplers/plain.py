"""Resamplers that keep, copy or drop rows without looking at their features."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from imblearn.over_sampling import RandomOverSampler
from imblearn.under_sampling import RandomUnderSampler
from pydantic import Field
from sklearn.base import BaseEstimator

from rbfflow.plugin import Floats, Ints

Ratio = Annotated[float, Field(gt=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)] | None


@dataclass
class NoResampling(BaseEstimator):
    """Leave the rows as they are."""

    thread_safe: ClassVar[bool] = True

    def fit_resample(self, X: Floats, y: Ints) -> tuple[Floats, Ints]:
        return X, y


@dataclass
class Duplicate(BaseEstimator):
    """Copy random rows of the smaller classes.

    Args:
        ratio: The size that each class is raised to, as a share of the largest.
        random_state: The seed; by default, the run's.
    """

    ratio: Ratio = 1.0
    random_state: Seed = None

    thread_safe: ClassVar[bool] = True

    def fit_resample(self, X: Floats, y: Ints) -> tuple[Floats, Ints]:
        labels, counts = np.unique(y, return_counts=True)
        sizes = dict(zip(labels, np.maximum(counts, round(self.ratio * counts.max())), strict=True))
        sampler = RandomOverSampler(sampling_strategy=sizes, random_state=self.random_state)
        return sampler.fit_resample(X, y)


@dataclass
class Undersample(BaseEstimator):
    """Drop random rows of the larger classes.

    Args:
        ratio: The size of the smallest class, as a share of what each other is reduced to.
        random_state: The seed; by default, the run's.
    """

    ratio: Ratio = 1.0
    random_state: Seed = None

    thread_safe: ClassVar[bool] = True

    def fit_resample(self, X: Floats, y: Ints) -> tuple[Floats, Ints]:
        labels, counts = np.unique(y, return_counts=True)
        most = round(min(counts.min() / self.ratio, len(y)))
        sizes = dict(zip(labels, np.minimum(counts, most), strict=True))
        sampler = RandomUnderSampler(sampling_strategy=sizes, random_state=self.random_state)
        return sampler.fit_resample(X, y)
