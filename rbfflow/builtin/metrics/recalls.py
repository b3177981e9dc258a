"""Metrics of the per-class recalls.

They are counted here because scikit-learn's input checks cost a hundred times the arithmetic.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from sklearn.base import BaseEstimator

from rbfflow.builtin.metrics.classes import has_two_classes
from rbfflow.plugin import Floats, Ints, Predictions


def recalls(truth: Ints, predicted: Ints) -> Floats:
    """The recall of each class that has a row."""
    counts = np.bincount(truth)
    return np.bincount(truth, truth == predicted)[counts > 0] / counts[counts > 0]


def gmean(truth: Ints, predicted: Ints) -> float:
    """The geometric mean of the recalls."""
    found = recalls(truth, predicted)
    return float(np.prod(found ** (1 / len(found))))


@dataclass
class GMean(BaseEstimator):
    """The geometric mean of the per-class recalls: zero if any class is never found."""

    higher_is_better: ClassVar[bool] = True

    def score(self, predictions: Predictions) -> float | None:
        if not has_two_classes(predictions):
            return None
        return gmean(predictions.truth, predictions.predicted)


@dataclass
class BalancedAccuracy(BaseEstimator):
    """The mean of the per-class recalls, which KEEL's papers call AUC."""

    higher_is_better: ClassVar[bool] = True

    def score(self, predictions: Predictions) -> float | None:
        if not has_two_classes(predictions):
            return None
        return float(recalls(predictions.truth, predictions.predicted).mean())
