"""The metric of the probabilities."""

from dataclasses import dataclass
from typing import ClassVar

from sklearn.base import BaseEstimator
from sklearn.metrics import brier_score_loss

from rbfflow.plugin import Predictions


@dataclass
class Brier(BaseEstimator):
    """The mean squared error of the probabilities: 0 to 1 for two classes, 0 to 2 for more."""

    higher_is_better: ClassVar[bool] = False

    def score(self, predictions: Predictions) -> float | None:
        labels = list(range(len(predictions.classes)))
        truth, probabilities = predictions.truth, predictions.probabilities
        weights = predictions.sample_weight
        return float(brier_score_loss(truth, probabilities, sample_weight=weights, labels=labels))
