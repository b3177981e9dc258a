"""The encodings that are learned from the labels, as cross-fitted log-odds of the target.

They serve categories, recurring numbers, periods of time, pairs of features and text. Tests
against chance choose those that are worth a column.
"""

import math
import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, combinations, count

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import logit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from rbfflow.data.arrays import Bools, Floats, Ints
from rbfflow.data.rare import MIN_ROWS
from rbfflow.data.sampling import balanced_sample
from rbfflow.data.schema import Features, Texts, names_of
from rbfflow.model.terms import CALENDAR_PARTS, DAY, HOUR, Crossing, Key, Scaling, cells_of
from rbfflow.model.text import Vocabulary, count_terms, hash_term, lengths, place_finder, tf_idf
from rbfflow.training.splits import Fold, partition
from rbfflow.training.training_set import TrainingSet

# Pairs: the features that are tried, the pairs that are kept, and the cells of each and of all.
_MAX_KEYS = 12
_MAX_PAIRS = 40
_MAX_CELLS, _MAX_ALL_CELLS = 20_000, 100_000
# Units combine up to this many one-hot columns well by themselves.
_FEW_CATEGORIES = 8
# A number's value must predict more than which of this many quantile bins it is in.
_NUMBER_BINS = 32
_TESTED_ROWS = 50_000
_PERIODS = (DAY, 4 * HOUR, HOUR)
# A day must predict more than which of about this many stretches of time it is in.
_ERAS = 20
# A cycle is compared between the two halves of the period in this many bins.
_PHASES = 12
_MIN_RECURRENCE, _MIN_SEASONAL_COSINE = 2, 0.6
# In standard deviations of what chance gives. Dozens of pairs are tried.
_MIN_PERIOD_EXCESS, _MIN_EXCESS = 3, 4.5

# Text: the size of the vocabulary, and of the sample that it is fitted on.
_MAX_TERMS = 20_000
_MAX_TEXTS = 40_000
_MAX_CHARACTERS = 10_000_000
_MAX_WEIGHTS = 200_000
_MIN_TEXTS_PER_TERM = 3
# A word has about ten runs of letters, which at full weight would drown it.
_RUN_WEIGHT = 0.35
_BLOCK_TEXTS = 20_000


@dataclass(frozen=True, eq=False)
class CrossFitting:
    """Target encoding that gives each training row a value learned from the other folds' rows.

    Attributes:
        spread: What a unit of log-odds comes to in an encoded column.
    """

    training_set: TrainingSet
    seed: int
    spread: float

    @cached_property
    def folds(self) -> list[Fold]:
        return partition(self.training_set.y, self.training_set.dependence, self.seed)

    @cached_property
    def weights(self) -> Floats:
        """The rows' weights, at a mean of 1 in each class."""
        y, weights = self.training_set.y, self.training_set.sample_weight
        if weights is None:
            return np.ones(len(y))
        return weights * (self.training_set.counts / np.bincount(y, weights))[y]

    @property
    def width(self) -> int:
        """Two classes need one column, and more need one each."""
        classes = len(self.training_set.classes)
        return 1 if classes == 2 else classes

    def encode(self, codes: Ints, size: int, strata: Ints | None = None) -> tuple[Floats, Floats]:
        """Return the log-odds of each of `size` codes, and each row's cross-fitted log-odds.

        They are against the whole, or against what the rows' `strata` would lead one to expect.
        """
        crossed = np.zeros((len(codes), self.width))
        for fold in self.folds:
            weights = self.weights.copy()
            weights[fold.held_out] = 0
            # As in the stored table, a code of one row counts as the last: that of all others.
            known = np.bincount(codes[fold.train], minlength=size) > 1
            pooled = np.where(known[codes], codes, size - 1)
            table = self._log_odds(pooled, size, strata, weights)
            crossed[fold.held_out] = table[pooled[fold.held_out]]
        return self._log_odds(codes, size, strata, self.weights) * bool(self.folds), crossed

    def log_counts(self, codes: Ints, size: int) -> tuple[Floats, Floats]:
        """Return how common each code is, and each row's own by the other folds' rows.

        The last code is that of new categories, which count as the rarest do.
        """

        def among(rows: Ints) -> Floats:
            counts = np.bincount(rows, minlength=size) * (len(codes) / len(rows))
            return self.spread / 2 * np.log(np.append(counts[:-1], 0).clip(2) / 2)

        crossed = np.zeros(len(codes))
        for fold in self.folds:
            crossed[fold.held_out] = among(codes[fold.train])[codes[fold.held_out]]
        return among(codes), crossed

    def crossing(self, keys: tuple[Key, ...]) -> tuple[Crossing, Floats]:
        """Encode the keys' commonest combinations. All others, seen or not, count as one."""
        codes, cells = pd.factorize(cells_of(keys, self.training_set.features), sort=True)
        rows = np.bincount(codes)
        common = np.argsort(-rows, kind="stable")[:_MAX_CELLS]
        # The value of a single row's combination would be that row's label.
        # A number is stored in the clear, so it must not be rare.
        is_number = self.training_set.features.kinds[keys[0].name] == "numeric"
        kept = np.sort(common[rows[common] >= (MIN_ROWS if is_number else 2)])
        places = np.full(len(cells), len(kept))
        places[kept] = np.arange(len(kept))
        table, crossed = self.encode(
            places[codes], len(kept) + 1, _lasting_part(keys, self.training_set.features)
        )
        return Crossing(keys, cells[kept], table.astype(np.float32)), crossed

    def _log_odds(self, codes: Ints, size: int, strata: Ints | None, weights: Floats) -> Floats:
        totals = self.training_set.counts
        expected = prior = totals / totals.sum()
        if strata is not None:
            shares = self._shares(strata, int(strata.max()) + 1, prior, weights)
            sums = np.array([np.bincount(codes, weights * k[strata], size) for k in shares.T]).T
            sums += 1e-6 * prior
            expected = sums / sums.sum(axis=1, keepdims=True)
        log_odds = logit(self._shares(codes, size, expected, weights)) - logit(expected)
        return self.spread * log_odds[:, -self.width :]

    def _shares(self, codes: Ints, size: int, prior: Floats, weights: Floats) -> Floats:
        """Return each class's share of each code's rows, shrunk toward the prior."""
        y, totals = self.training_set.y, self.training_set.counts
        counts = np.bincount(codes * len(totals) + y, weights, size * len(totals)).reshape(size, -1)
        smoothing = _smoothing(totals.min() / totals.sum())
        return (counts + smoothing * prior) / (counts.sum(axis=1, keepdims=True) + smoothing)


def _smoothing(rarest_share: float) -> float:
    """Return the rows at which a category's own rate counts half: enough to expect a rare one."""
    return max(10.0, 1 / rarest_share)


def _lasting_part(keys: tuple[Key, ...], features: Features) -> Ints | None:
    """Number what recurs of combinations that have a date: the other key, and the time of day.

    Later rows are in no known cell, so the network must learn that part from other columns.
    """
    if not any(features.kinds[key.name] == "date" for key in keys):
        return None
    parts = [key.codes(features) % (DAY // int(key.step) if key.step else 2**31) for key in keys]
    return pd.factorize(parts[0].astype(np.int64) * 2**31 + parts[-1])[0]


def recurs(part: str, seconds: Floats, hits: Floats) -> bool:
    """Test whether the rate follows this calendar part alike in both halves of the period."""
    seconds, hits = seconds[~np.isnan(seconds)], hits[~np.isnan(seconds)]
    values, late = CALENDAR_PARTS[part](seconds), seconds > (seconds.min() + seconds.max()) / 2
    phases = ((values - values.min()) / np.ptp(values) * (_PHASES - 1)).round().astype(int)
    # A trend would look alike in both halves too.
    first, second = (_by_phase(phases[h], _detrended(seconds[h], hits[h])) for h in (late, ~late))
    z = first @ second / np.sqrt((first * second != 0).sum().clip(1))
    # Each half may hold just one year, whose accidents are as strong as any season.
    least = _MIN_SEASONAL_COSINE if part == "day of the year" else 0
    alike = first @ second > least * np.linalg.norm(first) * np.linalg.norm(second)
    return bool(z > _MIN_RECURRENCE and alike)


def _detrended(seconds: Floats, hits: Floats) -> Floats:
    time, residuals = seconds - seconds.mean(), hits - hits.mean()
    return residuals - time * (time @ residuals) / max(time @ time, 1)


def _by_phase(phases: Ints, residuals: Floats) -> Floats:
    """Sum the residuals of each phase, as a z-score."""
    sums, rows = (np.bincount(phases, weights, _PHASES) for weights in (residuals, None))
    return sums / np.sqrt(rows * residuals.var() + 1e-9)


def predictive_periods(name: str, features: Features, hits: Floats) -> list[Key]:
    """Choose a date's day and shorter periods, each if it predicts more than the longer one.

    It must also predict more than the calendar, which the network has without it.
    """
    seconds = np.nan_to_num(features.column(name))
    longer = np.searchsorted(np.quantile(seconds, np.linspace(0, 1, _ERAS)[1:-1]), seconds)
    cycles = [CALENDAR_PARTS[part](seconds).astype(int) for part in ("hour", "weekday")]
    chosen = []
    for key in (Key(name, step=step) for step in _PERIODS):
        codes = pd.factorize(key.codes(features))[0]
        if _excess(codes, [*cycles, longer], hits) > _MIN_PERIOD_EXCESS:
            chosen.append(key)
            longer = codes
    return chosen


def predictive_categories(keys: list[Key], features: Features, hits: Floats) -> list[Key]:
    """Choose the one-hot features whose many categories predict, to sum each up in one column."""
    many = (key for key in keys if key.levels and len(key.levels.levels) > _FEW_CATEGORIES)
    return [key for key in many if _excess(key.codes(features), [], hits) > _MIN_EXCESS]


def predictive_values(features: Features, hits: Floats) -> list[Key]:
    """Choose the numbers whose exact values predict more than their size does, as tariffs may."""
    some, chosen = slice(None, None, 1 + len(hits) // _TESTED_ROWS), []
    for name, column in zip(names_of(features.kinds, "numeric"), features.numeric.T, strict=True):
        known = ~np.isnan(column[some])
        numbers = column[some][known]
        values, rows = np.unique(numbers, return_counts=True)
        if len(values) > _NUMBER_BINS and rows[rows >= MIN_ROWS].sum() > len(numbers) / 20:
            codes, bins = values.searchsorted(numbers), rows.cumsum() * _NUMBER_BINS // len(numbers)
            if _excess(codes, [bins[codes]], hits[some][known]) > _MIN_EXCESS:
                gap = max(np.median(np.diff(values)), abs(values[rows >= MIN_ROWS]).max() / 2**20)
                # Round numbers must not lie at the edge of a step, where rounding would move them.
                chosen.append(Key(name, step=float(gap) / math.e))
    return chosen


def predictive_pairs(
    keys: list[Key], features: Features, hits: Floats, many: int
) -> list[tuple[Key, ...]]:
    """Choose the pairs of keys that predict most beyond what the two do separately.

    Units can combine one-hot columns by themselves, so one key must have over `many` categories.
    """
    codes = {key: pd.factorize(key.codes(features))[0] for key in keys}
    sizes = {key: int(column.max()) + 1 for key, column in codes.items()}
    largest = sorted(keys, key=lambda key: -sizes[key])[:_MAX_KEYS]
    strengths, stored = {}, {}
    smoothing = _smoothing(min(hits.mean(), 1 - hits.mean()))
    for pair in combinations(largest, 2):
        first, second = pair
        if sizes[first] > many and sizes[second] > 1 and first.name != second.name:
            cells = pd.factorize(codes[first] * sizes[second] + codes[second])[0]
            strengths[pair] = _excess(cells, [codes[first], codes[second]], hits, smoothing)
            stored[pair] = min(int(np.count_nonzero(np.bincount(cells) > 1)), _MAX_CELLS)
    # The test is weak on small cells, so each pair that passes it brings the next best along.
    passed = sum(strength > _MIN_EXCESS for strength in strengths.values())
    ranked = sorted(strengths, key=lambda pair: -strengths[pair])[: min(2 * passed, _MAX_PAIRS)]
    totals = zip(ranked, accumulate(stored[pair] for pair in ranked), strict=True)
    return [pair for pair, n in totals if n <= _MAX_ALL_CELLS]


def _excess(cells: Ints, known: list[Ints], hits: Floats, smoothing: float = 0) -> float:
    """Measure how alike the rows of a cell are beyond the known codes' effects, as a z-score.

    Those effects are shrunk by `smoothing` rows. Else a small category's would absorb its cells'.
    """
    residuals, effects = hits - hits.mean(), np.zeros((len(known), len(hits)))
    for codes, effect in [*zip(known, effects, strict=True)] * 2:
        residuals += effect
        means = np.bincount(codes, residuals) / (np.bincount(codes) + smoothing).clip(1)
        effect[:] = means[codes]
        residuals -= effect
    squared = residuals * residuals
    sizes, squares = np.bincount(cells).clip(1), np.bincount(cells, squared)
    products = (np.bincount(cells, residuals) ** 2 - squares) / sizes
    variance = 2 * ((squares**2 - np.bincount(cells, squared * squared)) / sizes**2).sum()
    return float(products.sum() / np.sqrt(max(variance, 1e-12)))


def fit_vocabulary(
    name: str, fitting: CrossFitting, scale: Callable[[Floats], Scaling]
) -> tuple[Vocabulary, Floats]:
    """Fit a text column's vocabulary, and encode each row with weights fitted without it."""
    texts, y = fitting.training_set.features.column(name), fitting.training_set.y
    length = lengths(texts)
    size = min(_MAX_TEXTS, int(_MAX_CHARACTERS / np.exp(length).mean()))
    sample = balanced_sample(y, size, np.random.default_rng(fitting.seed))
    terms, rarity, X = _common_terms(texts[sample], min(_MAX_TERMS, _MAX_WEIGHTS // fitting.width))

    def regress(rows: Bools) -> Floats:
        return _regress(X[rows], y[sample[rows]], fitting.weights[sample[rows]], fitting.width)

    weights, scores = regress(np.ones(len(sample), bool)), np.zeros((len(y), fitting.width))
    for fold in fitting.folds:
        held = np.isin(sample, fold.held_out)
        scores[sample[held]] = X[held] @ regress(~held)

    place_of = place_finder(terms)
    rest = np.setdiff1d(np.arange(len(y)), sample)
    for block in np.array_split(rest, 1 + len(rest) // _BLOCK_TEXTS):
        counts = count_terms(texts[block], place_of, lambda: len(terms))
        scores[block] = tf_idf(counts, rarity) @ weights
    numbers = np.column_stack([scores, length])
    scaling = scale(numbers)
    return Vocabulary((name,), terms, rarity, weights, scaling, marks=True), scaling.scaled(numbers)


def _common_terms(texts: Texts, most: int) -> tuple[tuple[str, ...], Floats, csr_array]:
    """Return the commonest terms, the rare among them hashed, their rarity, and the TF-IDF."""
    places: dict[str, int] = defaultdict(count().__next__)
    counts = count_terms(texts, places.__getitem__, lambda: len(places))
    frequency = np.bincount(counts.indices, minlength=len(places))
    common = np.argsort(-frequency, kind="stable")[:most]
    common = common[frequency[common] >= _MIN_TEXTS_PER_TERM]
    every, stored = list(places), {}
    for place, term in ((place, every[place]) for place in common.tolist()):
        if frequency[place] >= MIN_ROWS:
            stored[term] = place
        # Runs of letters are so few that all could be tried, and then joined into a name.
        elif not term.startswith("~"):
            stored[hash_term(term)] = place
    # In the order of first use, the terms would spell out the first texts.
    terms = sorted(stored)
    common = np.array([stored[term] for term in terms], int)
    rarity = (1 + np.log((1 + len(texts)) / (1 + frequency[common]))).astype(np.float32)
    rarity[np.array([term.startswith("~") for term in terms], bool)] *= _RUN_WEIGHT
    return tuple(terms), rarity, tf_idf(counts[:, common], rarity)


def _regress(X: csr_array, y: Ints, sample_weight: Floats, width: int) -> Floats:
    """Fit logistic weights of shape (terms, width). The network supplies the intercept."""
    weights, classes = np.zeros((X.shape[1], max(width, 2)), np.float32), np.unique(y)
    if X.nnz and len(classes) > 1:
        stretch = _contrasts(X, (y[:, None] == classes) * sample_weight[:, None])
        X = csr_array(
            ((X.data * stretch[X.indices]).astype(np.float32), X.indices, X.indptr), X.shape
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fitted = LogisticRegression(max_iter=30).fit(X, y, sample_weight).coef_.T
        weights[:, classes[-fitted.shape[1] :]] = stretch[:, None] * fitted
    return weights[:, -width:]


def _contrasts(X: csr_array, targets: Floats) -> Floats:
    """Measure how unevenly the classes use each term, by which its penalty is lightened."""
    counts = 1 + csr_array((np.ones(X.nnz), X.indices, X.indptr), X.shape).T @ targets
    contrasts = np.sqrt(np.log(counts / counts.sum(axis=0)).std(axis=1)) + 1e-6
    return contrasts / contrasts.mean()
