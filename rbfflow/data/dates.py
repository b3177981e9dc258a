"""Columns of dates, times of day and durations: recognizing them, and reading them as seconds."""

import re
import warnings
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from rbfflow.data.arrays import Bools, Floats, Ints
from rbfflow.data.categories import FEW_ROWS, MISSING_WORDS, as_categories, as_text
from rbfflow.data.errors import InputError, collected_notes, note, quoted_cell
from rbfflow.data.zones import LOCAL, offsets_in, written_offsets, zone_of

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"[0-3]?\d(?:st|nd|rd|th)?"
_YEAR = r"(?:1[6-9]|2[01])\d\d"
_DATE = re.compile(
    rf"(?i)(?:[a-z]{{3,9}},? )?(?:{_YEAR}[-/.][01]?\d[-/.]{_DAY}|{_DAY}[-/.]{_DAY}[-/.]{_YEAR}"
    rf"|{_DAY}/{_DAY}/\d\d|[0-3]\d[-.][0-3]\d[-.]\d\d"
    rf"|{_DAY}\.?[- ]?{_MONTH}[-, ]*\d{{2,4}}|{_MONTH} {_DAY},? {_YEAR})"
    r"(?:[T, ]+\d\d?[:.]\d\d.*)?"
)
_SHORT_YEAR = (
    rf"(?i)(?:[a-z]{{3,9}},? )?{_DAY}(?:[-/.]{_DAY}[-/.]|\.?[- ]?{_MONTH}[-, ]*)\d\d(?:\D|$)"
)
_MONTH_NAME = _MONTH.replace("[a-z]*", "(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)?")
_DOTTED_TIME = re.compile(r"[0-2]?\d\.[0-5]\d\.[0-5]\d")
# What may be a date or a time in some other format.
_DATE_LIKE = re.compile(
    rf"(?i)(.{{0,12}}[\d\W]|){_MONTH_NAME}\W*(\d\d?|{_YEAR})\b.{{0,30}}"
    rf"|{_YEAR}[-/][01]\d\b.{{0,20}}|[01]?\d[-/]{_YEAR}|{_DOTTED_TIME.pattern}"
)
# Those of SAS, Db2, C's ctime and web servers' logs, and months.
_OTHER_FORMATS = (
    *(whole + rest for whole in ("%d%b%Y:%H:%M:%S", "%Y-%m-%d-%H.%M.%S") for rest in ("", ".%f")),
    *("%a %b %d %H:%M:%S %Y", "%d/%b/%Y:%H:%M:%S %z"),
    *("%Y-%m", "%m/%Y", "%b-%Y", "%b %Y", "%B %Y"),
)
_DAY_CODE = re.compile("%[^HIMSfp]")
# The least and the greatest days of databases, spreadsheets and Unix, and round ends of time.
_PLACEHOLDERS = (
    *("1000-01-01", "1582-10-14", "1601-01-01", "1677-09-21", "1753-01-01", "1800-01-01"),
    *("1899-12-30", "1899-12-31", "1900-01-01", "1970-01-01"),
    *("2099-01-01", "2099-12-31", "2100-01-01", "2199-12-31"),
)
# The placeholders that may not even parse, such as 0000-00-00 and 31/12/9999.
_NO_DATE = re.compile(r"(?:^|\D)(?:000[01]|[2-9]999|4712)|^[0\W]*0$")
_NO_DATE_NUMBERS = (0, 2_958_465, 99_991_231)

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
# Years of two digits are placed around this one, and never around the clock's.
_USUAL_YEAR = 1990
_SETTLING_CELLS = 5_000
_SERIAL_OF_1970 = 25_569
# A feature with more cells than this share that are no dates is not read as dates.
_MAX_STRAYS = 0.2


class _Moments(NamedTuple):
    """Seconds since 1970, and the offsets from UTC. Without an offset, seconds are as written."""

    seconds: Floats
    offsets: Floats

    @classmethod
    def at(cls, seconds: Floats, offset: float = np.nan) -> Self:
        return cls(seconds, np.full(len(seconds), offset))


@dataclass(frozen=True)
class DateRule:
    """How to read a column of dates or durations. A time of day is the duration since midnight.

    Attributes:
        missing: The cells that count as empty.
        format: The strptime format that the user gave, or an unusual one that training had.
        day_first: How `01/02/2024` is read. None if training had no such dates.
        numbering: How training's numbers stood for dates, if it had numbers.
        zone: The time zone on whose clock times are read. None if training's times had none.
        first_year: The first of the hundred years that a year of two digits can mean.
        placeholders: The days that stand for "no date", ascending. So do all beyond the outermost.
    """

    kind: ClassVar[Literal["date"]] = "date"

    missing: tuple[str, ...] = MISSING_WORDS
    format: str | None = None
    day_first: bool | None = None
    numbering: str | None = None
    duration: bool = False
    zone: str | None = "UTC"
    first_year: int = 1969
    placeholders: tuple[str, ...] = ()

    @classmethod
    def infer(cls, column: pd.Series, missing: Collection[str], date_format: str | None) -> Self:
        """Return the rule for a column that is taken to hold dates."""
        rule = cls(tuple(missing), duration=column.dtype.kind == "m")
        if column.dtype.kind in "mM":
            return rule if rule.duration else rule._settled(_typed_moments(column), column)
        levels = as_categories(column, missing).cat.categories
        if date_format := format_of(levels, date_format):
            rule = replace(rule, format=date_format, duration=not _DAY_CODE.search(date_format))
        elif _mostly(_DURATION, levels):
            rule = replace(rule, duration=True)
        elif (numbers := _as_numbers(levels)) is not None:
            rule = replace(rule, numbering=_numbering(numbers, column.name))
        else:
            rule = replace(rule, day_first=_day_comes_first(levels, column.name, None))
        if rule.duration:
            return rule
        levels = levels[:: len(levels) // _SETTLING_CELLS + 1]
        with collected_notes():  # Reading the column gives them.
            moments = rule._moments(levels, column.name)
            if (short := rule._has_short_year(levels) & ~np.isnan(moments.seconds)).any():
                rule = replace(rule, first_year=_fitting_century(moments.seconds, short))
                moments = rule._moments(levels, column.name)
        return rule._settled(moments, column)

    def read(self, column: pd.Series, strict: bool = False) -> Floats:
        """Return seconds since 1970 on the zone's clock. Unless `strict`, a few cells may fail."""
        if column.dtype.kind == "m":
            return as_seconds(column)
        if column.dtype.kind == "M":
            return self._on_clock(_typed_moments(column), column.name)
        as_usual = not (self.format or self.duration) and self.missing == MISSING_WORDS
        if as_usual and len(column) <= FEW_ROWS and (moments := _iso_moments(column.tolist())):
            return self._on_clock(moments, column.name)
        column = as_categories(column, self.missing)
        moments = self._moments(levels := column.cat.categories, column.name)
        unread = np.isnan(moments.seconds)
        unread[unread] = ~np.asarray(levels[unread].str.contains(_NO_DATE.pattern), bool)
        if (unread := np.append(unread, False)[column.cat.codes]).any():
            strays = column[unread]
            row, cell = strays.index[0] + 1, quoted_cell(strays.iloc[0])
            found = f"In {column.name!r}, data row {row:,} has {cell}"
            if strict or len(strays) > _MAX_STRAYS * column.count():
                raise InputError(
                    f"{found}, which is not a date like the others. Correct it, name it with "
                    "--missing, or give --date-format, such as %d/%m/%Y."
                )
            note(f"{found}, which is no date. Such cells were read as missing ({len(strays):,}).")
        return np.append(self._on_clock(moments, column.name), np.nan)[column.cat.codes]

    @cached_property
    def no_dates(self) -> list[tuple[float, float]]:
        """The open ranges of seconds that are placeholders: a day to each side, for any zone."""
        days = as_seconds(np.array(self.placeholders, "M8[D]"))
        starts, ends = days - _DAY_SECONDS, days + _DAY_SECONDS
        starts[:1], ends[-1:] = -np.inf, np.inf
        return list(zip(starts.tolist(), ends.tolist(), strict=True))

    def _without_placeholders(self, seconds: Floats) -> Floats:
        for start, end in self.no_dates:
            if (found := (start < seconds) & (seconds < end)).any():
                seconds = np.where(found, np.nan, seconds)
        return seconds

    def _settled(self, moments: _Moments, column: pd.Series) -> Self:
        """Return the rule with the placeholders, century and zone that suit these dates."""
        rule = replace(self, placeholders=_PLACEHOLDERS)
        known = ~np.isnan(rule._without_placeholders(moments.seconds))
        if not known.any():
            return replace(rule, placeholders=(_PLACEHOLDERS[0], _PLACEHOLDERS[-1]), zone=None)
        seconds, offsets = moments.seconds[known], moments.offsets[known]
        first, last = years_of(np.array([seconds.min(), seconds.max()])).tolist()
        # Among births, 1970-01-01 is a birthday.
        far = (day for day in _PLACEHOLDERS[1:-1] if not first - 1 <= int(day[:4]) <= last + 1)
        zone, zoned = None, ~np.isnan(offsets)
        if zoned.any():
            if (seconds[~zoned] % _DAY_SECONDS).any():
                raise InputError(
                    f"In {column.name!r}, some times have a zone and others have none, so they "
                    "may be hours apart. Write them alike."
                )
            typed = getattr(column.dtype, "tz", None)
            zone = getattr(typed, "key", getattr(typed, "zone", None))
            zone = zone or zone_of(seconds[zoned], offsets[zoned])
        placeholders = (_PLACEHOLDERS[0], *far, _PLACEHOLDERS[-1])
        first_year = century_around(first, last)
        return replace(rule, zone=zone, first_year=first_year, placeholders=placeholders)

    def _on_clock(self, moments: _Moments, name: object) -> Floats:
        """Return the seconds on the clock of the rule's zone, with NaN for a placeholder."""
        seconds, offsets = self._without_placeholders(moments.seconds), moments.offsets
        if self.zone == "UTC" or not (zoned := ~np.isnan(seconds + offsets)).any():
            return seconds
        if self.zone is None:
            found = f"The times in {name!r} have a zone here, and had none in training"
            if offsets[zoned].any():
                raise InputError(f"{found}. Write them on training's clock, without a zone.")
            note(f"{found}, so training's were taken to be in UTC.")
        elif self.zone != LOCAL:
            offsets = offsets_in(self.zone, seconds)
        return np.where(zoned, seconds + offsets, seconds)

    def _has_short_year(self, levels: pd.Index) -> Bools:
        if self.format:
            return np.full(len(levels), "%y" in self.format)
        return np.asarray(levels.str.match(_SHORT_YEAR, na=False), bool)

    def _moments(self, levels: pd.Index, name: object) -> _Moments:
        """Parse distinct cells. One that is no date gives NaN."""
        if levels.empty:
            return _Moments.at(np.empty(0))
        if self.format and fits_format(levels, self.format):
            seconds = as_seconds(_parsed(levels, self.format))
            if self.duration:
                return _Moments.at(seconds % _DAY_SECONDS)
            if "%y" in self.format:
                seconds = _in_century(seconds, self.first_year)
            return _Moments(seconds, written_offsets(levels))
        if self.duration:
            return _Moments.at(_durations(levels))
        with suppress(pa.ArrowInvalid):  # The quick way, for ISO 8601 with no offset.
            return _Moments.at(as_seconds(pa.array(levels).cast(pa.timestamp("us")).to_numpy()))
        if (numbers := _as_numbers(levels)) is not None:
            numbering = _numbering(numbers, name, self.numbering)
            offset = 0 if numbering.endswith("seconds") else np.nan
            return _Moments.at(_seconds_of_numbers(numbers, numbering), offset)
        day_first = bool(_day_comes_first(levels, name, self.day_first))
        seconds = _parse_written(levels, day_first, self.first_year, name)
        return _Moments(seconds, written_offsets(levels))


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


def years_of(seconds: Floats) -> Ints:
    return from_seconds(seconds).astype("M8[Y]").view(np.int64) + 1970


def may_be_dates(numbers: Floats) -> bool:
    """Return whether all numbers fit one way of numbering the dates from 1990 to 2050."""
    if numbers[0] and numbers[0] < _NUMBERINGS["serial"][0]:
        return False
    numbers = numbers[~np.isin(numbers, _NO_DATE_NUMBERS)]
    least, most = np.fmin.reduce(numbers, initial=np.inf), np.fmax.reduce(numbers, initial=0)
    return any(first <= least < most <= last for first, last in _NUMBERINGS.values())


def century_around(first: int, last: int) -> int:
    """Return the first of the hundred years that have these in their middle, or end with them."""
    return (max(first, last - 100) + last + 1) // 2 - 50


def is_year(name: str, numbers: Floats) -> bool:
    """Return whether a numeric feature is a calendar year, and so a position in time."""
    if not re.search(r"(?i:(^|[\W_])(year|yr)($|[\W_]))|[a-z]Year$", name):
        return False
    return bool(_YEARS[0] <= np.fmin.reduce(numbers) < np.fmax.reduce(numbers) <= _YEARS[1])


def are_dates(levels: pd.Index) -> bool:
    """Return whether most of these distinct cells look like dates, times or durations."""
    # Many times such as 08.10.00 are dates too, but not those on the hour.
    if _mostly(_DOTTED_TIME, levels) and any(".00." in cell for cell in _judged(levels)):
        return False
    return _mostly(_DATE, levels) or _mostly(_DURATION, levels)


def may_be_written_dates(levels: pd.Index) -> bool:
    """Return whether most of these distinct cells may be dates or times in an unusual format."""
    return _mostly(_DATE_LIKE, levels)


def format_of(levels: pd.Index, given: str | None) -> str | None:
    """Return the format that fits these distinct cells: the `given` one, or an unusual one."""
    if given and fits_format(levels, given):
        return given
    if _mostly(_DATE, levels) or not may_be_written_dates(levels):
        return None
    # Every cell must fit, since the season 2011-12 is no month.
    cells = pd.Index([cell for cell in _judged(levels) if re.search(r"\d", cell)])
    return next((each for each in _OTHER_FORMATS if _parsed(cells, each).notna().all()), None)


def fits_format(levels: pd.Index, date_format: str) -> bool:
    """Return whether most of these distinct cells are dates in a strptime format."""
    return bool(_parsed(_sample(levels), date_format).notna().mean() > 0.5)


def is_dated(column: pd.Series) -> bool:
    """Return whether the source itself types the column as dates or times."""
    if column.dtype == object:
        return pd.api.types.infer_dtype(column) in ("date", "datetime", "time", "timedelta")
    return column.dtype.kind in "mM"


def _typed_moments(column: pd.Series) -> _Moments:
    seconds, zone = as_seconds(column), getattr(column.dtype, "tz", None)
    return _Moments.at(seconds) if zone is None else _Moments(seconds, offsets_in(zone, seconds))


def _iso_moments(cells: list[object]) -> _Moments | None:
    """Read cells that are all in ISO 8601, or return None. pandas would take milliseconds."""
    moments = _Moments.at(np.empty(len(cells)))
    for row, text in enumerate(map(str, cells)):
        try:
            moment = datetime.fromisoformat(text if _ISO.match(text) else "")
        except ValueError:
            return None
        moments.seconds[row] = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        if (offset := moment.utcoffset()) is not None:
            moments.offsets[row] = offset.total_seconds()
    return moments


def _sample(levels: pd.Index) -> pd.Index:
    return levels[:: len(levels) // 200 + 1]


def _mostly(pattern: re.Pattern[str], levels: pd.Index) -> bool:
    sample = _judged(levels)
    return sum(bool(pattern.fullmatch(level)) for level in sample) > 0.8 * len(sample)


def _judged(levels: pd.Index) -> list[str]:
    """Return a sample of the cells, without the one or two that say "no date"."""
    sample = _sample(levels).tolist()
    dates = [cell for cell in sample if not _NO_DATE.search(cell)]
    return dates if dates and len(sample) - len(dates) <= 2 else sample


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


def _parse_written(levels: pd.Index, day_first: bool, first_year: int, name: object) -> Floats:
    """Parse as ISO 8601, then in the format of the first other date, then the rest one by one."""
    seconds = as_seconds(_parsed(levels, "ISO8601"))
    rest = levels.where(np.isnan(seconds) & levels.str.fullmatch(_DATE.pattern))
    if rest.isna().all():
        return seconds
    short = np.asarray(rest.str.match(_SHORT_YEAR, na=False), bool)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        date_format = guess_datetime_format(rest.dropna()[0], dayfirst=day_first)
    seconds = np.fmax(seconds, as_seconds(_parsed(rest, date_format or "ISO8601")))
    rest = rest.where(np.isnan(seconds))
    # pandas takes a century from the clock, and 29 February is not in every year 00.
    leap = rest.str.replace(r"^(\D*(?:29\W*\w+|0?2\W29)\W)00\b", r"\g<1>2000", regex=True)
    seconds = np.fmax(seconds, guessed := as_seconds(_parsed(leap, "mixed", day_first)))
    seconds[short] = _in_century(seconds[short], first_year)
    for place in np.flatnonzero(~np.isnan(guessed))[:1]:
        years = f", with years from {first_year} to {first_year + 99}" if short[place] else ""
        note(
            f"In {name!r}, dates such as {quoted_cell(rest[place])} were read as "
            f"{quoted_cell(from_seconds(seconds[place]).astype('M8[D]'))}{years}. If they are not, "
            "pass --date-format, or write them as 2024-01-31."
        )
    return seconds


def _in_century(seconds: Floats, first_year: int) -> Floats:
    """Move each date by whole centuries into the hundred years from `first_year`."""
    dates = from_seconds(seconds)
    months = dates.astype("M8[M]")
    centuries = (years_of(np.nan_to_num(seconds)) - first_year) // 100
    return as_seconds(months - (1200 * centuries).astype("m8[M]") + (dates - months))


def _fitting_century(seconds: Floats, short: Bools) -> int:
    """Return the first year under which the `short` years lie close together, and near the rest."""
    full = years_of(seconds[~short & ~np.isnan(seconds)])
    full = full[(_YEARS[0] < full) & (full < _YEARS[1])]
    usual = int(np.median(full)) if len(full) else _USUAL_YEAR
    firsts = np.arange(usual - 99, usual + 51)[:, None]
    years = firsts + (np.unique(years_of(seconds[short]) % 100) - firsts) % 100
    middles = (years.min(axis=1) + years.max(axis=1)) / 2
    return int(firsts[np.argmin(np.ptp(years, axis=1) + np.abs(middles - usual) / 2), 0])


def _parsed(levels: pd.Index, date_format: str, day_first: bool = False) -> pd.DatetimeIndex:
    levels = levels.where(~levels.isin(["now", "today"]))  # pandas would ask the clock.
    try:
        dates = pd.to_datetime(
            levels, format=date_format, dayfirst=day_first, utc=True, errors="coerce"
        )
    except ValueError as fault:
        raise InputError(f"--date-format {date_format!r} is not valid: {fault}.") from None
    return dates.tz_localize(None).as_unit("us")


def _day_comes_first(levels: pd.Index, name: object, trained: bool | None) -> bool | None:
    """Return whether the day comes first, from the values or else from the training rule.

    Return None if it makes no difference to these dates, and refuse them if nothing decides it.
    """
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
    example = quoted_cell(levels[(first != second).idxmax()])
    raise InputError(
        f"In {name!r}, dates such as {example} could have the "
        f"day or the month first{against}. Give --date-format, such as %d/%m/%Y or %m/%d/%Y."
    )
