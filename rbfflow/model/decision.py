"""From a network's outputs to probabilities, and to labels by each row's cost."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rbfflow.data.arrays import Floats
from rbfflow.data.errors import note
from rbfflow.data.numbers import NumberRule
from rbfflow.data.schema import Schema


@dataclass(frozen=True, eq=False)
class Calibration:
    """softmax(slope · outputs + intercepts). With two classes this is Platt's sigmoid."""

    slope: float
    intercepts: Floats

    def probabilities(self, outputs: Floats) -> Floats:
        return np.exp(log_softmax(self.slope * outputs.T + self.intercepts[:, None])).T


def log_softmax(scores: Floats) -> Floats:
    """Over the first axis, along which numpy reduces a few long rows fastest."""
    scores = scores - scores.max(axis=0)
    return scores - np.log(np.exp(scores).sum(axis=0))


# Keeps the margin finite where nothing is at stake.
LEAST_RATIO = 1e-30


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
        """Of a frame that has the column."""
        return Schema({self.column: self.rule}).read(table).column(self.column)

    def shift(self, scores: Floats, positive: int, probability: Floats, amounts: Floats) -> Floats:
        """The scores, with the positive class ahead by log(expected loss / review).

        A row without an amount keeps the scores that it had.
        """
        if (unknown := np.isnan(amounts)).any():
            note(f"Rows with no value in {self.column!r} were decided by the model's single cut.")
        margin = np.log(np.maximum(probability * amounts / self.review, LEAST_RATIO))
        rival = np.delete(scores, positive, axis=1).max(axis=1)
        shifted = scores.astype(np.float64)
        shifted[:, positive] = np.where(unknown, scores[:, positive], rival + margin)
        return shifted
