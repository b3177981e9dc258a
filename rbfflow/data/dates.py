"""Dates: recognizing a column of them, and reading the column that orders the rows."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from rbfflow.data.arrays import Floats
from rbfflow.data.errors import InputError, note
from rbfflow.data.levels import MISSING_WORDS, as_levels

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"[0-3]?\d(?:st|nd|rd|th)?"
_YEAR = r"(?:1[6-9]|2[01])\d\d"
_DATE = re.compile(
    rf"(?i)(?:[a-z]{{3,9}},? )?(?:{_YEAR}[-/.][01]?\d[-/.]{_DAY}|{_DAY}[-/.]{_DAY}[-/.]{_YEAR}"
    rf"|{_DAY}/{_DAY}/\d\d|[0-3]\d[-.][0-3]\d[-.]\d\d"
    rf"|{_DAY}\.?[- ]?{_MONTH}[-, ]*\d{{2,4}}|{_MONTH} {_DAY},? {_YEAR})"
    r"(?:[T, ]+\d\d?[:.]\d\d.*)?"
)

# The years 1990 to 2050 as spreadsheet serial numbers, as YYYYMMDD, and in Unix seconds and ms.
_NUMBERED_DATES = ((32_874, 54_789), (19_900_101, 20_500_101), (6.3e8, 2.6e9), (6.3e11, 2.6e12))


def may_be_dates(numbers: Floats) -> bool:
    if numbers[0] < _NUMBERED_DATES[0][0]:
        return False
    least, most = np.nanmin(numbers), np.nanmax(numbers)
    return any(first <= least < most <= last for first, last in _NUMBERED_DATES)


def are_dates(levels: pd.Index) -> bool:
    sample = levels[:: len(levels) // 200 + 1].tolist()
    return sum(bool(_DATE.fullmatch(level)) for level in sample) > 0.8 * len(sample)


def is_dated(column: pd.Series) -> bool:
    """Whether the source itself types the column as dates or times."""
    if column.dtype == object:
        return pd.api.types.infer_dtype(column) in ("date", "datetime", "time", "timedelta")
    return column.dtype.kind in "mM"


def read_dates(column: pd.Series, date_format: str | None) -> tuple[pd.Series, str | None]:
    """The column as datetime64 in UTC, and the format in which its text was read."""
    if column.dtype.kind == "M":
        return pd.to_datetime(column, utc=True).dt.tz_localize(None).dt.as_unit("us"), None
    column = as_levels(column, MISSING_WORDS)
    levels = column.cat.categories
    if date_format is not None:
        dates = _parsed(levels, date_format)
    else:
        day_first = _day_comes_first(column)
        dates = _parsed(levels, "ISO8601")
        if dates.hasnans:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                date_format = guess_datetime_format(levels[dates.isna()][0], dayfirst=day_first)
            dates = dates.where(dates.notna(), _parsed(levels, date_format or "ISO8601"))
        if dates.hasnans:
            rest = levels.where(dates.isna() & levels.str.fullmatch(_DATE.pattern))
            guessed = _parsed(rest, "mixed", day_first)
            if (found := guessed.notna()).any():
                note(
                    f"In {column.name!r}, dates such as {rest[found][0]!r} were read as "
                    f"{guessed[found][0]:%Y-%m-%d}. If they are not, pass --date-format."
                )
            dates = dates.where(dates.notna(), guessed)
    if dates.hasnans:
        cell = levels[dates.isna()][0]
        raise InputError(
            f"In {column.name!r}, data row {(column == cell).idxmax() + 1:,} has {cell!r}, which "
            "is not a date like the others. Correct it, or give --date-format, such as %d/%m/%Y."
        )
    times = np.append(dates.to_numpy(), np.datetime64("NaT", "us"))[column.cat.codes]
    return pd.Series(times, column.index, name=column.name), date_format


def _parsed(levels: pd.Index, date_format: str, day_first: bool = False) -> pd.DatetimeIndex:
    try:
        dates = pd.to_datetime(
            levels, format=date_format, dayfirst=day_first, utc=True, errors="coerce"
        )
    except ValueError as fault:
        raise InputError(f"--date-format {date_format!r} is not valid: {fault}.") from None
    return dates.tz_localize(None).as_unit("us")


def _day_comes_first(column: pd.Series) -> bool:
    levels = column.cat.categories
    parts = levels.str.extract(r"^(?:\w+,? )?(\d\d?)([-/.])(\d\d?)\2\d\d").dropna()
    first, second = parts[0].astype(int), parts[2].astype(int)
    day_first, month_first = (first > 12).any(), (second > 12).any()
    if day_first != month_first:
        return bool(day_first)
    # Dates with periods have the day first wherever they are written.
    if not day_first and ((first == second).all() or (parts[1] == ".").all()):
        return len(parts) > 0
    raise InputError(
        f"In {column.name!r}, dates such as {levels[(first != second).idxmax()]!r} could have the "
        "day or the month first. Give --date-format, such as %d/%m/%Y or %m/%d/%Y."
    )


def as_seconds(times: pd.Series) -> Floats:
    """Dates as seconds since 1970, and numbers as they are."""
    if times.dtype.kind == "M":
        times = (pd.to_datetime(times, utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    return times.to_numpy(dtype=np.float64)
