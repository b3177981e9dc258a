"""Decision rules that treat every class alike."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator

from rbfflow.plugin import Floats, ValidationScores

_BINS = 256


@dataclass
class LargestOutput(BaseEstimator):
    """The largest raw output wins, as in the papers."""

    def offsets(self, validation: ValidationScores, positive: int) -> Floats:
        return np.zeros(len(validation.counts))


@dataclass
class BestGMean(BaseEstimator):
    """The best geometric mean of the per-class recalls.

    With few minority rows the exact G-mean is a staircase whose top step is mostly luck, so each
    row counts as a sigmoid of its distance from the cut. Many classes are shifted in turn.
    """

    def offsets(self, validation: ValidationScores, positive: int) -> Floats:
        offsets = np.zeros(len(validation.counts))
        turns = [positive] if len(offsets) == 2 else [*np.flatnonzero(validation.sampled)] * 2
        for shifted in turns:
            offsets[shifted] -= self._cut(validation, validation.outputs + offsets, shifted)
        return offsets

    @staticmethod
    def _cut(validation: ValidationScores, outputs: Floats, shifted: int) -> float:
        y, own = validation.y, validation.y == shifted
        others = outputs.copy()
        others[:, shifted] = -np.inf
        lead = outputs[:, shifted] - others.max(axis=1)
        # Recalls compare rows within a class, so each class's weights get a mean of 1.
        weights = validation.weights * (validation.sampled / validation.counts)[y]
        low, high = np.quantile(lead[~own], 0.05), np.quantile(lead[own], 0.95)
        if high <= low:
            return 0.0
        # It narrows with the rows as a kernel density's bandwidth does.
        fewest = min(weights[side].sum() ** 2 / (weights[side] ** 2).sum() for side in (own, ~own))
        softness = (high - low) / (11 * fewest**0.2)
        cuts, step = np.linspace(low - 4 * softness, high + 4 * softness, _BINS, retstep=True)
        bins = np.rint((lead.clip(cuts[0], cuts[-1]) - cuts[0]) / step).astype(int)
        # A row that a third class beats is wrong wherever this cut lies.
        at_stake = own | (others.argmax(axis=1) == y)
        rows = np.bincount(y * _BINS + bins, weights * at_stake, len(validation.counts) * _BINS)
        rows = rows.reshape(-1, _BINS)
        above = rows @ expit((cuts[:, None] - cuts) / softness)
        right = rows.sum(axis=1, keepdims=True) - above
        right[shifted] = above[shifted]
        return float(cuts[np.log(right + 1e-3).sum(axis=0).argmax()])
