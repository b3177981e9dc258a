"""Definitions of history features: columns that are built from an entity's earlier rows.

A definition cannot see the future. It reaches other rows only through `Past`, whose window ends
before the row's time, and its formula has no word with which to reach any other.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, get_args

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Floats
from rbfflow.data.categories import MISSING_WORDS
from rbfflow.data.dates import DateRule, from_seconds
from rbfflow.data.errors import InputError, listing
from rbfflow.data.numbers import DecimalMarks, NumberRule
from rbfflow.data.zones import LOCAL, offsets_in

Statistic = Literal[
    "count", "rate", "since", "distinct", "sum", "mean", "std", "min", "max", "last"
]
Among = Literal["all", "labeled", "positive", "negative"]

FORMULA_WORDS = frozenset(
    {"abs", "ceil", "floor", "round", "sign", "sqrt", "pow", "exp", "ln", "sin", "cos", "asin"}
    | {"radians", "greatest", "least", "coalesce", "nullif", "case", "when", "then", "else", "end"}
    | {"and", "or", "not", "is", "null"}
)
TOKEN = re.compile(r"\d+\.?\d*(?:e[-+]?\d+)?|\w+|[<>!]=|\S", re.ASCII)
_SIGNS = {"+", "-", "*", "/", "%", "(", ")", ",", "<", ">", "=", "<=", ">=", "!="}
_UNIT_NAME = re.compile(
    r"(?:^|[\W_])(minute|hour|day|week|month|year|cycle|period|step)s?(?![a-z])"
)
_UNITS = {"day": 86_400, "hour": 3_600, "minute": 60, "second": 1}
_AGO = re.compile(r"{} (day|hour|minute|second)s ago")


@dataclass(frozen=True)
class Past:
    """A statistic of the earlier rows that have the same entity as the row.

    It is missing if there are none, but for `count` and `distinct`, which are then 0.

    Attributes:
        statistic: Their `count`, the `rate` of the positive class among the `labeled` ones, or the
            time `since` the latest. Or, of `column`: the number of `distinct` values, or the `sum`,
            `mean`, `std`, `min`, `max` or `last`. Rows that tie for `last` give their mean.
        by: An entity, then any other entities or categories that the rows must share.
        window: How far back to look: in seconds if times are dates, or else in their own units. A
            row at time t sees those from t - window up to, but not including, t.
        column: The column that the statistic is of, if it needs one.
        among: `all` rows, or only those that are known to be `labeled`, `positive` or `negative`.
            For those three, both ends of the window lie earlier by the gap.
    """

    statistic: Statistic
    by: tuple[str, ...]
    window: float
    column: str | None = None
    among: Among = "all"

    def __post_init__(self) -> None:
        if self.statistic not in get_args(Statistic) or self.among not in get_args(Among):
            raise ValueError(f"{self.statistic!r} among {self.among!r} rows is not a statistic")
        if (self.column is None) != (self.statistic in ("count", "rate", "since")):
            raise ValueError("Every statistic takes a column, but for count, rate and since")
        if self.statistic == "rate" and self.among != "labeled":
            raise ValueError('A rate is of known labels. Write among="labeled"')
        if not (isinstance(self.by, tuple) and self.by and 0 < self.window < np.inf):
            raise ValueError("A statistic needs a tuple of columns as by, and a window above 0")


@dataclass(frozen=True)
class BuiltFeature:
    """A numeric column that is built from a row and its past.

    It is missing in a row that lacks a value in any `by` column.

    Attributes:
        name: The column's name.
        formula: A SQL expression of the inputs' names, numbers, arithmetic, comparisons, `case`,
            and the functions abs, ceil, floor, round, sign, sqrt, pow, exp, ln, sin, cos, asin,
            radians, greatest, least, coalesce and nullif.
        inputs: What each name in the formula stands for: a `Past`, or a number of the row's own.
        phrase: How a reason reads, with `{}` for the value, `{%}` for it as a percentage, or `{+}`
            for it as in "3.5 above". In `{} days ago`, or hours, minutes or seconds, the unit
            changes to suit the value.
        special: Phrases for particular values, as pairs such as `(0, "the card is new")`.

    Examples:
        >>> usual = Past("mean", ("card",), 30 * 86_400, "amount")
        >>> ratio = BuiltFeature(
        ...     "amount / card 30-day mean", "own / usual", {"own": "amount", "usual": usual},
        ...     "amount is {} times this card's 30-day mean",
        ... )
        >>> ratio.describe(5.0831)
        "amount is 5.1 times this card's 30-day mean"
    """

    name: str
    formula: str
    inputs: Mapping[str, Past | str]
    phrase: str = ""
    special: tuple[tuple[float, str], ...] = ()

    def __post_init__(self) -> None:
        # This also keeps a model file from running any SQL of its own.
        for token in TOKEN.findall(self.formula):
            is_known = token in _SIGNS or token in self.inputs or token.lower() in FORMULA_WORDS
            if not (is_known or (re.fullmatch(r"[\d.e+-]+", token) and token[0].isdigit())):
                raise ValueError(f"The formula of {self.name!r} cannot hold {token!r}")

    @property
    def pasts(self) -> list[Past]:
        return [each for each in self.inputs.values() if isinstance(each, Past)]

    @property
    def numbers(self) -> list[str]:
        """The numeric columns that it is built from."""
        own = [each for each in self.inputs.values() if isinstance(each, str)]
        return own + [p.column for p in self.pasts if p.column and p.statistic != "distinct"]

    @property
    def keys(self) -> list[str]:
        """The entities and categories that it is built from."""
        counted = [p.column for p in self.pasts if p.column and p.statistic == "distinct"]
        return [name for past in self.pasts for name in past.by] + counted

    def describe(self, value: float | None) -> str:
        """Put a value into words."""
        if value is None or np.isnan(value):
            return f"{self.name} is unknown"
        for number, phrase in self.special:
            if np.isclose(value, number):
                return phrase
        size = _rounded(abs(value))
        forms = {
            "{}": f"-{size}" if value < 0 else size,
            "{%}": f"{value:.0%}" if value >= 0.01 or not value else f"{value:.2%}",
            "{+}": f"{size} {'below' if value < 0 else 'above'}",
        }
        phrase = _AGO.sub(lambda ago: f"{_duration(value * _UNITS[ago[1]])} ago", self.phrase)
        return re.sub(r"{[%+]?}", lambda mark: forms[mark[0]], phrase or self.name + " = {}")


def _rounded(size: float) -> str:
    return f"{size:,.0f}" if size >= 10 else f"{size:.2g}"


def _duration(seconds: float) -> str:
    """Put a duration into words, in the largest unit that it fills, such as "26 minutes"."""
    unit = next((name for name, size in _UNITS.items() if round(seconds) >= size), "second")
    count = _rounded(seconds / _UNITS[unit])
    return f"{count} {unit}{'' if count == '1' else 's'}"


@dataclass(frozen=True)
class Clock:
    """A log's time column.

    Attributes:
        column: Its name.
        dates: How its dates are read. None if it holds plain numbers.
    """

    column: str
    dates: DateRule | None = None

    @classmethod
    def of(cls, cells: pd.Series, date_format: str | None = None) -> "Clock":
        """Infer how a column of dates is written."""
        return cls(str(cells.name), DateRule.infer(cells, MISSING_WORDS, date_format))

    def read(self, cells: pd.Series) -> Floats:
        """Return the times: seconds since 1970 in UTC for dates, and NaN for an empty cell."""
        if self.dates is None:
            return NumberRule().read(cells, DecimalMarks.of([cells], MISSING_WORDS, None, True))
        local, zone = self.dates.read(cells, strict=True), self.dates.zone
        if zone in (None, "UTC"):
            return local
        # A local clock repeats an hour each autumn, so rows are put in order in UTC.
        times = replace(self.dates, zone="UTC").read(cells, strict=True)
        # A time that is written without a zone is on training's clock.
        return times if zone == LOCAL else times - (times == local) * offsets_in(zone, times)

    def parse(self, text: float | str, what: str = "window") -> float:
        """Read a length of time above 0, such as "7d", or a number if the times are numbers."""
        if not (length := parse_length(text, self.dates is not None, what)):
            raise InputError(f"A {what} of 0 holds no rows. Give a longer one.")
        return length

    def unit(self, length: float) -> tuple[str, float]:
        """Return the name and the size of the largest unit that divides a length of time."""
        if self.dates is None:
            named = _UNIT_NAME.search(self.column.lower())
            return named[1] if named else "time unit", 1
        return next(((n, s) for n, s in _UNITS.items() if length % s == 0), ("second", 1))

    def length(self, length: float) -> str:
        """Put a length of time into words, such as "30 days"."""
        unit, size = self.unit(length)
        return f"{length / size:,.10g} {unit}{'' if length == size else 's'}"

    def moment(self, time: float) -> str:
        """Put a time into words."""
        if self.dates is None:
            return f"{self.column} {time:,.10g}"
        moment = pd.Timestamp(from_seconds(np.array([time]))[0]).floor("s")
        return f"{moment} UTC" if self.dates.zone else str(moment)


def parse_length(text: float | str, dated: bool, what: str) -> float:
    """Convert a length of time to the time column's units, which for dates are seconds."""
    number = pd.to_numeric(text, errors="coerce")
    if not dated or number == 0:
        length = float(number)
    else:
        # pandas would read a bare number as nanoseconds, and spells days with a capital.
        spelled = re.sub("d$", "D", str(text).strip())
        duration = pd.to_timedelta(spelled, errors="coerce") if np.isnan(number) else pd.NaT
        length = duration.total_seconds()
    if not 0 <= length < np.inf:
        wanted = "a duration such as 7d or 12h" if dated else "a number, in the column's own units"
        raise InputError(f"The {what} {text!r} does not fit the time column. Give {wanted}.")
    return length


@dataclass(frozen=True)
class History:
    """What a model stores of its history features: their definitions, and no rows.

    Attributes:
        builders: The builders that defined them, with their options.
        positive: The label of the positive class.
        gap: How long a label takes to become known.
        start: When the training log began. No history is expected from before then.
        pause: How long the log may be silent. A history that stops for longer is out of date.
    """

    features: tuple[BuiltFeature, ...]
    clock: Clock
    entities: tuple[str, ...]
    builders: tuple[str, ...] = ()
    positive: str | None = None
    gap: float = 0.0
    start: float = 0.0
    pause: float = 0.0

    @cached_property
    def by_name(self) -> dict[str, BuiltFeature]:
        return {feature.name: feature for feature in self.features}

    @property
    def pasts(self) -> list[Past]:
        return list(dict.fromkeys(past for feature in self.features for past in feature.pasts))

    @property
    def numbers(self) -> list[str]:
        """The numeric columns that the features are built from."""
        return list(dict.fromkeys(name for each in self.features for name in each.numbers))

    @property
    def keys(self) -> list[str]:
        """The entities and categories that the features are built from."""
        return list(dict.fromkeys(name for each in self.features for name in each.keys))

    @property
    def columns(self) -> list[str]:
        """All columns that the features are built from, but for the target."""
        return list(dict.fromkeys([self.clock.column, *self.keys, *self.numbers]))

    @property
    def uses_labels(self) -> bool:
        return any(past.among != "all" for past in self.pasts)

    @property
    def reach(self) -> float:
        """How far back from a row its features look."""
        return max((p.window + self.gap * (p.among != "all") for p in self.pasts), default=0.0)

    def absent(self) -> InputError:
        """Return the error for rows that come without their history."""
        labels = " and the labels" if self.uses_labels else ""
        return InputError(
            "The model builds features from earlier rows. Give it the "
            f"{self.clock.length(self.reach)} before these rows, with {listing(self.columns, 20)}"
            f"{labels}: as --history DATA, or in Python as history=. If the table holds its own "
            "past, name it there too."
        )
