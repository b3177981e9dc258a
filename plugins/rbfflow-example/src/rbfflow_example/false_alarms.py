"""A threshold."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field
from sklearn.base import BaseEstimator

from rbfflow.plugin import Floats, ValidationScores


@dataclass
class FalseAlarmRate(BaseEstimator):
    """The threshold that flags a given share of the rows that are not of the positive class.

    Args:
        rate: The share of those rows to flag.
    """

    rate: Annotated[float, Field(gt=0, lt=1)] = 0.05

    def offsets(self, validation: ValidationScores, positive: int) -> Floats:
        others = validation.y != positive
        # The rows may be a sample, so each counts for as many as it stands for.
        leads, weights = validation.leads[others, positive], validation.weights[others]
        offsets = np.zeros(len(validation.counts))
        offsets[positive] = -np.quantile(
            leads, 1 - self.rate, weights=weights, method="inverted_cdf"
        )
        return offsets
