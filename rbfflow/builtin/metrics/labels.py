"""Metrics of the predicted labels. Each speaks only of the classes that the rows have.

Recalls are counted here because scikit-learn's input checks cost a hundred times the arithmetic.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import f1_score, matthews_corrcoef

from rbfflow.plugin import Floats, Ints, Predictions


def has_two_classes(predictions: Predictions) -> bool:
    """Whether the rows are of more than one class."""
    return bool((predictions.truth != predictions.truth[:1]).any())


def scored_classes(predictions: Predictions) -> list[int]:
    """The classes to score against the rest: the positive one of two, or all that have a row."""
    if len(predictions.classes) == 2:
        return [predictions.positive]
    return np.flatnonzero(np.bincount(predictions.truth)).tolist()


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


@dataclass
class F1(BaseEstimator):
    """The harmonic mean of precision and recall: the positive class's, or the mean of many."""

    higher_is_better: ClassVar[bool] = True

    def score(self, predictions: Predictions) -> float | None:
        if not has_two_classes(predictions):
            return None
        labels = scored_classes(predictions)
        return float(
            f1_score(predictions.truth, predictions.predicted, labels=labels, average="macro")
        )


@dataclass
class MCC(BaseEstimator):
    """Matthews' correlation between the true and the predicted classes, from −1 to 1."""

    higher_is_better: ClassVar[bool] = True

    def score(self, predictions: Predictions) -> float | None:
        if not has_two_classes(predictions):
            return None
        return float(matthews_corrcoef(predictions.truth, predictions.predicted))


@dataclass
class Accuracy(BaseEstimator):
    """The share of rows predicted correctly, which ignoring a rare class hardly lowers."""

    higher_is_better: ClassVar[bool] = True

    def score(self, predictions: Predictions) -> float | None:
        return float(np.mean(predictions.truth == predictions.predicted))
