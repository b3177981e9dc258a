"""How each feature was distributed in training, to measure later tables against."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.features import Features, names_of

_MAX_ROWS = 20_000
_CUTS = 9
_MAX_LEVELS = 20
# The rows' worth of training shares that is added to a table's, so that no bin of it is empty.
_PRIOR_ROWS = 5


@dataclass(frozen=True)
class Histogram:
    """One feature's training rows by bin. The last bin is for missing values.

    Attributes:
        cuts: For a numeric feature, its deciles.
        levels: For a nominal one, its commonest levels. All others share a bin.
    """

    counts: Sequence[int]
    cuts: Sequence[float] | None = None
    levels: Sequence[str] | None = None

    @classmethod
    def of_numbers(cls, values: Floats) -> "Histogram":
        known = np.sort(values[~np.isnan(values)]).astype(np.float64)
        cuts = known[len(known) * np.arange(1, _CUTS + 1) // (_CUTS + 1)] if len(known) else known
        # With every other cut just below its value, a common value gets a bin of its own.
        cuts[::2] = np.nextafter(cuts[::2], -np.inf)
        distinct = np.unique(cuts).tolist()
        return cls(_count_numbers(values, distinct).tolist(), cuts=distinct)

    @classmethod
    def of_levels(cls, column: pd.Categorical) -> "Histogram":
        counts = np.bincount(column.codes[column.codes >= 0], minlength=len(column.categories))
        common = np.argsort(-counts, kind="stable")[:_MAX_LEVELS]
        levels = sorted(column.categories[common[counts[common] > 1]].tolist())
        return cls(_count_levels(column, levels).tolist(), levels=levels)

    def shift(self, column: Floats | pd.Categorical) -> float:
        """The population stability index, less what sampling alone adds to it on average."""
        if isinstance(column, pd.Categorical):
            now = _count_levels(column, self.levels or [])
        else:
            now = _count_numbers(column, self.cuts or [])
        then = np.array(self.counts)
        expected = np.maximum(then, 0.5) / then.sum()
        found = (now + _PRIOR_ROWS * expected) / (now.sum() + _PRIOR_ROWS)
        index = np.sum((found - expected) * np.log(found / expected))
        noise = (np.count_nonzero(then) - 1) * (1 / (now.sum() + _PRIOR_ROWS) + 1 / then.sum())
        return max(0.0, float(index - noise))


def profile_of(features: Features, seed: int) -> dict[str, Histogram]:
    """Each feature's histogram, from a sample of the rows."""
    if len(features) > _MAX_ROWS:
        sample = np.random.default_rng(seed).choice(len(features), _MAX_ROWS, replace=False)
        features = features.take(np.sort(sample))
    return {
        name: Histogram.of_levels(column)
        if isinstance(column, pd.Categorical)
        else Histogram.of_numbers(column)
        for name, column in _columns(features).items()
    }


def shifts(profile: dict[str, Histogram], features: Features) -> dict[str, float]:
    """Each feature's shift since training, the largest first."""
    found = {name: profile[name].shift(column) for name, column in _columns(features).items()}
    return dict(sorted(found.items(), key=lambda pair: -pair[1]))


def _columns(features: Features) -> dict[str, Floats | pd.Categorical]:
    names = [*names_of(features.kinds, "numeric"), *names_of(features.kinds, "nominal")]
    return dict(zip(names, [*features.numeric.T, *features.nominal], strict=True))


def _count_numbers(values: Floats, cuts: Sequence[float]) -> Ints:
    bins = np.where(np.isnan(values), len(cuts) + 1, np.searchsorted(cuts, values))
    return np.bincount(bins, minlength=len(cuts) + 2)


def _count_levels(column: pd.Categorical, levels: Sequence[str]) -> Ints:
    bins = pd.Index(levels, dtype=object).get_indexer(column.categories)
    bins[bins < 0] = len(levels)
    return np.bincount(np.append(bins, len(levels) + 1)[column.codes], minlength=len(levels) + 2)
