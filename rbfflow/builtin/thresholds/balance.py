"""Decision rules that treat every class alike."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator

from rbfflow.plugin import Floats, Ints, ValidationScores

_BINS = 256
_MAX_CLASSES_SHIFTED_TWICE = 100


@dataclass
class LargestOutput(BaseEstimator):
    """The largest raw output wins, as in the papers."""

    symmetric: ClassVar[bool] = True
    thread_safe: ClassVar[bool] = True

    def offsets(self, validation: ValidationScores, positive: int) -> Floats:
        return np.zeros(len(validation.counts))


@dataclass
class BestGMean(BaseEstimator):
    """The best geometric mean of the per-class recalls.

    With few minority rows the exact G-mean is a staircase whose top step is mostly luck, so each
    row counts as a sigmoid of its distance from the threshold. Many classes shift in turn.
    """

    symmetric: ClassVar[bool] = True
    thread_safe: ClassVar[bool] = True

    def offsets(self, validation: ValidationScores, positive: int) -> Floats:
        offsets = np.zeros(len(validation.counts))
        rounds = 2 if len(offsets) <= _MAX_CLASSES_SHIFTED_TWICE else 1
        turns = [positive] if len(offsets) == 2 else [*np.flatnonzero(validation.sampled)] * rounds
        outputs, every = validation.outputs + offsets, np.arange(len(validation.y))
        first, second = _best_two(outputs)
        for shifted in turns:
            rival = np.where(first == shifted, second, first)
            lead = outputs[:, shifted] - outputs[every, rival]
            offsets[shifted] -= self._cut(validation, lead, rival, shifted)
            outputs[:, shifted] = validation.outputs[:, shifted] + offsets[shifted]
            # Ranking every row again at each turn would take time in the square of the classes.
            moved = (first == shifted) | (outputs[:, shifted] >= outputs[every, second])
            first[moved], second[moved] = _best_two(outputs[moved])
        return offsets

    @staticmethod
    def _cut(validation: ValidationScores, lead: Floats, rival: Ints, shifted: int) -> float:
        """Find one class's threshold. `lead` is its output less that of each row's `rival`."""
        y, own = validation.y, validation.y == shifted
        # Recalls compare rows within a class, so each class's weights get a mean of 1.
        weights = validation.weights * (validation.sampled / validation.counts)[y]
        low, high = np.quantile(lead[~own], 0.05), np.quantile(lead[own], 0.95)
        if high <= low:
            return 0.0
        # Each side's sigmoid narrows with its own rows, as a kernel density's bandwidth does.
        sizes = np.array([w.sum() ** 2 / (w @ w) for w in (weights[own], weights[~own])])
        softness = (high - low) / (11 * sizes**0.2)
        margin = 4 * softness.max()
        cuts, step = np.linspace(low - margin, high + margin, _BINS, retstep=True)
        bins = np.rint((lead.clip(cuts[0], cuts[-1]) - cuts[0]) / step).astype(int)
        # A row that a third class beats is wrong wherever this threshold lies.
        at_stake = own | (rival == y)
        rows = np.bincount(y * _BINS + bins, weights * at_stake, len(validation.counts) * _BINS)
        rows = rows.reshape(-1, _BINS)
        heights = cuts[:, None] - cuts
        right = rows @ expit(-heights / softness[1])
        right[shifted] = rows[shifted] @ expit(heights / softness[0])
        return float(cuts[np.log(right + 1e-3).sum(axis=0).argmax()])


def _best_two(outputs: Floats) -> tuple[Ints, Ints]:
    first = outputs.argmax(axis=1)
    others = np.where(first[:, None] == np.arange(outputs.shape[1]), -np.inf, outputs)
    return first, others.argmax(axis=1)
