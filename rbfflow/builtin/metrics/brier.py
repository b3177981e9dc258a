"""The metric of the probabilities."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from sklearn.base import BaseEstimator

from rbfflow.plugin import Predictions


@dataclass
class Brier(BaseEstimator):
    """The mean squared error of the probabilities: 0 to 1 for two classes, 0 to 2 for more."""

    higher_is_better: ClassVar[bool] = False

    def score(self, predictions: Predictions) -> float | None:
        classes = len(predictions.classes)
        errors = predictions.probabilities - (predictions.truth[:, None] == np.arange(classes))
        mean = np.average((errors**2).sum(axis=1), weights=predictions.sample_weight)
        return float(mean / 2 if classes == 2 else mean)
