"""Generic features of each entity's past, of which those that pay are kept."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field
from sklearn.base import BaseEstimator

from rbfflow.plugin import BuiltFeature, Log, Past, note, unknown

_DAY = 86_400
_WINDOWS = (10, 60, 600, 3_600, _DAY, 7 * _DAY, 30 * _DAY, 90 * _DAY, 365 * _DAY)
_MAX_WINDOWS, _MAX_NUMBERS, _MAX_CATEGORIES = 4, 4, 6
# The longest window holds up to about this many of an entity's rows, which a request must fetch.
_USUAL_ROWS = 250
# With fewer rows of a class than this on either side, a choice would be one of luck.
_MIN_JUDGED = 10


@dataclass
class EntityHistory(BaseEstimator):
    """Describes each entity's recent rows, and how this row differs from them.

    For each entity and window, the candidates are the number of rows, the rate of known labels,
    each number's mean, and this row's number against that mean. Over the longest window they are
    the time since the last row, the last positive and the last negative; the last known label;
    each number against its last value and its spread, and its recent mean and peak against the
    usual; and whether a category or another entity is new.

    Boosted trees are fitted on one period of the log's earlier part and scored on another. A
    candidate is kept if shuffling it makes them worse.

    Args:
        windows: Lengths of time, joined by +, such as 1d+7d+30d, or numbers if times are numbers.
            By default up to four, from the entity's own pace to at most half of the log.
        columns: The numbers and categories to follow, joined by +. By default those that pay.
        most: The most features to keep.
        select: Whether to choose among the candidates. If not, all are kept.
    """

    windows: str | None = None
    columns: str | None = None
    most: Annotated[int, Field(ge=1, le=1000)] = 24
    select: bool = True

    def define(self, log: Log) -> list[BuiltFeature]:
        entities = [_Entity(log, name, self._windows(log, name)) for name in log.entities]
        numbers, categories = self._columns(log, entities)
        candidates = list(chain.from_iterable(e.candidates(numbers, categories) for e in entities))
        if not self.select:
            return candidates
        if (gains := _gains(log, candidates)) is None:
            note(
                "The log's earlier part has too few rows of a class to choose history features by, "
                "so a standard set was built."
            )
            standard = chain.from_iterable(entity.standard(numbers) for entity in entities)
            return list(standard)[: self.most]
        gains = gains[[each.name for each in candidates]].nlargest(self.most)
        paying = gains.index[gains > 0] if gains.max() > 0 else gains.index[:1]
        return [each for each in candidates if each.name in paying]

    def _windows(self, log: Log, entity: str) -> list[float]:
        if self.windows is not None:
            return sorted({log.clock.parse(text) for text in self.windows.split("+")})
        short, mean = log.paces[entity]
        longest = min(log.span / 2, max(_USUAL_ROWS * mean, log.gap))
        if log.clock.dates is None:
            ladder = [float(f"{1.4 * short * 5**rung:.1g}") for rung in range(10)]
        else:
            ladder = [window for window in _WINDOWS if window >= short]
        windows = [window for window in ladder if window <= longest]
        # A log that ends between two rungs still gets a window for what is usual.
        if longest >= 3 * max(windows, default=0):
            size = log.clock.unit(max(windows, default=_DAY))[1]
            windows.append(longest // size * size or longest)
        places = np.linspace(0, len(windows) - 1, min(len(windows), _MAX_WINDOWS))
        return [windows[round(place)] for place in places]

    def _columns(self, log: Log, entities: list["_Entity"]) -> tuple[list[str], list[str]]:
        """Return the numbers and the categories to follow."""
        numbers, categories = list(log.numbers), list(log.categories)
        if self.columns is not None:
            named = [name.strip() for name in self.columns.split("+") if name.strip()]
            for name in named:
                if name not in (*numbers, *categories):
                    raise unknown("number or category to follow:", name, [*numbers, *categories])
            return [n for n in numbers if n in named], [n for n in categories if n in named]
        if not self.select:
            return numbers, categories
        if len(numbers) > _MAX_NUMBERS:
            # A number matters if it pays as it is, or against its entity's usual.
            probes = {
                n: [entity.against(n, entity.longest) for entity in entities] for n in numbers
            }
            if (gains := _gains(log, list(chain(*probes.values())))) is not None:
                numbers.sort(key=lambda n: -gains[[n, *(each.name for each in probes[n])]].sum())
        return numbers[:_MAX_NUMBERS], categories[:_MAX_CATEGORIES]


@dataclass
class _Entity:
    """Writes the definitions of one entity's features."""

    log: Log
    name: str
    windows: list[float]

    @property
    def longest(self) -> float:
        return self.windows[-1]

    def candidates(self, numbers: list[str], categories: list[str]) -> Iterator[BuiltFeature]:
        yield from map(self.count, self.windows)
        yield self.since("all", "row", "last row")
        if self.log.gap:
            yield from map(self.rate, self.windows)
            yield from self.last_labels()
        for number in numbers:
            for window in self.windows:
                yield from (self.mean(number, window), self.against(number, window))
            yield from self.departures(number)
        others = self.log.entities[self.log.entities.index(self.name) + 1 :]
        yield from (self.is_new(column) for column in (*categories, *others) if column != self.name)

    def standard(self, numbers: list[str]) -> Iterator[BuiltFeature]:
        """Yield the candidates that most logs can use."""
        yield from (self.count(self.windows[0]), self.since("all", "row", "last row"))
        if self.log.gap:
            yield from (self.rate(self.longest), *self.last_labels())
        for number in numbers:
            yield self.against(number, self.longest)

    def count(self, window: float) -> BuiltFeature:
        length = self.log.clock.length(window).removeprefix("1 ")
        return BuiltFeature(
            f"{self.name} {self._over(window)} count",
            "rows",
            {"rows": Past("count", (self.name,), window)},
            f"this {self.name} has {{}} rows in the past {length}",
            tuple(
                (n, f"this {self.name} has {words} in the past {length}")
                for n, words in enumerate(["no row", "1 row"])
            ),
        )

    def rate(self, window: float) -> BuiltFeature:
        what = f"{self._over(window)} {self.log.event} rate"
        return BuiltFeature(
            f"{self.name} {what}",
            "coalesce(rate, 0)",
            {"rate": Past("rate", (self.name,), window, among="labeled")},
            f"this {self.name}'s known {what} is {{%}}",
        )

    def since(
        self, among: Literal["all", "positive", "negative"], kind: str, what: str
    ) -> BuiltFeature:
        """Define the time since a row of some kind, which stops growing at the window's end."""
        clock = self.log.clock
        unit, size = clock.unit(self.longest)
        limit = self.longest + (0 if among == "all" else self.log.gap)
        return BuiltFeature(
            f"{unit}s since {self.name} {what}",
            f"coalesce(elapsed, {limit!r}) / {size}",
            {"elapsed": Past("since", (self.name,), self.longest, among=among)},
            f"this {self.name}'s {what} was {{}} {unit}s ago",
            ((limit / size, f"this {self.name} has no {kind} in the past {clock.length(limit)}"),),
        )

    def last_labels(self) -> Iterator[BuiltFeature]:
        event = self.log.event
        yes = self.since("positive", f"known {event}", f"last known {event}")
        no = self.since("negative", f"known non-{event}", f"last known non-{event}")
        yield from (yes, no)
        told = f"this {self.name}'s last known label is"
        yield BuiltFeature(
            f"{self.name} last known label",
            "case when yes <= coalesce(no, yes) then 1 else 0 end",
            {"yes": yes.pasts[0], "no": no.pasts[0]},
            special=((1, f"{told} {event}"), (0, f"{told} not {event}")),
        )

    def mean(self, number: str, window: float) -> BuiltFeature:
        what = f"{self._over(window)} mean {number}"
        inputs = {"mean": self._mean(number, window)}
        return BuiltFeature(
            f"{self.name} {what}", "mean", inputs, f"this {self.name}'s {what} is {{}}"
        )

    def against(self, number: str, window: float) -> BuiltFeature:
        usual = f"{self._over(window)} mean"
        return self._compared(number, number, number, usual, self._mean(number, window))

    def departures(self, number: str) -> Iterator[BuiltFeature]:
        """Yield other ways in which a number, or its recent values, depart from the usual."""
        by, usual = (self.name,), f"{self._over(self.longest)} mean"
        mean = self._mean(number, self.longest)
        yield self._compared(number, number, number, "last", Past("last", by, self.longest, number))
        yield BuiltFeature(
            f"{number} {self.name} {self._over(self.longest)} z-score",
            # Equal numbers may have a spread of rounding errors.
            "case when spread > 1e-9 * abs(mean) then (own - mean) / spread end",
            {"own": number, "mean": mean, "spread": Past("std", by, self.longest, number)},
            f"{number} is {{}} standard deviations from this {self.name}'s {usual}",
        )
        for window in self.windows[:-1]:
            recent = f"{self._over(window)} mean {number}"
            yield self._compared(number, recent, self._mean(number, window), usual, mean)
        for window in self.windows[-2:-1]:
            peak = f"{self._over(window)} peak {number}"
            yield self._compared(number, peak, Past("max", by, window, number), usual, mean)

    def is_new(self, column: str) -> BuiltFeature:
        length = self.log.clock.length(self.longest).removeprefix("1 ")
        return BuiltFeature(
            f"{column} is new for {self.name}",
            "rows = 0",
            {"rows": Past("count", (self.name, column), self.longest)},
            special=(
                (1, f"this {self.name} has not had this {column} in the past {length}"),
                (0, f"this {self.name} has had this {column} in the past {length}"),
            ),
        )

    def _compared(
        self, number: str, subject: str, value: Past | str, usual: str, reference: Past
    ) -> BuiltFeature:
        """Define a ratio for a number that varies in scale, as amounts do, or else a difference."""
        values = self.log.rows[number]
        inputs = {"value": value, "usual": reference}
        said = subject if value == number else f"the {subject}"
        if values.min() >= 0 and values.std() > 0.5 * values.mean() and values.quantile(0.1) > 0:
            phrase = f"{said} is {{}} times this {self.name}'s {usual}"
            return BuiltFeature(f"{subject} / {self.name} {usual}", "value / usual", inputs, phrase)
        phrase = f"{said} is {{+}} this {self.name}'s {usual}"
        return BuiltFeature(f"{subject} - {self.name} {usual}", "value - usual", inputs, phrase)

    def _mean(self, number: str, window: float) -> Past:
        return Past("mean", (self.name,), window, number)

    def _over(self, window: float) -> str:
        """Spell a window as an adjective, such as "30-day"."""
        unit, size = self.log.clock.unit(window)
        return f"{window / size:.10g}-{unit}"


def _gains(log: Log, candidates: Sequence[BuiltFeature]) -> pd.Series | None:
    """Measure what shuffling each number and candidate costs on held-out rows, in log loss.

    Each half of the positive rows' period is held out in turn. Return None if rows are too few.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier

    y = log.positive
    late = np.arange(len(y)) > np.median(np.flatnonzero(y)) if y.any() else y
    if np.bincount(2 * late + y, minlength=4).min() < _MIN_JUDGED:
        return None
    codes = {name: log.rows[name].cat.codes for name in log.categories}
    table = pd.concat([log.rows[list(log.numbers)].assign(**codes), log.build(candidates)], axis=1)
    # Trees cannot bin a column that is all missing.
    X, rng = table.fillna(table.min().fillna(0) - 1).to_numpy(float), np.random.default_rng(0)
    gains = np.zeros(X.shape[1])
    for held in (late, ~late):
        # Each split sees a few columns, so that one does not hide the others that are like it.
        trees = HistGradientBoostingClassifier(
            learning_rate=0.15,
            max_iter=40,
            max_leaf_nodes=8,
            min_samples_leaf=10,
            l2_regularization=1.0,
            max_features=0.2,
            max_bins=64,
            early_stopping=False,
            random_state=0,
        ).fit(X[~held], y[~held])
        rows, signs = X[held], np.where(y[held], -1, 1)
        loss = np.logaddexp(0, signs * trees.decision_function(rows)).mean()
        for place, column in enumerate(X[held].T):
            rows[:, place] = rng.permutation(column)
            gains[place] += np.logaddexp(0, signs * trees.decision_function(rows)).mean() - loss
            rows[:, place] = column
    return pd.Series(gains, table.columns)
