"""Time zones: the offsets that cells are written with, and the zone that they belong to."""

import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rbfflow.data.arrays import Floats

# In place of a zone, for times from several: each is read on its own clock.
LOCAL = "local"

_OFFSET = (
    r"(?:\d:\d\d|T\d{4,6})(?:[.,]\d+)? ?(?:[AaPp][Mm] ?)?"
    r"(?:(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?|Z|UTC|GMT)"
)
# Placeholders for "no date", which may be written in any way, have no such year.
_DATED_TIME = re.compile(r"[-/.\d]*(?:19|20)\d\d[-/.\d]*[T ]\d\d?:\d\d.{0,20}")
_FIRST_CELLS = 50
# pandas 2 converts no time outside the years 1678 to 2261.
_CONVERTIBLE = 9e9


def written_offsets(cells: pd.Index) -> Floats:
    """Return the seconds by which each cell says that it is ahead of UTC, or NaN.

    Examples:
        >>> written_offsets(pd.Index(["2024-01-31 09:30-01:00", "09:30Z", "2024-01-31"])).tolist()
        [-3600.0, 0.0, nan]
    """
    parts = pc.extract_regex(pa.array(cells, pa.large_string()), _OFFSET)
    sign, hours, minutes = (pc.struct_field(parts, n) for n in ("sign", "hours", "minutes"))
    hours, minutes = (np.asarray(pc.utf8_lpad(n, 1, "0").cast("double")) for n in (hours, minutes))
    return np.where(pc.equal(sign, "-").fill_null(False), -60, 60) * (60 * hours + minutes)


def kind_of_times(column: pd.Series) -> str | None:
    """Say whether a column's first cells are times with a zone or without. None if neither."""
    if column.dtype.kind == "M":
        zoned = {isinstance(column.dtype, pd.DatetimeTZDtype)} if column.count() else set()
    elif isinstance(column.dtype, pd.StringDtype):
        times = filter(_DATED_TIME.fullmatch, column.head(_FIRST_CELLS).dropna().tolist())
        zoned = {bool(re.search(_OFFSET, cell)) for cell in times}
    else:
        return None
    return f"times {'with' if zoned.pop() else 'without'} a zone" if len(zoned) == 1 else None


def offsets_in(zone: object, seconds: Floats) -> Floats:
    """Return the seconds by which a zone is ahead of UTC at each of these instants."""
    whole = np.floor(np.nan_to_num(seconds)).clip(-_CONVERTIBLE, _CONVERTIBLE).astype(np.int64)
    local = pd.DatetimeIndex(whole.view("M8[s]"), tz="UTC").tz_convert(zone).tz_localize(None)
    return (local.to_numpy("M8[s]").view(np.int64) - whole).astype(np.float64)


def with_zone(times: pd.Series, zone: str | None) -> pd.Series:
    """Return times on a zone's clock as that zone's. An hour that came twice is the later."""
    return times.dt.tz_localize(zone, np.zeros(len(times), bool), nonexistent="shift_forward")


def zone_of(seconds: Floats, offsets: Floats) -> str:
    """Return the instants' one offset, or else a zone that has each one's offset, or LOCAL."""
    if (offsets == offsets[0]).all():
        hours, minutes = divmod(abs(int(offsets[0])) // 60, 60)
        return f"{'-' if offsets[0] < 0 else '+'}{hours:02}:{minutes:02}" if offsets[0] else "UTC"
    # Most zones fail on one instant of each offset, which is quick to try.
    trials = dict(zip(offsets.tolist(), seconds.tolist(), strict=True))
    zones = (name for name in available_timezones() if "/" in name)
    # Central European Time would otherwise go by the name Africa/Ceuta.
    for zone in sorted(zones, key=lambda name: (not name.startswith("Europe"), name)):
        found = (datetime.fromtimestamp(at, ZoneInfo(zone)).utcoffset() for at in trials.values())
        fits = all(one == timedelta(seconds=o) for one, o in zip(found, trials, strict=True))
        if fits and (offsets_in(zone, seconds) == offsets).all():
            return zone
    return LOCAL


def transitions(zone: str | None) -> tuple[Floats, Floats]:
    """Return the instants at which a zone's offset changes, and the offsets around them."""
    days = np.arange(-4e9, 7.3e9, 86_400.0)  # From 1843 to 2201.
    offsets = offsets_in(zone, days)
    changes = np.flatnonzero(np.diff(offsets))
    before, after = days[changes], days[changes + 1]
    while (after - before > 1).any():
        middle = (before + after) // 2
        unchanged = offsets_in(zone, middle) == offsets[changes]
        before, after = np.where(unchanged, middle, before), np.where(unchanged, after, middle)
    return after, offsets[np.append(0, changes + 1)]
