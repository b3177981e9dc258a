"""Levels as their log-odds, cross-fitted, and the pairs of levels that are worth encoding so."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import logit

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.features import Features
from rbfflow.model.terms import Crossing, Key, cells_of
from rbfflow.training.splits import Dependence, Fold, inner_splits
from rbfflow.training.training_set import TrainingSet

_MAX_KEYS = 12
_MAX_PAIRS = 4
# In standard deviations of what chance gives. Dozens of pairs are tried.
_MIN_INTERACTION = 6


@dataclass(frozen=True, eq=False)
class CrossFitting:
    """Encodings that read the labels give a training row a value learned from other rows.

    Attributes:
        spread: What a unit of log-odds comes to in an encoded column.
    """

    training_set: TrainingSet
    seed: int
    spread: float

    @cached_property
    def folds(self) -> list[Fold]:
        # Time folds would leave the earliest rows without a value, so only groups are kept to.
        groups = Dependence(self.training_set.dependence.groups)
        return inner_splits(self.training_set.y, groups, self.seed, every=True)

    @property
    def width(self) -> int:
        """Two classes need one column, and more need one each."""
        classes = len(self.training_set.classes)
        return 1 if classes == 2 else classes

    def encode(self, codes: Ints, size: int) -> tuple[Floats, Floats]:
        """The log-odds of each of `size` codes against the whole, and the training rows' own."""
        y, classes = self.training_set.y, len(self.training_set.classes)

        def count(rows: Ints | slice) -> Ints:
            cells = codes[rows] * classes + y[rows]
            return np.bincount(cells, minlength=size * classes).reshape(size, classes)

        counts, crossed = count(slice(None)), np.zeros((len(y), self.width))
        for fold in self.folds:
            crossed[fold.held_out] = self._log_odds(counts - count(fold.held_out))[
                codes[fold.held_out]
            ]
        return self._log_odds(counts) * bool(self.folds), crossed

    def crossing(self, keys: tuple[Key, ...]) -> tuple[Crossing, Floats]:
        codes, cells = pd.factorize(cells_of(keys, self.training_set.features), sort=True)
        table, crossed = self.encode(codes, len(cells) + 1)
        return Crossing(keys, cells, table.astype(np.float32)), crossed

    def _log_odds(self, counts: Ints) -> Floats:
        totals = self.training_set.counts
        # A level is believed once it is large enough to expect a row of the rarest class.
        prior, smoothing = totals / totals.sum(), max(10.0, totals.sum() / totals.min())
        shares = (counts + smoothing * prior) / (counts.sum(axis=1, keepdims=True) + smoothing)
        return self.spread * (logit(shares) - logit(prior))[:, -self.width :]


def telling_pairs(
    keys: list[Key], features: Features, hits: Floats, many: int
) -> list[tuple[Key, ...]]:
    """The pairs whose cells differ most from what the two keys give separately.

    Units can combine two one-hot columns by themselves, so one key must have over `many` levels.
    """
    codes = {key: pd.factorize(key.codes(features))[0] for key in keys}
    sizes = {key: int(column.max()) + 1 for key, column in codes.items()}
    largest = sorted(keys, key=lambda key: -sizes[key])[:_MAX_KEYS]
    strengths = {
        (first, second): _interaction(codes[first], codes[second], hits)
        for first, second in combinations(largest, 2)
        if sizes[first] > many and sizes[second] > 1 and first.name != second.name
    }
    ranked = sorted(strengths, key=lambda pair: -strengths[pair])[:_MAX_PAIRS]
    return [pair for pair in ranked if strengths[pair] > _MIN_INTERACTION]


def _interaction(first: Ints, second: Ints, hits: Floats) -> float:
    """How alike two rows of one cell are beyond each key's own effect, as a z-score."""
    residuals = hits - hits.mean()
    for codes in (first, second, first, second):
        residuals = residuals - (np.bincount(codes, residuals) / np.bincount(codes))[codes]
    cells = pd.factorize(first * (second.max() + 1) + second)[0]
    sizes, squares = np.bincount(cells), np.bincount(cells, residuals**2)
    products = (np.bincount(cells, residuals) ** 2 - squares) / sizes
    variance = 2 * ((squares**2 - np.bincount(cells, residuals**4)) / sizes**2).sum()
    return float(products.sum() / np.sqrt(max(variance, 1e-12)))
