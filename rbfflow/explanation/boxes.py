"""The conditions of a rule, and the search for a box of conditions that covers the best rows."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Bools, Floats, Ints
from rbfflow.model.summary import RARE
from rbfflow.model.text import words_of
from rbfflow.model.values import as_value

_MAX_SWEEPS = 6


@dataclass(frozen=True)
class Between:
    """low ≤ feature ≤ high. None is no bound, a date is text, and a missing value never passes."""

    feature: str
    low: float | str | None
    high: float | str | None

    def holds(self, rows: pd.DataFrame) -> Bools:
        column = rows[self.feature]
        above = column.notna() if self.low is None else column >= self.low
        return (above if self.high is None else above & (column <= self.high)).to_numpy()


@dataclass(frozen=True)
class Among:
    """The feature is one of these categories or, if negated, none. None is a missing value."""

    feature: str
    levels: tuple[str | None, ...]
    negated: bool

    def holds(self, rows: pd.DataFrame) -> Bools:
        column = rows[self.feature]
        named = column.isin([level for level in self.levels if level is not None])
        return (named | (column.isna() & (None in self.levels))).to_numpy() != self.negated


@dataclass(frozen=True)
class Mentions:
    """The text has this word or, if negated, does not."""

    feature: str
    word: str
    negated: bool

    def holds(self, rows: pd.DataFrame) -> Bools:
        found = [self.word in words_of(text) for text in rows[self.feature].fillna("")]
        return np.array(found, bool) != self.negated


Condition = Between | Among | Mentions


@dataclass(frozen=True, eq=False)
class Side:
    """A box's extent along one axis.

    Attributes:
        admits: Which of the axis's codes pass.
        terms: How many bounds or categories it takes to state the condition.
    """

    admits: Bools
    terms: int


class NumericAxis:
    """A number or a date. A row's code is its value's rank, or the last code if it is missing."""

    def __init__(self, column: pd.Series) -> None:
        codes, values = pd.factorize(column, sort=True)
        self.feature, self.values = str(column.name), values
        self.size = len(values) + 1
        self.codes: Ints = codes % self.size

    def around(self, rows: Ints) -> Side:
        codes = self.codes[rows]
        if codes.max() == len(self.values):
            return _unbounded(self.size)
        return self._span(codes.min(), codes.max() + 1)

    def best(self, gains: Floats, price: float) -> Side:
        """Find the run of values with the greatest gain, less the price of its bounds."""
        totals = np.append(0, gains[:-1].cumsum())
        starts, stops = totals[:-1] + price, totals[1:] - price
        starts[0] -= price
        stops[-1] += price
        stop = int((stops - np.minimum.accumulate(starts)).argmax())
        return self._span(int(starts[: stop + 1].argmin()), stop + 1)

    def condition(self, side: Side) -> Condition:
        first, last = np.flatnonzero(side.admits)[[0, -1]]
        values = self.values
        bound = _roundest if values.dtype.kind == "f" else _roundest_time
        low = bound(values[first], values[first - 1]) if first else None
        high = bound(values[last], values[last + 1]) if last + 1 < len(values) else None
        if low is None and high is None:
            return Among(self.feature, (None,), negated=True)
        return Between(self.feature, low, high)

    def _span(self, start: int, stop: int) -> Side:
        admits = np.zeros(self.size, dtype=bool)
        admits[start:stop] = True
        return Side(admits, max(1, int(start > 0) + int(stop < len(self.values))))


class NominalAxis:
    """A nominal feature. A missing value is a category like the others.

    No condition can name a stand-in's rare category. It goes with all that are not named.
    """

    def __init__(self, feature: str, codes: Ints, levels: Sequence[str | None]) -> None:
        self.feature, self.codes, self.levels, self.size = feature, codes, levels, len(levels)
        self.nameable = np.array([level != RARE for level in levels])

    def around(self, rows: Ints) -> Side:
        admits = np.bincount(self.codes[rows], minlength=self.size) > 0
        return Side(admits, int(min(admits.sum(), (~admits).sum())))

    def best(self, gains: Floats, price: float) -> Side:
        """Admit the categories that gain more than their price, or bar those that lose more."""
        named, barred = (gains > price) & self.nameable, (gains < -price) & self.nameable
        if (gains - price) @ named > gains @ ~barred - price * barred.sum():
            return Side(named, int(named.sum()))
        return Side(~barred, int(barred.sum()))

    def condition(self, side: Side) -> Condition:
        unnamed = side.admits[~self.nameable]
        negated = bool(unnamed[0] if len(unnamed) else 2 * side.admits.sum() > self.size)
        named = itertools.compress(self.levels, side.admits != negated)
        return Among(self.feature, tuple(named), negated)


class MissingAxis(NominalAxis):
    """Whether a number or a date is missing."""

    def __init__(self, column: pd.Series) -> None:
        super().__init__(str(column.name), column.notna().to_numpy(dtype=int), (None, "a number"))

    def condition(self, side: Side) -> Condition:
        return Among(self.feature, (None,), negated=bool(side.admits[1]))


class WordAxis(NominalAxis):
    """Whether a text has a word."""

    def __init__(self, feature: str, documents: Sequence[set[str]], word: str) -> None:
        codes = np.array([word in words for words in documents], int)
        super().__init__(feature, codes, (None, word))

    def condition(self, side: Side) -> Condition:
        return Mentions(self.feature, str(self.levels[1]), negated=bool(side.admits[0]))


Axis = NumericAxis | NominalAxis


def axes_of(rows: pd.DataFrame, words: Mapping[str, Sequence[str]] | None = None) -> list[Axis]:
    """Return the axes along which these rows differ, in the order of the columns.

    Args:
        words: For each text column, the words that a rule may ask for.
    """
    axes: list[Axis] = []
    for name, column in rows.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            codes, levels = pd.factorize(column, sort=True, use_na_sentinel=False)
            axes.append(NominalAxis(str(name), codes, [None if pd.isna(v) else v for v in levels]))
        elif column.dtype.kind in "fmM" and column.notna().any():
            axes += [NumericAxis(column), MissingAxis(column)]
        elif words and name in words:
            documents = [set(words_of(text)) for text in column.fillna("")]
            axes += [WordAxis(str(name), documents, word) for word in words[str(name)]]
    return [axis for axis in axes if np.ptp(axis.codes)]


@dataclass(frozen=True, eq=False)
class Box:
    """A side along each axis. The axes come in order of falling relevance."""

    axes: Sequence[Axis]
    sides: Sequence[Side]

    @classmethod
    def around(cls, axes: Sequence[Axis], rows: Ints) -> "Box":
        """Make the smallest box that holds these rows."""
        return cls(axes, [axis.around(rows) for axis in axes])

    @property
    def inside(self) -> Bools:
        return np.logical_and.reduce(self._passes())

    @property
    def terms(self) -> int:
        """The number of bounds and categories, plus one for the rule itself."""
        return 1 + sum(side.terms for side in self.sides)

    def worth(self, gains: Floats, price: float) -> float:
        """Sum the gains of the rows inside, less the price of the terms."""
        return float(gains @ self.inside) - price * self.terms

    def tuned(self, gains: Floats, price: float) -> "Box":
        """Optimize each side in turn until none moves. A side not worth its price is removed."""
        sides, passes = list(self.sides), self._passes()
        failures = (~passes).sum(axis=0)
        for _ in range(_MAX_SWEEPS):
            before = failures
            # The least relevant go first, while the others can still make them needless.
            for index, axis in reversed(list(enumerate(self.axes))):
                others = failures - ~passes[index]
                by_code = np.bincount(axis.codes, gains * (others == 0), axis.size).astype(float)
                side = axis.best(by_code, price)
                pays = by_code @ side.admits - price * side.terms > by_code.sum()
                sides[index] = side if pays else _unbounded(axis.size)
                passes[index] = sides[index].admits[axis.codes]
                failures = others + ~passes[index]
            if np.array_equal(before, failures):
                break
        return Box(self.axes, sides)

    def conditions(self) -> tuple[Condition, ...]:
        closed = [(a, s) for a, s in zip(self.axes, self.sides, strict=True) if not s.admits.all()]
        return tuple(dict.fromkeys(axis.condition(side) for axis, side in closed))

    def _passes(self) -> Bools:
        return np.array([s.admits[a.codes] for a, s in zip(self.axes, self.sides, strict=True)])


def _unbounded(size: int) -> Side:
    return Side(np.ones(size, dtype=bool), 0)


def _roundest(inside: float, outside: float) -> float:
    """Return the number with the fewest digits that admits one value but not its neighbor."""
    inside, outside = float(inside), float(outside)
    coarsest = -math.ceil(math.log10(max(abs(inside), abs(outside))))
    low, high = sorted((inside, outside))
    for digits in range(coarsest, coarsest + 17):
        middle = round((inside + outside) / 2, digits)
        for bound in (middle, round(inside, digits)):
            if low <= bound <= high and bound != outside:
                return bound + 0.0
    return inside


def _roundest_time(inside: pd.Timestamp, outside: pd.Timestamp) -> str:
    """Do as `_roundest` for dates or durations, preferring a whole day."""
    low, high = sorted((inside, outside))
    middle = low + (high - low) / 2
    bounds = (time.round(unit) for unit in ("D", "h", "min", "s") for time in (middle, inside))
    return str(as_value(next((b for b in bounds if low <= b <= high and b != outside), inside)))
