"""A metric."""

from dataclasses import dataclass
from typing import ClassVar

from sklearn.base import BaseEstimator

from rbfflow.plugin import InputError, Predictions, unknown


@dataclass
class AmountRecall(BaseEstimator):
    """The share of the positive class's total amount that was caught.

    Args:
        column: The column that holds each row's amount. A missing one counts as nothing.
    """

    column: str = "amount"

    higher_is_better: ClassVar[bool] = True

    def score(self, predictions: Predictions) -> float | None:
        if self.column not in predictions.columns:
            raise unknown("column for amount_recall:", self.column, predictions.columns)
        amounts = predictions.columns[self.column]
        if amounts.dtype.kind not in "fiu":
            raise InputError(f"amount_recall needs numbers, and {self.column!r} holds text.")
        if predictions.sample_weight is not None:
            amounts = amounts * predictions.sample_weight
        positive = predictions.truth == predictions.positive
        caught = positive & (predictions.predicted == predictions.positive)
        # None, never NaN, stands for a fold in which the score is undefined.
        return float(amounts[caught].sum() / total) if (total := amounts[positive].sum()) else None
