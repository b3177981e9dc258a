"""From a network's outputs to probabilities, and to labels by each row's cost."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rbfflow.data.arrays import Floats
from rbfflow.data.errors import note
from rbfflow.data.numbers import NumberRule
from rbfflow.data.schema import Schema

# The least ratio of expected loss to review cost, which keeps its logarithm finite.
LEAST_RATIO = 1e-30


@dataclass(frozen=True, eq=False)
class Calibration:
    """A map from outputs to probabilities: softmax(slope · outputs + intercepts).

    With two classes this is Platt's sigmoid.
    """

    slope: float
    intercepts: Floats

    def probabilities(self, outputs: Floats) -> Floats:
        return np.exp(log_softmax(self.slope * outputs.T + self.intercepts[:, None])).T


def log_softmax(scores: Floats) -> Floats:
    """Take the log-softmax over the first axis, which numpy reduces fastest."""
    scores = scores - scores.max(axis=0)
    return scores - np.log(np.exp(scores).sum(axis=0))


@dataclass(frozen=True)
class RowCosts:
    """Flag a row when probability × amount exceeds the cost of a review (Elkan, 2001).

    Attributes:
        column: Where each row's amount is. It need not be a feature.
    """

    column: str
    rule: NumberRule
    review: float

    def amounts(self, table: Any) -> Floats:
        """Read each row's amount from a frame that has the column."""
        return Schema({self.column: self.rule}).read(table).column(self.column)

    def shift(self, scores: Floats, positive: int, probability: Floats, amounts: Floats) -> Floats:
        """Return the scores with the positive class ahead by log(expected loss / review).

        A row without an amount keeps the scores that it had.
        """
        if (unknown := np.isnan(amounts)).any():
            note(f"Rows with no value in {self.column!r} were decided by the single threshold.")
        margin = np.log(np.maximum(probability * amounts / self.review, LEAST_RATIO))
        rival = np.delete(scores, positive, axis=1).max(axis=1)
        shifted = scores.astype(np.float64)
        shifted[:, positive] = np.where(unknown, scores[:, positive], rival + margin)
        return shifted
