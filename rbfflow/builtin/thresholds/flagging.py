"""Decision rules that choose how many rows to flag as the positive class."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, PositiveFloat
from sklearn.base import BaseEstimator

from rbfflow.plugin import Floats, ValidationScores, note

_Share = Annotated[float, Field(gt=0, le=1)]
# Leads that are closer than this may be those of equal rows, scored in 32 bits.
_ROUNDING = 1e-6


class _Flagging(BaseEstimator, ABC):
    """A rule about the positive class. With many classes, the rest keep their order."""

    def offsets(self, validation: ValidationScores, positive: int) -> Floats:
        offsets = np.zeros(len(validation.counts))
        lead = validation.leads[:, positive]
        offsets[positive] = -self.cut(
            lead, validation.weights * (validation.y == positive), validation
        )
        return offsets

    @abstractmethod
    def cut(self, lead: Floats, hits: Floats, validation: ValidationScores) -> float:
        """Return the lead above which a row is flagged. `hits` is each positive row's weight."""


@dataclass
class BestF1(_Flagging):
    """The best F1 of the positive class."""

    thread_safe: ClassVar[bool] = True

    def cut(self, lead: Floats, hits: Floats, validation: ValidationScores) -> float:
        cuts, caught, flagged = _sweep(lead, hits, validation.weights)
        return float(cuts[(caught / (flagged + caught[-1])).argmax()])


@dataclass
class LeastCost(_Flagging):
    """The least total cost of misses and false alarms.

    Args:
        ratio: The cost of a missed positive row, in false alarms.
    """

    ratio: PositiveFloat

    thread_safe: ClassVar[bool] = True

    def cut(self, lead: Floats, hits: Floats, validation: ValidationScores) -> float:
        cuts, caught, flagged = _sweep(lead, hits, validation.weights)
        return float(cuts[(self.ratio * caught - (flagged - caught)).argmax()])


@dataclass
class MinimumRecall(_Flagging):
    """The fewest alerts that still catch a given share of the positive class.

    Args:
        minimum: The recall to expect on new rows.
    """

    minimum: _Share = 0.9

    thread_safe: ClassVar[bool] = True

    def cut(self, lead: Floats, hits: Floats, validation: ValidationScores) -> float:
        # A new row falls under the k-th lowest of n with probability k/(n + 1): Weibull's rule.
        # With weights, each row sits at the middle of its own, and the new row has a typical one.
        order = np.flatnonzero(hits)[lead[hits > 0].argsort()]
        weights = hits[order]
        new = np.average(weights, weights=weights)
        missed = (weights.cumsum() + (new - weights) / 2) / (weights.sum() + new)
        cut = np.interp(1 - self.minimum, missed, lead[order])
        # Equal rows are flagged together, so rounding must not decide about all of them at once.
        return float(cut - _ROUNDING * (1 + abs(cut)))


@dataclass
class MinimumPrecision(_Flagging):
    """The most positive rows that can be caught at a given precision.

    Args:
        minimum: The share of alerts that must be right.
    """

    minimum: _Share = 0.5

    thread_safe: ClassVar[bool] = True

    def cut(self, lead: Floats, hits: Floats, validation: ValidationScores) -> float:
        cuts, caught, flagged = (curve[1:] for curve in _sweep(lead, hits, validation.weights))
        # Sums of weights carry rounding, by which a precision that is just reached could be missed.
        precision = (caught / flagged).round(12)
        if precision.max() < self.minimum:
            note(f"No threshold reached a precision of {self.minimum:g}, so the best one was used.")
        return float(
            cuts[np.where(precision >= min(self.minimum, precision.max()), caught, -1).argmax()]
        )


@dataclass
class AlertBudget(_Flagging):
    """Flag a given share of all rows.

    Args:
        share: The share of rows to predict as positive.
    """

    share: _Share

    thread_safe: ClassVar[bool] = True

    def cut(self, lead: Floats, hits: Floats, validation: ValidationScores) -> float:
        cuts, _, flagged = _sweep(lead, hits, validation.weights)
        return float(cuts[np.abs(flagged / flagged[-1] - self.share).argmin()])


def _sweep(lead: Floats, hits: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """List thresholds from the highest down, with the positive rows and all rows above each."""
    levels, rank = np.unique(-lead, return_inverse=True)
    padded = np.concatenate([[levels[0] - 100 * _ROUNDING], levels, [levels[-1] + 100 * _ROUNDING]])
    apart = np.diff(padded) > _ROUNDING * min(1.0, float(np.ptp(levels)))
    caught, flagged = (np.append(0, np.bincount(rank, w).cumsum()) for w in (hits, weights))
    return -(padded[:-1] + padded[1:])[apart] / 2, caught[apart], flagged[apart]
