"""Columns of dates, times of day and durations: recognizing them, and reading them as seconds."""

import re
import warnings
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from rbfflow.data.arrays import Floats
from rbfflow.data.categories import FEW_ROWS, MISSING_WORDS, as_categories, as_text
from rbfflow.data.errors import InputError, note

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"[0-3]?\d(?:st|nd|rd|th)?"
_YEAR = r"(?:1[6-9]|2[01])\d\d"
_DATE = re.compile(
    rf"(?i)(?:[a-z]{{3,9}},? )?(?:{_YEAR}[-/.][01]?\d[-/.]{_DAY}|{_DAY}[-/.]{_DAY}[-/.]{_YEAR}"
    rf"|{_DAY}/{_DAY}/\d\d|[0-3]\d[-.][0-3]\d[-.]\d\d"
    rf"|{_DAY}\.?[- ]?{_MONTH}[-, ]*\d{{2,4}}|{_MONTH} {_DAY},? {_YEAR})"
    r"(?:[T, ]+\d\d?[:.]\d\d.*)?"
)

_DURATION = re.compile(
    r"(?i)(-?\d+ days?,? \+?)?\d\d?:[0-5]\d(:[0-5]\d(\.\d+)?)?( ?[ap]m)?|-?\d+ days"
)
_ISO = re.compile(rf"{_YEAR}-\d\d-\d\d($|[T ]\d\d:)")
_DAY_SECONDS = 86_400
# The years 1990 to 2050 in each way that numbers stand for dates.
_NUMBERINGS = {
    "serial": (32_874, 54_789),
    "%Y%m%d": (19_900_101, 20_500_101),
    "seconds": (6.3e8, 2.6e9),
    "milliseconds": (6.3e11, 2.6e12),
}
_YEARS = (1600, 2200)
_SERIAL_OF_1970 = 25_569
# A feature with more cells than this share that are no dates is not read as dates.
_MAX_STRAYS = 0.2


@dataclass(frozen=True)
class DateRule:
    """How to read a column of dates or durations. A time of day is the duration since midnight.

    Attributes:
        missing: The cells that count as empty.
        format: The strptime format that the user gave.
        day_first: How `01/02/2024` is read. None if training had no such dates.
        numbering: How training's numbers stood for dates, if it had numbers.
    """

    kind: ClassVar[Literal["date"]] = "date"

    missing: tuple[str, ...] = MISSING_WORDS
    format: str | None = None
    day_first: bool | None = None
    numbering: str | None = None
    duration: bool = False

    @classmethod
    def infer(cls, column: pd.Series, missing: Collection[str], date_format: str | None) -> Self:
        """Return the rule for a column that is taken to hold dates."""
        if column.dtype.kind in "mM":
            return cls(tuple(missing), duration=column.dtype.kind == "m")
        column = as_categories(column, missing)
        levels = column.cat.categories
        if date_format and fits_format(levels, date_format):
            return cls(tuple(missing), date_format)
        if _mostly(_DURATION, levels):
            return cls(tuple(missing), duration=True)
        if (numbers := _as_numbers(levels)) is not None:
            return cls(tuple(missing), numbering=_numbering(numbers, column.name))
        return cls(tuple(missing), day_first=_day_comes_first(column, None))

    def read(self, column: pd.Series, strict: bool = False) -> Floats:
        """Return seconds since 1970 in UTC. Unless `strict`, a few unreadable cells are missing."""
        if column.dtype.kind in "mM":
            return as_seconds(column)
        as_usual = not (self.format or self.duration) and self.missing == MISSING_WORDS
        if as_usual and len(column) <= FEW_ROWS:
            with suppress(ValueError):
                return np.array([_iso_seconds(cell) for cell in column.tolist()], np.float64)
        column = as_categories(column, self.missing)
        seconds = self._distinct_seconds(column)
        if (unread := np.append(np.isnan(seconds), False)[column.cat.codes]).any():
            strays = column[unread]
            found = f"In {column.name!r}, data row {strays.index[0] + 1:,} has {strays.iloc[0]!r}"
            if strict or len(strays) > _MAX_STRAYS * column.count():
                raise InputError(
                    f"{found}, which is not a date like the others. Correct it, or give "
                    "--date-format, such as %d/%m/%Y."
                )
            note(f"{found}, which is no date. Such cells were read as missing ({len(strays):,}).")
        return np.append(seconds, np.nan)[column.cat.codes]

    def _distinct_seconds(self, column: pd.Series) -> Floats:
        levels = column.cat.categories
        if levels.empty:
            return np.empty(0)
        if self.format and fits_format(levels, self.format):
            return as_seconds(_parsed(levels, self.format))
        if self.duration:
            return _durations(levels)
        with suppress(pa.ArrowInvalid):  # The quick way, for ISO 8601 with no offset.
            return as_seconds(pa.array(levels).cast(pa.timestamp("us")).to_numpy())
        if (numbers := _as_numbers(levels)) is not None:
            return _seconds_of_numbers(numbers, _numbering(numbers, column.name, self.numbering))
        day_first = _day_comes_first(column, self.day_first)
        return as_seconds(_parse_written(levels, bool(day_first), column.name))


def as_seconds(times: Any) -> Floats:
    """Return dates as seconds since 1970 in UTC, durations as seconds, and numbers as they are."""
    if isinstance(times.dtype, pd.DatetimeTZDtype):
        times = pd.DatetimeIndex(times).tz_convert(None)
    if times.dtype.kind not in "mM":
        return np.asarray(times, np.float64)
    moments = np.asarray(times, f"{times.dtype.kind}8[us]")
    return np.where(np.isnat(moments), np.nan, moments.view(np.int64) / 1e6)


def from_seconds(seconds: Floats) -> NDArray[np.datetime64]:
    return np.rint(seconds * 1e6).astype("datetime64[us]")


def may_be_dates(numbers: Floats) -> bool:
    """Return whether all numbers fit one way of numbering the dates from 1990 to 2050."""
    if numbers[0] < _NUMBERINGS["serial"][0]:
        return False
    least, most = np.nanmin(numbers), np.nanmax(numbers)
    return any(first <= least < most <= last for first, last in _NUMBERINGS.values())


def is_year(name: str, numbers: Floats) -> bool:
    """Return whether a numeric feature is a calendar year, and so a position in time."""
    if not re.search(r"(?i:(^|[\W_])(year|yr)($|[\W_]))|[a-z]Year$", name):
        return False
    return bool(_YEARS[0] <= np.fmin.reduce(numbers) < np.fmax.reduce(numbers) <= _YEARS[1])


def are_dates(levels: pd.Index) -> bool:
    """Return whether most of these distinct cells look like dates, times or durations."""
    return _mostly(_DATE, levels) or _mostly(_DURATION, levels)


def fits_format(levels: pd.Index, date_format: str) -> bool:
    """Return whether most of these distinct cells are dates in a strptime format."""
    return bool(_parsed(_sample(levels), date_format).notna().mean() > 0.5)


def is_dated(column: pd.Series) -> bool:
    """Return whether the source itself types the column as dates or times."""
    if column.dtype == object:
        return pd.api.types.infer_dtype(column) in ("date", "datetime", "time", "timedelta")
    return column.dtype.kind in "mM"


def _iso_seconds(cell: object) -> float:
    """Read one ISO 8601 cell. For a few rows, pandas would take milliseconds."""
    if not _ISO.match(text := str(cell)):
        raise ValueError(text)
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _sample(levels: pd.Index) -> pd.Index:
    return levels[:: len(levels) // 200 + 1]


def _mostly(pattern: re.Pattern[str], levels: pd.Index) -> bool:
    sample = _sample(levels).tolist()
    return sum(bool(pattern.fullmatch(level)) for level in sample) > 0.8 * len(sample)


def _as_numbers(levels: pd.Index) -> Floats | None:
    if not _mostly(re.compile(r"-?\d+(\.\d+)?"), levels):
        return None
    return np.asarray(pd.to_numeric(levels.to_numpy(object), errors="coerce"), np.float64)


def _numbering(numbers: Floats, name: object, trained: str | None = None) -> str:
    """Return how the numbers stand for dates, from their size or else from the training rule."""
    middle = np.nanmedian(numbers)
    for numbering, (first, last) in (_NUMBERINGS | {"%Y": _YEARS}).items():
        if first <= middle <= last:
            return numbering
    if trained is None:
        raise InputError(
            f"The numbers in {name!r}, such as {middle:.15g}, cannot be read as dates. "
            "Write them as 2024-01-31."
        )
    return trained


def _seconds_of_numbers(numbers: Floats, numbering: str) -> Floats:
    if numbering.startswith("%"):
        return as_seconds(_parsed(pd.Index([as_text(number) for number in numbers]), numbering))
    if numbering == "serial":
        return np.rint((numbers - _SERIAL_OF_1970) * _DAY_SECONDS)
    return numbers / (1_000 if numbering == "milliseconds" else 1)


def _durations(levels: pd.Index) -> Floats:
    levels = levels.where(levels.str.fullmatch(_DURATION.pattern))
    on_clock = levels.where(levels.str.contains("(?i)m$", na=False))
    with_seconds = levels.str.replace(r"^(\d+:\d\d)$", r"\1:00", regex=True)
    return np.where(
        on_clock.isna(),
        as_seconds(pd.to_timedelta(with_seconds, errors="coerce")),
        as_seconds(_parsed(on_clock, "mixed")) % _DAY_SECONDS,
    )


def _parse_written(levels: pd.Index, day_first: bool, name: object) -> pd.DatetimeIndex:
    """Parse as ISO 8601, then in the format of the first other date, then the rest one by one."""
    dates = _parsed(levels, "ISO8601")
    rest = levels.where(dates.isna() & levels.str.fullmatch(_DATE.pattern))
    if rest.notna().any():
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            date_format = guess_datetime_format(rest.dropna()[0], dayfirst=day_first)
        dates = dates.where(dates.notna(), _parsed(rest, date_format or "ISO8601"))
        rest = rest.where(dates.isna())
        guessed = _parsed(rest, "mixed", day_first)
        if (found := guessed.notna()).any():
            note(
                f"In {name!r}, dates such as {rest[found][0]!r} were read as "
                f"{guessed[found][0]:%Y-%m-%d}. If they are not, pass --date-format."
            )
        dates = dates.where(dates.notna(), guessed)
    return dates


def _parsed(levels: pd.Index, date_format: str, day_first: bool = False) -> pd.DatetimeIndex:
    try:
        dates = pd.to_datetime(
            levels, format=date_format, dayfirst=day_first, utc=True, errors="coerce"
        )
    except ValueError as fault:
        raise InputError(f"--date-format {date_format!r} is not valid: {fault}.") from None
    return dates.tz_localize(None).as_unit("us")


def _day_comes_first(column: pd.Series, trained: bool | None) -> bool | None:
    """Return whether the day comes first, from the values or else from the training rule.

    Return None if it makes no difference to these dates, and refuse them if nothing decides it.
    """
    levels = column.cat.categories
    parts = levels.str.extract(r"^(?:\w+,? )?(\d\d?)([-/.])(\d\d?)\2\d\d").dropna()
    first, second = parts[0].astype(int), parts[2].astype(int)
    day_first, month_first = bool((first > 12).any()), bool((second > 12).any())
    if day_first != month_first and trained in (None, day_first):
        return day_first
    if not (day_first or month_first):
        if trained is not None or (first == second).all():
            return trained
        # Dates with periods have the day first wherever they are written.
        if (parts[1] == ".").all():
            return True
    against = "" if trained is None else ", and they are not written as in training"
    raise InputError(
        f"In {column.name!r}, dates such as {levels[(first != second).idxmax()]!r} could have the "
        f"day or the month first{against}. Give --date-format, such as %d/%m/%Y or %m/%d/%Y."
    )
