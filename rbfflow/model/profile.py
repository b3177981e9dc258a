"""How each feature was distributed in training, to measure later tables against."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import chdtrc, rel_entr

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.categories import category_counts
from rbfflow.data.rare import MIN_ROWS
from rbfflow.data.schema import Features, Schema

_MAX_ROWS = 20_000
_CUTS = 9
_MAX_LEVELS = 20
# Of many categories, one with fewer rows than this may be among the commonest by luck.
_MIN_LEVEL_ROWS = 10
# The rows' worth of training shares that is added to a table's, so that no bin of it is empty.
_PRIOR_ROWS = 5


@dataclass(frozen=True)
class Shift:
    """How far apart two sets of counts over the same bins are.

    Attributes:
        index: The population stability index, less what sampling alone adds to it on average.
        p_value: Of the G-test that both were drawn from one distribution.
    """

    index: float
    p_value: float

    @classmethod
    def between(cls, training: ArrayLike, later: ArrayLike) -> "Shift":
        """Compare the training counts with later counts over the same bins."""
        then, now = table = np.array([training, later], np.float64)
        expected = np.maximum(then, 0.5) / then.sum()
        found = (now + _PRIOR_ROWS * expected) / (now.sum() + _PRIOR_ROWS)
        index = np.sum((found - expected) * np.log(found / expected))
        noise = (np.count_nonzero(then) - 1) * (1 / (now.sum() + _PRIOR_ROWS) + 1 / then.sum())
        pooled = np.outer(table.sum(axis=1), then + now) / table.sum()
        statistic = max(0.0, 2 * rel_entr(table, pooled).sum())
        freedom = max(1, np.count_nonzero(then + now) - 1)
        return cls(max(0.0, float(index - noise)), float(chdtrc(freedom, statistic)))


@dataclass(frozen=True)
class Histogram:
    """One feature's training rows by bin. The last bin is for missing values.

    Attributes:
        cuts: The bins' edges: the deciles and the ends of a number, a duration or a text's length.
            For a date, only its earliest, since later tables have later dates.
        levels: A nominal feature's commonest categories, unless rare. All others share a bin.
        lone_share: The share of later rows that should have a category that the model lacks:
            one that training saw once or never (Good, 1953). None in format 1.
    """

    counts: Sequence[int]
    cuts: Sequence[float] | None = None
    levels: Sequence[str] | None = None
    lone_share: float | None = None

    @classmethod
    def of_numbers(cls, values: Floats) -> "Histogram":
        known = np.sort(values[~np.isnan(values)]).astype(np.float64)
        if not len(known):
            return cls([0, len(values)], cuts=[])
        # A code such as −999 would hardly swell the first decile, but fills a bin that was empty.
        least, most = _rounded(known[0], ROUND_FLOOR), _rounded(known[-1], ROUND_CEILING)
        cuts = [*_quantiles(known, _CUTS), np.nextafter(least, -np.inf), most]
        # If most rows have one value, such as 0, it takes the deciles, so the rest get their own.
        if 2 * len(rest := known[known != known[len(known) // 2]]) < len(known):
            cuts += _quantiles(rest, min(_CUTS, len(rest) // _MIN_LEVEL_ROWS))
        distinct = np.unique(cuts).tolist()
        return cls(_count_numbers(values, distinct).tolist(), cuts=distinct)

    @classmethod
    def of_dates(cls, seconds: Floats) -> "Histogram":
        known = seconds[~np.isnan(seconds)]
        cuts = [float(np.nextafter(known.min(), -np.inf))] if len(known) else []
        return cls(_count_numbers(seconds, cuts).tolist(), cuts=cuts)

    @classmethod
    def of_levels(cls, sample: pd.Categorical, whole: pd.Categorical) -> "Histogram":
        counts, everywhere = category_counts(sample), category_counts(whole)
        lone = int(everywhere[everywhere <= 2].sum())
        common = np.argsort(-counts, kind="stable")[:_MAX_LEVELS]
        levels = sorted(sample.categories[common[counts[common] >= MIN_ROWS]].tolist())
        return cls(_count_levels(sample, levels).tolist(), None, levels, lone / len(whole))

    def count(self, column: Any) -> Ints:
        """Count another table's rows by bin, from a column of its `Features`."""
        if isinstance(column, pd.Categorical):
            return _count_levels(column, self.levels or [])
        return _count_numbers(_as_numbers(column), self.cuts or [])

    def shift(self, counts: Ints) -> Shift:
        """Measure how far another table's counts are from training's."""
        table = np.array([self.counts, counts])
        if self.levels is not None:
            lucky = np.flatnonzero(table[0, :-2] < min(_MIN_LEVEL_ROWS, table[0, -2]))
            table[:, -2] += table[:, lucky].sum(axis=1)
            table = np.delete(table, lucky, axis=1)
        return Shift.between(*table)


def profile_of(features: Features, schema: Schema, seed: int) -> dict[str, Histogram]:
    """Build each feature's histogram from a sample of the rows."""
    sample = features
    if len(features) > _MAX_ROWS:
        rows = np.random.default_rng(seed).choice(len(features), _MAX_ROWS, replace=False)
        sample = features.take(np.sort(rows))

    def histogram(name: str) -> Histogram:
        rule, column = schema.rules[name], sample.column(name)
        if rule.kind == "nominal":
            return Histogram.of_levels(column, features.column(name))
        if rule.kind == "date" and not rule.duration:
            return Histogram.of_dates(column)
        return Histogram.of_numbers(_as_numbers(column))

    return {name: histogram(name) for name in features.kinds}


def _quantiles(ordered: Floats, count: int) -> list[float]:
    """Return edges that part sorted values evenly."""
    cuts = ordered[len(ordered) * np.arange(1, count + 1) // (count + 1)]
    # With every other edge just below its value, a common value gets a bin of its own.
    cuts[::2] = np.nextafter(cuts[::2], -np.inf)
    return cuts.tolist()


def _rounded(value: float, direction: str) -> float:
    """Round to two digits, so that no row's own value is stored."""
    return float(Context(2, direction).create_decimal(repr(float(value))))


def _as_numbers(column: Any) -> Floats:
    """Return a column's numbers, or the length of each of its texts."""
    if column.dtype != object:
        return np.asarray(column)
    return np.array([len(text) or np.nan for text in column], np.float64)


def _count_numbers(values: Floats, cuts: Sequence[float]) -> Ints:
    bins = np.where(np.isnan(values), len(cuts) + 1, np.searchsorted(cuts, values))
    return np.bincount(bins, minlength=len(cuts) + 2)


def _count_levels(column: pd.Categorical, levels: Sequence[str]) -> Ints:
    places = {level: place for place, level in enumerate(levels)}
    bins = [places.get(level, len(levels)) for level in column.categories.tolist()]
    return np.bincount(np.array([*bins, len(levels) + 1])[column.codes], minlength=len(levels) + 2)
