"""Decision rules. Each fits an offset per class, added to the outputs before the largest wins."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated, Protocol

import numpy as np
from pydantic import Field, PositiveFloat
from scipy.special import expit

from rbfflow.core.arrays import Floats
from rbfflow.core.errors import note
from rbfflow.hooks.components import Component
from rbfflow.learning.evidence import Evidence, leads

_Share = Annotated[float, Field(gt=0, le=1)]
_BINS = 256


class Threshold(Protocol):
    def offsets(self, evidence: Evidence, positive: int) -> Floats: ...


@dataclass
class LargestOutput:
    """The largest raw output wins, as in the papers."""

    def offsets(self, evidence: Evidence, positive: int) -> Floats:
        return np.zeros(len(evidence.counts))


@dataclass
class BestGMean:
    """The best geometric mean of the per-class recalls.

    With few minority rows the exact G-mean is a staircase whose top step is mostly luck, so each
    row counts as a sigmoid of its distance from the cut. Many classes are shifted in turn.
    """

    def offsets(self, evidence: Evidence, positive: int) -> Floats:
        offsets = np.zeros(len(evidence.counts))
        turns = [positive] if len(offsets) == 2 else [*np.flatnonzero(evidence.sampled)] * 2
        for shifted in turns:
            offsets[shifted] -= self._cut(evidence, evidence.outputs + offsets, shifted)
        return offsets

    @staticmethod
    def _cut(evidence: Evidence, outputs: Floats, shifted: int) -> float:
        y, own = evidence.y, evidence.y == shifted
        others = outputs.copy()
        others[:, shifted] = -np.inf
        lead = outputs[:, shifted] - others.max(axis=1)
        low, high = np.quantile(lead[~own], 0.05), np.quantile(lead[own], 0.95)
        if high <= low:
            return 0.0
        # It narrows with the rows as a kernel density's bandwidth does.
        softness = (high - low) / (11 * min(own.sum(), (~own).sum()) ** 0.2)
        cuts, step = np.linspace(low - 4 * softness, high + 4 * softness, _BINS, retstep=True)
        bins = np.rint((lead.clip(cuts[0], cuts[-1]) - cuts[0]) / step).astype(int)
        # A row that a third class beats is wrong wherever this cut lies.
        at_stake = own | (others.argmax(axis=1) == y)
        rows = np.bincount((y * _BINS + bins)[at_stake], minlength=len(evidence.counts) * _BINS)
        rows = rows.reshape(-1, _BINS)
        above = rows @ expit((cuts[:, None] - cuts) / softness)
        right = rows.sum(axis=1, keepdims=True) - above
        right[shifted] = above[shifted]
        return float(cuts[np.log(right + 1e-3).sum(axis=0).argmax()])


class _Flagging(ABC):
    """A rule about the positive class. With many classes, the rest keep their order."""

    def offsets(self, evidence: Evidence, positive: int) -> Floats:
        offsets = np.zeros(len(evidence.counts))
        lead = leads(evidence.outputs)[:, positive]
        offsets[positive] = -self.cut(lead, evidence.weights * (evidence.y == positive), evidence)
        return offsets

    @abstractmethod
    def cut(self, lead: Floats, hits: Floats, evidence: Evidence) -> float:
        """The lead above which a row is flagged. `hits` is the weight of each positive row."""


@dataclass
class BestF1(_Flagging):
    """The best F1 of the positive class."""

    def cut(self, lead: Floats, hits: Floats, evidence: Evidence) -> float:
        cuts, caught, flagged = _sweep(lead, hits, evidence.weights)
        return float(cuts[(caught / (flagged + caught[-1])).argmax()])


@dataclass
class LeastCost(_Flagging):
    """The least total cost of misses and false alarms.

    Args:
        ratio: The cost of a missed positive row, in false alarms.
    """

    ratio: PositiveFloat

    def cut(self, lead: Floats, hits: Floats, evidence: Evidence) -> float:
        cuts, caught, flagged = _sweep(lead, hits, evidence.weights)
        return float(cuts[(self.ratio * caught - (flagged - caught)).argmax()])


@dataclass
class MinimumRecall(_Flagging):
    """The fewest alerts that still catch a given share of the positive class.

    Args:
        minimum: The recall to expect on new rows.
    """

    minimum: _Share = 0.9

    def cut(self, lead: Floats, hits: Floats, evidence: Evidence) -> float:
        # A new row falls under the k-th lowest of n with probability k/(n + 1): Weibull's rule.
        cut = np.quantile(lead[hits > 0], 1 - self.minimum, method="weibull")
        return float(cut - 1e-9 * (1 + abs(cut)))


@dataclass
class MinimumPrecision(_Flagging):
    """The most positive rows that can be caught at a given precision.

    Args:
        minimum: The share of alerts that must be right.
    """

    minimum: _Share = 0.5

    def cut(self, lead: Floats, hits: Floats, evidence: Evidence) -> float:
        cuts, caught, flagged = (curve[1:] for curve in _sweep(lead, hits, evidence.weights))
        precision = caught / flagged
        if precision.max() < self.minimum:
            note(f"No cut reached a precision of {self.minimum:g}, so the most precise was used.")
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

    def cut(self, lead: Floats, hits: Floats, evidence: Evidence) -> float:
        cuts, _, flagged = _sweep(lead, hits, evidence.weights)
        return float(cuts[np.abs(flagged / flagged[-1] - self.share).argmin()])


def _sweep(lead: Floats, hits: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Cuts between the leads, from the top, with the positive rows and all rows above each."""
    levels, rank = np.unique(-lead, return_inverse=True)
    padded = np.concatenate([[levels[0] - 1e-6], levels, [levels[-1] + 1e-6]])
    caught, flagged = (np.append(0, np.bincount(rank, w).cumsum()) for w in (hits, weights))
    return -(padded[:-1] + padded[1:]) / 2, caught, flagged


THRESHOLDS = {
    component.name: component
    for component in (
        Component("threshold", "none", LargestOutput),
        Component("threshold", "gmean", BestGMean),
        Component("threshold", "f1", BestF1),
        Component("threshold", "cost", LeastCost),
        Component("threshold", "recall", MinimumRecall),
        Component("threshold", "precision", MinimumPrecision),
        Component("threshold", "budget", AlertBudget),
    )
}
