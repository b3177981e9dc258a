"""The ways to fit an encoding: minmax, standard, robust and hvdm."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.dates import is_year
from rbfflow.data.errors import InputError, listing, note
from rbfflow.data.schema import names_of
from rbfflow.io.memory import free_memory
from rbfflow.model.encoding import Encoding, Term
from rbfflow.model.terms import (
    DAY,
    YEAR,
    Calendar,
    Crossing,
    Interval,
    Key,
    Levels,
    Lookup,
    Scaling,
    calendar_parts,
    days_between,
    stored_levels,
)
from rbfflow.model.text import Vocabulary
from rbfflow.training.target_encoding import (
    CrossFitting,
    fit_vocabulary,
    predictive_categories,
    predictive_pairs,
    predictive_periods,
    predictive_values,
    recurs,
)
from rbfflow.training.training_set import TrainingSet

_MAX_ONE_HOT_LEVELS = 32
_SAMPLE_ROWS = 20_000
# A column that varies by less than this is constant.
_NO_SPREAD = 1e-100
_MAX_PAIRED_DATES = 5
# A long-tailed column's scale is at least its half 10–90% range divided by this.
_MAX_STRETCH = 50

MAX_ENCODED_CELLS = 10**9
# The encoded rows in float64, and the one copy of them that a stage may make.
_BYTES_PER_CELL = 16
_TOO_LARGE_FIX = "Drop some columns, or train on a sample, as a lower --memory does."
# An encoding of fewer bytes is made without asking how much memory is free.
_SURELY_FREE = 200 * 2**20


@dataclass(frozen=True)
class Encoder:
    """How to fit an encoding.

    Attributes:
        locate: The center and scale of each numeric column, from all rows or from a sample.
        spread: A typical encoded column's standard deviation, which target encoding matches.
        tamed: Whether asinh follows the scaling.
        frequencies: Whether a category becomes its class frequencies in place of a one-hot.
    """

    locate: Callable[[Floats, Floats], tuple[Floats, Floats]]
    spread: float
    tamed: bool = False
    frequencies: bool = False

    def fit_transform(self, training_set: TrainingSet, seed: int) -> tuple[Encoding, Floats]:
        """Fit an encoding to these rows, and return it with the rows encoded for training."""
        features, fitting = training_set.features, CrossFitting(training_set, seed, self.spread)
        numeric = zip(names_of(features.kinds, "numeric"), features.numeric.T, strict=True)
        years = [place for place, column in enumerate(numeric) if is_year(*column)]
        lookups = tuple(self._lookup(column, fitting) for column in features.nominal)
        encoding = Encoding(self._scaling(features.numeric, seed, years), lookups)
        check_encoded_size(len(features), encoding.width)
        named = zip(names_of(features.kinds, "nominal"), lookups, strict=True)
        if wide := [name for name, lookup in named if lookup.cardinality > _MAX_ONE_HOT_LEVELS]:
            note(f"Target-encoded {listing(wide)}: more than {_MAX_ONE_HOT_LEVELS} categories.")
        terms = [(term, term.transform(features)) for term in self._dates(training_set, seed)]
        terms += map(fitting.crossing, _crossed_keys(training_set, lookups))
        scale = partial(self._scaling, seed=seed)
        terms += [fit_vocabulary(name, fitting, scale) for name in names_of(features.kinds, "text")]
        return self._learned(encoding, terms, fitting)

    def relearn(
        self, encoding: Encoding, training_set: TrainingSet, seed: int
    ) -> tuple[Encoding, Floats]:
        """Refit only what `encoding` learned from the labels, and encode these rows with it."""
        fitting = CrossFitting(training_set, seed, self.spread)

        def again(term: Term) -> tuple[Term, Floats]:
            if isinstance(term, Crossing):
                return fitting.crossing(term.keys)
            if isinstance(term, Vocabulary):
                return fit_vocabulary(term.inputs[0], fitting, lambda _: term.scaling)
            return term, term.transform(training_set.features)

        return self._learned(encoding, list(map(again, encoding.terms)), fitting)

    def check_size(self, training_set: TrainingSet) -> None:
        """Refuse a table whose encoding would be too large, before the folds spend time on it."""
        features, fitting = training_set.features, CrossFitting(training_set, 0, self.spread)
        widths = (self._lookup(column, fitting).table.shape[1] for column in features.nominal)
        check_encoded_size(len(features), features.numeric.shape[1] + sum(widths))

    def leaks_labels(self, encoding: Encoding) -> bool:
        """Return whether a row's own label is in its encoding. Cross-fitted values have none."""
        return any(k.learned and k.cardinality <= _MAX_ONE_HOT_LEVELS for k in encoding.lookups)

    def _learned(
        self, encoding: Encoding, terms: Sequence[tuple[Term, Floats]], fitting: CrossFitting
    ) -> tuple[Encoding, Floats]:
        """Fill in the tables that come from the labels, and add the terms with their columns."""
        training_set, lookups = fitting.training_set, []
        # No term keeps a number's order, so a constrained one has only its own scaled column.
        terms = [each for each in terms if not training_set.constraints.keys() & each[0].inputs]
        encoding = replace(encoding, terms=tuple(term for term, _ in terms))
        X = encoding.transform_columns(training_set.features)
        nominal = zip(encoding.lookups, encoding.spans, training_set.features.nominal, strict=True)
        for lookup, span, column in nominal:
            if lookup.learned:
                codes = lookup.codes(column)
                if lookup.cardinality > _MAX_ONE_HOT_LEVELS:
                    # The categories of a single row, taken together, teach what a new one means.
                    size = len(lookup.table)
                    both = fitting.encode(codes, size), fitting.log_counts(codes, size)
                    table, X[:, span] = map(np.column_stack, zip(*both, strict=True))
                    if not column.isna().any():
                        table[-2] = table[-1]
                else:
                    table = _class_frequencies(lookup, codes, training_set)
                    X[:, span] = table[codes]
                lookup = replace(lookup, table=table)
            lookups.append(lookup)
        for (_, columns), span in zip(terms, encoding.term_spans, strict=True):
            X[:, span] = columns
        limits = np.array([X.min(axis=0), X.max(axis=0)])
        # Later times have a value of their own, just past the last.
        limits[1, list(encoding.horizons)] = list(encoding.horizons.values())
        return replace(encoding, lookups=tuple(lookups), limits=limits), X

    def _dates(self, training_set: TrainingSet, seed: int) -> Iterator[Term]:
        """Yield a term for each date, and one for the interval between each pair of dates."""
        features, hits = training_set.features, _is_positive(training_set)
        names, moments = names_of(features.kinds, "date"), _moments(training_set)
        for name, seconds in zip(names, features.dates, strict=True):
            parts = _calendar_parts(seconds, hits) if name in moments else ("position",)
            held = [0] if name in moments else []
            scaling = self._scaling(calendar_parts(seconds, parts), seed, held)
            # The parts are missing together, so one flag serves them all.
            yield Calendar((name,), parts, replace(scaling, flagged=scaling.flagged[:1]))
        for pair in combinations(names[:_MAX_PAIRED_DATES], 2):
            if (pair[0] in moments) == (pair[1] in moments):
                yield Interval(pair, self._scaling(days_between(features, *pair), seed))

    def _scaling(self, numeric: Floats, seed: int, held: Sequence[int] = ()) -> Scaling:
        """Fit a scaling. Later values of the `held` columns are clipped to training's period."""
        sample = numeric
        if len(numeric) > _SAMPLE_ROWS:
            sample = numeric[np.random.default_rng(seed).choice(len(numeric), _SAMPLE_ROWS, False)]
        sample = sample.astype(np.float64)
        # A column with no value in the sample takes one from the rest, or 0 if it is empty.
        empty = np.isnan(sample).all(axis=0)
        sample[:, empty] = np.nan_to_num(np.fmax.reduce(numeric[:, empty], axis=0))
        center, scale = self.locate(numeric, sample)
        fill = _quantiles(sample, [0.5])[0]
        flat = ~(scale > np.maximum(_NO_SPREAD, 1e-13 * np.abs(fill)))
        flagged = np.flatnonzero(np.isnan(numeric).any(axis=0))
        scaling = Scaling(
            np.nan_to_num(center), np.where(flat, 1, scale), fill, flagged, self.tamed
        )
        if not held:
            return scaling
        bounds = np.tile([[-np.inf], [np.inf]], len(fill))
        for column in held:
            bounds[:, column] = _period(numeric[:, column], fill[column])
        return replace(scaling, bounds=bounds)

    def _lookup(self, column: pd.Categorical, fitting: CrossFitting) -> Lookup:
        """Make a one-hot table, or a blank one of the right shape for `_learned` to fill."""
        levels, lone = stored_levels(column)
        rows, classes = len(levels) + 2, len(fitting.training_set.classes)
        if len(levels) + lone > _MAX_ONE_HOT_LEVELS:
            return Lookup(levels, np.zeros((rows, fitting.width + 1)), learned=True, lone=lone)
        if self.frequencies:
            return Lookup(levels, np.zeros((rows, classes)), learned=True, lone=lone)
        one_hot = np.eye(rows, max(1, len(levels) + column.isna().any()))
        return Lookup(levels, one_hot, learned=False, lone=lone)


def check_encoded_size(rows: int, columns: int) -> None:
    """Refuse an encoded table that exceeds the limit on cells, or the free memory."""
    size = f"{rows:,} rows × {columns:,} encoded columns"
    if rows * columns > MAX_ENCODED_CELLS:
        raise InputError(
            f"{size} exceeds the limit of {MAX_ENCODED_CELLS:,} cells. {_TOO_LARGE_FIX}"
        )
    needed = rows * columns * _BYTES_PER_CELL
    if needed > _SURELY_FREE and needed > (free := free_memory()):
        raise InputError(
            f"{size} need about {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free. "
            + _TOO_LARGE_FIX
        )


def _period(times: Floats, fill: float) -> tuple[float, float]:
    """Return the first time, and one step past the last, which stands for every later time."""
    distinct = np.unique(times[~np.isnan(times)])
    if len(distinct) < 2:
        return fill, fill
    return distinct[0], distinct[-1] + np.diff(distinct).min()


def _calendar_parts(seconds: Floats, hits: Floats) -> tuple[str, ...]:
    """Choose a date's parts: its position, and the cycles that predict the target.

    A cycle that came round less than twice would only repeat the position, and then wrap.
    """
    span = np.fmax.reduce(seconds) - np.fmin.reduce(seconds)
    cycles = {"hour": DAY, "weekday": 7 * DAY, "day of the year": YEAR}
    varying = (
        part
        for part, period in cycles.items()
        if span > 1.9 * period and np.nanstd(calendar_parts(seconds, (part,))) > 1e-6
    )
    return ("position", *(part for part in varying if recurs(part, seconds, hits)))


def _crossed_keys(training_set: TrainingSet, lookups: Sequence[Lookup]) -> list[tuple[Key, ...]]:
    """Choose the categories, numbers, periods and pairs of features that predict the target.

    With rows in time order no periods are chosen, since later rows never fall on a known day.
    """
    features = training_set.features
    nominal = zip(names_of(features.kinds, "nominal"), lookups, strict=True)
    keys = [Key(name, Levels(lookup.levels)) for name, lookup in nominal]
    dated = _moments(training_set) if training_set.dependence.times is None else []
    hits = _is_positive(training_set)
    periods = [key for name in dated for key in predictive_periods(name, features, hits)]
    # A day may predict nothing alone, and much at one place.
    days = [Key(name, step=DAY) for name in dated]
    shorter = [key for key in periods if key.step < DAY]
    pairs = predictive_pairs([*keys, *days, *shorter], features, hits, _MAX_ONE_HOT_LEVELS)
    one_hot = [key for key, lookup in zip(keys, lookups, strict=True) if not lookup.learned]
    singles = [*predictive_categories(one_hot, features, hits), *predictive_values(features, hits)]
    return [*((key,) for key in [*singles, *periods]), *pairs]


def _moments(training_set: TrainingSet) -> list[str]:
    """Name the date features that are positions in time, as durations and times of day are not."""
    rules = training_set.schema.rules
    return [name for name, rule in rules.items() if rule.kind == "date" and not rule.duration]


def _is_positive(training_set: TrainingSet) -> Floats:
    return (training_set.y == training_set.positive).astype(float)


def _class_frequencies(lookup: Lookup, codes: Ints, training_set: TrainingSet) -> Floats:
    counts = np.zeros_like(lookup.table)
    weights = 1 if training_set.sample_weight is None else training_set.sample_weight
    np.add.at(counts, (codes, training_set.y), weights)
    # Unsmoothed, the few rows whose category is their own would be a poor guide to a new one.
    whole, counts[-1] = counts.sum(axis=0), 0
    counts[counts.sum(axis=1) == 0] = whole
    return counts / counts.sum(axis=1, keepdims=True)


def _quantiles(sample: Floats, shares: list[float]) -> Floats:
    """Compute each column's quantiles, ignoring NaN, several times faster than `np.nanquantile`."""
    ordered = np.sort(sample.T, axis=1)
    places = np.outer(shares, (~np.isnan(ordered)).sum(axis=1) - 1)
    columns = np.arange(len(ordered))
    below, above = (ordered[columns, to(places).astype(int)] for to in (np.floor, np.ceil))
    return below + (above - below) * (places % 1)


def _range(numeric: Floats, sample: Floats) -> tuple[Floats, Floats]:
    lowest = np.fmin.reduce(numeric).astype(np.float64)
    return lowest, np.fmax.reduce(numeric) - lowest


def _deviation(numeric: Floats, sample: Floats) -> tuple[Floats, Floats]:
    return np.nanmean(sample, axis=0), np.nanstd(sample, axis=0)


def _four_deviations(numeric: Floats, sample: Floats) -> tuple[Floats, Floats]:
    mean, deviation = _deviation(numeric, sample)
    return mean, 4 * deviation


def _deciles(numeric: Floats, sample: Floats) -> tuple[Floats, Floats]:
    """Return the median and half the 10–90% range, unless the column has a long upper tail.

    Amounts and counts differ as much from 1 to 2 as from 100 to 200. So such a column is measured
    from its low end, in steps small enough for asinh to be its logarithm.
    """
    low, center, high = _quantiles(sample, [0.1, 0.5, 0.9])
    scale = np.where(high > low, (high - low) / 2, np.nanstd(sample, axis=0))
    for column in np.flatnonzero(high - center >= 2 * (center - low)):
        above = np.sort(sample[sample[:, column] > low[column], column] - low[column])
        if len(above) and above[-1 - len(above) // 10] >= 10 * (step := above[len(above) // 5]):
            center[column], scale[column] = low[column], max(step, scale[column] / _MAX_STRETCH)
    return center, scale


ENCODERS = {
    "minmax": Encoder(_range, spread=0.25),
    "standard": Encoder(_deviation, spread=1.0),
    "robust": Encoder(_deciles, spread=0.7, tamed=True),
    "hvdm": Encoder(_four_deviations, spread=0.25, frequencies=True),
}
