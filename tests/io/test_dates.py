import pandas as pd
import pytest

from rbfflow import InputError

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
    with pytest.raises(InputError, match=r"'01/02/2024' could .* --date-format"):
        read_column(cells, time="x")
    data = read_column(cells, time="x", date_format="%d/%m/%Y")
    assert data.times.dt.month.tolist() == [2, 4]


def test_guess_at_a_year_of_two_digits_is_told(read_column):
    [message] = read_column(["24/01/02", "24/01/03"], time="x").notes
    assert "'24/01/02' were read as 2002-01-24" in message


def test_numbers_serve_as_times(read_column):
    assert read_column(["10", "9"], time="x").times.tolist() == [10, 9]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["2024-01-01", "soon"], "row 2 has 'soon'"),
        (["2024-01-01", "2024-13-01"], "row 2 has '2024-13-01'"),
        (["2024-01-01", ""], "empty in data row 2"),
        (["13/01/2024", "01/14/2024"], "day or the month first"),
    ],
)
def test_faulty_times_are_refused(read_column, cells, cause):
    with pytest.raises(InputError, match=cause):
        read_column(cells, time="x")
