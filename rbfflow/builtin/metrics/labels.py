"""Metrics of the predicted labels, beyond the recalls."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import f1_score, matthews_corrcoef

from rbfflow.builtin.metrics.classes import has_two_classes, scored_classes
from rbfflow.plugin import Predictions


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
