"""Metrics of the predicted labels. Each covers only the classes that the rows have."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from sklearn.base import BaseEstimator

from rbfflow.plugin import Floats, Ints, Predictions


def has_two_classes(predictions: Predictions) -> bool:
    """Return whether the rows are of more than one class."""
    return bool((predictions.truth != predictions.truth[:1]).any())


def scored_classes(predictions: Predictions) -> list[int]:
    """Return the classes to score against the rest: the positive of two, or all with a row."""
    if len(predictions.classes) == 2:
        return [predictions.positive]
    return np.flatnonzero(np.bincount(predictions.truth)).tolist()


def row_weights(predictions: Predictions) -> Floats:
    given = predictions.sample_weight
    return np.ones(len(predictions.truth)) if given is None else given


def recalls(truth: Ints, predicted: Ints, sample_weight: Floats | None = None) -> Floats:
    """Return the recall of each class that has a row."""
    totals, right = np.bincount(truth, sample_weight), truth == predicted
    found = np.bincount(truth, right if sample_weight is None else right * sample_weight)
    return found[totals > 0] / totals[totals > 0]


def gmean(truth: Ints, predicted: Ints, sample_weight: Floats | None = None) -> float:
    """Return the geometric mean of the recalls."""
    found = recalls(truth, predicted, sample_weight)
    return float(np.prod(found ** (1 / len(found))))


def _totals(predictions: Predictions) -> Floats:
    """Sum each class's weights: of its correct rows, its true rows, and its predicted rows."""
    truth, predicted, size = predictions.truth, predictions.predicted, len(predictions.classes)
    weights = row_weights(predictions)
    pairs = (truth, weights * (truth == predicted)), (truth, weights), (predicted, weights)
    return np.array([np.bincount(labels, among, size) for labels, among in pairs])


@dataclass
class GMean(BaseEstimator):
    """The geometric mean of the per-class recalls: zero if any class is never found."""

    higher_is_better: ClassVar[bool] = True
    thread_safe: ClassVar[bool] = True

    def score(self, predictions: Predictions) -> float | None:
        if not has_two_classes(predictions):
            return None
        return gmean(predictions.truth, predictions.predicted, predictions.sample_weight)


@dataclass
class BalancedAccuracy(BaseEstimator):
    """The mean of the per-class recalls, which KEEL's papers call AUC."""

    higher_is_better: ClassVar[bool] = True
    thread_safe: ClassVar[bool] = True

    def score(self, predictions: Predictions) -> float | None:
        if not has_two_classes(predictions):
            return None
        found = recalls(predictions.truth, predictions.predicted, predictions.sample_weight)
        return float(found.mean())


@dataclass
class F1(BaseEstimator):
    """The harmonic mean of precision and recall: the positive class's, or the mean of many."""

    higher_is_better: ClassVar[bool] = True
    thread_safe: ClassVar[bool] = True

    def score(self, predictions: Predictions) -> float | None:
        if not has_two_classes(predictions):
            return None
        right, actual, flagged = _totals(predictions)[:, scored_classes(predictions)]
        return float(np.mean(2 * right / np.where(right > 0, actual + flagged, 1)))


@dataclass
class MCC(BaseEstimator):
    """Matthews' correlation between the true and the predicted classes, from −1 to 1."""

    higher_is_better: ClassVar[bool] = True
    thread_safe: ClassVar[bool] = True

    def score(self, predictions: Predictions) -> float | None:
        if not has_two_classes(predictions):
            return None
        right, actual, flagged = _totals(predictions)
        if min(np.count_nonzero(actual), np.count_nonzero(flagged)) < 2:
            return 0.0
        rows = actual.sum()
        spread = (actual @ (rows - actual)) * (flagged @ (flagged.sum() - flagged))
        return float(np.clip((right.sum() * rows - actual @ flagged) / np.sqrt(spread), -1, 1))


@dataclass
class Accuracy(BaseEstimator):
    """The share of rows predicted correctly, which ignoring a rare class hardly lowers."""

    higher_is_better: ClassVar[bool] = True
    thread_safe: ClassVar[bool] = True

    def score(self, predictions: Predictions) -> float | None:
        right = predictions.truth == predictions.predicted
        return float(np.average(right, weights=predictions.sample_weight))
