"""Measure how well one column alone predicts a class, without fitting a network.

The column is divided into bins, and a row is predicted to be of the class that is most common in
its bin among the rows of other folds.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.tree import DecisionTreeClassifier

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.dataset import Dataset
from rbfflow.data.rare import MIN_ROWS
from rbfflow.data.sampling import balanced_sample
from rbfflow.data.schema import Features, Texts
from rbfflow.model.text import words_of

MIN_CLASS_ROWS = 5
# Balanced accuracies. A column that is right on 90% of rows measures 85% in a small table.
STRONG, CERTAIN = 0.85, 0.98
_SCREENED_ROWS = 6_000
_FOLDS = 5
_BINS_PER_CLASS = 6


@dataclass(frozen=True)
class Accuracy:
    """A balanced accuracy with its standard error."""

    value: float
    error: float

    def reaches(self, level: float) -> bool:
        """Test for this level, allowing for the error: with few rows, luck could reach it."""
        return self.value >= level and self.value - 2 * self.error >= max(level - 0.1, 0.55)


@dataclass(frozen=True, eq=False)
class ScreenedRows:
    """A class-balanced sample of the rows, without the classes that are too small to judge.

    Attributes:
        rows: Their positions in the data set.
        folds: Each row's fold. A group's rows share one.
    """

    dataset: Dataset
    rows: Ints
    y: Ints
    labels: list[str]
    folds: Ints

    @classmethod
    def of(cls, dataset: Dataset) -> "ScreenedRows | None":
        rng, y = np.random.default_rng(0), pd.factorize(dataset.y)[0]
        judged = np.flatnonzero(np.bincount(y)[y] >= MIN_CLASS_ROWS)
        rows = judged[balanced_sample(y[judged], _SCREENED_ROWS, rng)]
        y, labels = pd.factorize(dataset.y.iloc[rows], sort=True)
        groups = pd.factorize(rows if dataset.groups is None else dataset.groups.iloc[rows])[0]
        folds = rng.permutation(len(rows))[groups] % _FOLDS
        return cls(dataset, rows, y, list(labels), folds) if len(labels) > 1 else None

    @cached_property
    def features(self) -> Features:
        return self.dataset.typed.take(self.rows)

    def accuracy(self, bins: Ints, only: int | None = None) -> Accuracy:
        """Cross-validate how well the bins predict the class, or `only` one against the rest."""
        y = self.y if only is None else (self.y == only).astype(int)
        sizes = np.bincount(y)
        # Only the pairs of a bin and a class that occur, since all pairs could be millions.
        pairs, pair = np.unique(bins * len(sizes) + y, return_inverse=True)
        _, starts, bin_of = np.unique(pairs // len(sizes), return_index=True, return_inverse=True)
        totals = self._in_other_folds(y).clip(min=1)[:, pairs % len(sizes)]
        shares = self._in_other_folds(pair) / totals
        best = np.maximum.reduceat(shares, starts, axis=1)[:, bin_of]
        leaders = np.add.reduceat(shares == best, starts, axis=1, dtype=int)[:, bin_of]
        credit = (shares == best) / np.where(best > 0, leaders, len(sizes))
        right = np.bincount(y, credit[self.folds, pair])
        cautious = (right + 1) / (sizes + 2)
        error = np.sqrt((cautious * (1 - cautious) / sizes).sum()) / len(sizes)
        return Accuracy(float((right / sizes).mean()), float(error))

    def _in_other_folds(self, codes: Ints) -> Ints:
        """Count the rows outside each fold that have each code, as (folds, codes)."""
        width = codes.max() + 1
        counts = np.bincount(self.folds * width + codes, minlength=_FOLDS * width)
        return np.bincount(codes) - counts.reshape(_FOLDS, width)

    def quantile_bins(self, values: Floats) -> Ints:
        """Bin numbers by class-balanced quantiles. Missing values get a bin of their own."""
        distinct, codes = np.unique(values, return_inverse=True)
        weights = np.bincount(codes, 1 / np.bincount(self.y)[self.y])
        bins = ((weights.cumsum() - weights / 2) * _BINS_PER_CLASS).astype(int)
        return np.where(np.isnan(distinct), 0, bins + 1)[codes]

    def bins(self, name: str) -> tuple[Ints, list[str]]:
        """Bin a feature of any kind. Return the bins and, for a text, the words that make them."""
        kind, values = self.features.kinds[name], self.features.column(name)
        if kind == "text":
            return _marker_words(values, self.y)
        return pd.factorize(values.codes)[0] if kind == "nominal" else self.best_bins(values), []

    def best_bins(self, values: Floats) -> Ints:
        """Bin numbers by quantiles or, if those come close to a leak, by a decision tree."""
        bins = self.quantile_bins(values)
        if not STRONG - 0.1 <= (coarse := self.accuracy(bins).value) < CERTAIN:
            return bins
        ranks, predicted = np.unique(values, return_inverse=True)[1][:, None], np.empty_like(self.y)
        tree = DecisionTreeClassifier(max_leaf_nodes=len(self.labels), class_weight="balanced")
        for held in (self.folds == fold for fold in np.unique(self.folds)):
            predicted[held] = tree.fit(ranks[~held], self.y[~held]).predict(ranks[held])
        return predicted if self.accuracy(predicted).value > coarse else bins


def _marker_words(texts: Texts, y: Ints) -> tuple[Ints, list[str]]:
    """Bin texts by whether they hold the one word that best marks each class.

    Return the bins and those words. A legitimate text needs many words to predict the class.
    """
    documents = [sorted(set(words_of(text))) or [""] for text in texts]
    codes, words = pd.factorize(np.array(list(chain.from_iterable(documents)), dtype=object))
    rows = np.repeat(np.arange(len(texts)), [len(document) for document in documents])
    shares = csr_array((1 / np.bincount(y)[y[rows]], (y[rows], codes))).toarray()
    # A report names the words, so they must not be rare.
    leads = (shares - shares.mean(axis=0)) * (common := np.bincount(codes) >= MIN_ROWS)
    if not common.any():
        return np.zeros(len(texts), int), []
    marks = np.abs(leads[:1]).argmax(axis=1) if len(shares) == 2 else leads.argmax(axis=1)
    marks = np.where(common[marks], marks, common.argmax())
    held = [np.bincount(rows[codes == mark], minlength=len(texts)) for mark in marks]
    return np.unique(held, axis=1, return_inverse=True)[1].ravel(), list(words[np.unique(marks)])
