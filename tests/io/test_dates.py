import pandas as pd
import pytest

import rbfflow
from rbfflow import InputError
from rbfflow.data.categories import MISSING_WORDS
from rbfflow.data.dates import DateRule, from_seconds
from rbfflow.data.errors import collected_notes

DAYS = pd.to_datetime(["2024-02-01", "2024-01-13", "2023-12-05"])


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y %H:%M", "%d/%m/%y",
     "%m/%d/%y", "%d.%m.%y", "%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%m/%d/%Y %I:%M %p"],
)  # fmt: skip
def test_spellings_of_dates(read_column, spelling):
    data = read_column(DAYS.strftime(spelling), time="x")
    assert data.times.tolist() == DAYS.tolist()
    assert list(data.X) == ["other"]


def test_year_first_dates_stay_right_among_day_first_ones(read_column):
    cells = ["2024-02-01", "13/01/2024", "05/12/23"]
    assert read_column(cells, time="x").times.tolist() == DAYS.tolist()


def test_offsets_are_compared_in_utc(read_column):
    times = read_column(["2024-01-01T12:00+05:30", "2024-01-01T07:00Z"], time="x").times
    assert times[1] - times[0] == pd.Timedelta(minutes=30)


def test_ambiguous_dates_need_a_format(read_column):
    cells = ["01/02/2024", "03/04/2024"]
    with pytest.raises(InputError, match=r"“01/02/2024” could .* --date-format"):
        read_column(cells, time="x")
    data = read_column(cells, time="x", date_format="%d/%m/%Y")
    assert data.times.dt.month.tolist() == [2, 4]


def test_guess_at_a_year_of_two_digits_is_told(read_column):
    [message] = read_column(["24/01/02", "24/01/03"], time="x").notes
    assert "“24/01/02” were read as “2002-01-24”" in message


def test_numbers_serve_as_times(read_column):
    assert read_column(["10", "9"], time="x").times.tolist() == [10, 9]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["2024-01-01", "soon"], "row 2 has “soon”"),
        (["2024-01-01", "2024-13-01"], "row 2 has “2024-13-01”"),
        (["2024-01-01", ""], "empty in data row 2"),
        (["13/01/2024", "01/14/2024"], "day or the month first"),
    ],
)
def test_faulty_times_are_refused(read_column, cells, cause):
    with pytest.raises(InputError, match=cause):
        read_column(cells, time="x")


def read(trained, later=None, **fields):
    """The dates of a training column, or else of a later one under its rule, as text."""
    rule = DateRule.infer(pd.Series(trained, name="x"), MISSING_WORDS, fields.get("format"))
    with collected_notes():
        seconds = rule.read(pd.Series(trained if later is None else later, name="x"))
    return [str(moment) for moment in from_seconds(seconds).astype("M8[m]")]


def years(*arguments, **fields):
    return [int(moment[:4]) for moment in read(*arguments, **fields)]


@pytest.mark.parametrize(
    ("spelling", "span"),
    [
        ("%d-%m-%y", (1940, 1999)),
        ("%m/%d/%y %H:%M", (1995, 2030)),
        ("%d-%b-%y", (1925, 2005)),
        ("%d.%m.%y", (1925, 2005)),
        ("%d-%m-%y", (2021, 2026)),
    ],
)
def test_years_of_two_digits_get_the_century_that_fits(clock, spelling, span):
    days = pd.date_range(f"{span[0]}-01-25", f"{span[1]}-12-31", periods=60)
    assert years(days.strftime(spelling)) == days.year.tolist()
    assert years(days.strftime(spelling), format=spelling) == days.year.tolist()


def test_a_later_year_of_two_digits_goes_by_training(clock):
    births = ["25-01-40", "25-01-70", "25-01-99"]
    assert years(births, ["25-01-24", "29-02-00", "25-01-05"]) == [1924, 2000, 2005]
    assert years(["25-01-2021", "25-01-2026"], ["25-01-45", "25-01-76"]) == [2045, 1976]


def test_now_is_no_date():
    assert read([*DAYS.astype(str)] * 4 + ["now", "today"])[-2:] == ["NaT", "NaT"]


CLOCKS = ["2024-01-15T09:00", "2024-07-15T23:30"]


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/New_York", "Australia/Lord_Howe", "UTC"])
@pytest.mark.parametrize(("as_text", "repeats"), [(False, 20), (True, 1)])
def test_times_are_read_on_the_clock_of_trainings_zone(zone, as_text, repeats):
    trained = pd.to_datetime(CLOCKS).tz_localize(zone)
    local = pd.to_datetime(CLOCKS * repeats).tz_localize(zone)
    for later in (local, local.tz_localize(None), local.tz_convert("Europe/Madrid")):
        for cells in (later, later.astype(str)):
            assert read(trained.astype(str) if as_text else trained, cells) == CLOCKS * repeats


def test_times_of_many_zones_are_each_on_their_own_clock():
    cells = ["2024-01-15T09:00+09:00", "2024-01-15T09:00-03:30", "2024-01-15T09:00Z"]
    assert read(cells) == ["2024-01-15T09:00"] * 3


def test_a_zone_that_training_lacked_is_refused_unless_it_changes_nothing():
    assert read(CLOCKS, [f"{CLOCKS[0]}Z"]) == CLOCKS[:1]
    with pytest.raises(InputError, match="have a zone here, and had none in training"):
        read(CLOCKS, [f"{CLOCKS[0]}+09:00"])
    with pytest.raises(InputError, match="some times have a zone and others have none"):
        read([CLOCKS[0], f"{CLOCKS[1]}+09:00"])


def test_a_datasets_table_keeps_its_zone():
    times = pd.to_datetime(CLOCKS).tz_localize("Europe/Madrid")
    assert rbfflow.load(pd.DataFrame({"at": times, "y": [0, 1]})).X["at"].tolist() == [*times]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_files_with_and_without_a_zone_are_not_one_table(tmp_path, suffix):
    for name, zone in (("a", "Europe/Madrid"), ("b", None)):
        frame = pd.DataFrame({"at": pd.to_datetime(CLOCKS).tz_localize(zone), "y": [0, 1]})
        getattr(frame, f"to_{suffix}")(tmp_path / f"{name}.{suffix}", index=False)
    with pytest.raises(InputError, match=rf"'at' holds times without a zone in b\.{suffix}, and"):
        rbfflow.load(tmp_path)


def test_files_of_two_zones_are_read_in_the_first(tmp_path):
    times = pd.to_datetime(CLOCKS).tz_localize("Asia/Tokyo")
    for name, cells in (("a", times), ("b", times.tz_convert("UTC"))):
        pd.DataFrame({"at": cells, "y": [0, 1]}).to_parquet(tmp_path / f"{name}.parquet")
    assert rbfflow.load(tmp_path).X["at"].tolist() == [*times] * 2


@pytest.mark.parametrize(
    ("spelling", "placeholder"),
    [
        *(("%Y-%m-%d", day) for day in ("0001-01-01", "9999-12-31", "0000-00-00", "1900-01-01")),
        ("%Y-%m-%d %H:%M:%S+09:00", "9999-12-31 23:59:59"),
        ("%Y-%m-%d %H:%M:%S+09:00", "1970-01-01 09:00:00+09:00"),
        ("%d/%m/%Y", "31/12/9999"),
        ("%m/%d/%Y %I:%M %p", "1/1/0001 12:00 AM"),
        ("%d%b%Y:%H:%M:%S", "31DEC9999:00:00:00"),
        ("%Y%m%d", "99991231"),
        ("%Y%m%d", "0"),
    ],
)
def test_a_placeholder_is_an_empty_cell(read_column, spelling, placeholder):
    dates = DAYS.strftime(spelling).tolist()
    empty, filled = (read_column([*dates, c, c], name="end_date") for c in ("", placeholder))
    assert filled.features["end_date"].tolist() == [*DAYS, pd.NaT, pd.NaT]
    assert filled.notes == empty.notes
    assert read(dates, [placeholder]) == ["NaT"]


def test_a_common_word_among_dates_is_missing_now_and_later(read_column):
    data = read_column([*pd.date_range("2024", periods=12).astype(str), *["still open"] * 20])
    assert data.features["x"].isna().tolist() == [False] * 12 + [True] * 20
    assert data.schema.read([{"x": "still open", "other": 1}]).to_frame()["x"].isna().all()


def test_a_placeholder_among_the_dates_is_a_date():
    assert years(["1950-03-01", "1970-01-01", "1999-01-01"]) == [1950, 1970, 1999]


@pytest.mark.parametrize(
    "spelling",
    ["%d%b%Y:%H:%M:%S", "%a %b %d %H:%M:%S %Y", "%Y-%m-%d-%H.%M.%S", "%Y-%m-%d-%H.%M.%S.%f",
     "%d/%b/%Y:%H:%M:%S -0700", "%Y-%m", "%b-%Y", "%B %Y", "%m/%Y"],
)  # fmt: skip
def test_unusual_spellings_are_dates(read_column, spelling):
    months = pd.date_range("2021-06-01", periods=14, freq="MS")
    assert read_column(months.strftime(spelling)).features["x"].tolist() == months.tolist()


@pytest.mark.parametrize(
    "cells",
    [
        ["18.00.00", "09.45.10"],
        [f"08.{n:02}.00" for n in range(12)],
        ["Jun-21"],
        ["2011-12", "2012-13"],
    ],
    ids=str,
)
def test_what_may_be_dates_names_the_flag(read_column, cells):
    data = read_column(cells * 2)
    assert data.schema.features.get("x") != "date"
    assert "--date-format" in data.notes[0]


def test_a_format_without_a_day_is_a_time_of_day(read_column):
    data = read_column(["18.00.00", "00.01.05"], date_format="%H.%M.%S")
    assert (data.schema.rules["x"].duration, data.typed.dates[0].tolist()) == (True, [64_800, 65])
