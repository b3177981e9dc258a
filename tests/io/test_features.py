import pytest

from rbfflow import InputError
from rbfflow.data import inference

ROWS = range(40)


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("ref", [f"C-{i * 7}" for i in ROWS], "ids"),
        ("customer_id", [i * 7 + 100 for i in ROWS], "ids"),
        ("n", [i + 1 for i in ROWS], "row numbers"),
        ("spare", ["" for _ in ROWS], "empty"),
    ],
)
def test_unfit_columns_are_carried_with_a_note(read_column, name, cells, reason):
    data = read_column(cells, name)
    assert (list(data.X), list(data.carried)) == (["other"], [name])
    assert f"{name!r} ({reason})" in data.notes[0]
    assert read_column(cells, name, nominal=[name]).schema.features[name] == "nominal"


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("remark", [f"called back on day {i % 25}" for i in ROWS], "text"),
        ("seen", [f"2024-01-{i % 9 + 1:02d} 10:00" for i in ROWS], "date"),
        ("seen", [f"{i % 9 + 10}/02/2024" for i in ROWS], "date"),
        ("seen", [f"0{i % 9 + 1}.02.24" for i in ROWS], "date"),
        ("seen", [f"Mar {i % 9 + 1}, 2024" for i in ROWS], "date"),
        ("order_date", [45300 + i % 9 for i in ROWS], "date"),
    ],
)
def test_dates_and_text_are_features_and_are_carried_as_written(read_column, name, cells, kind):
    data = read_column(cells, name)
    assert (list(data.X), list(data.carried)) == ([name, "other"], [name])
    assert data.schema.features == {name: kind, "other": "numeric"}
    assert data.features[name].notna().all()
    assert read_column(cells, name, nominal=[name]).schema.features[name] == "nominal"


def test_distinct_measurements_are_not_ids(read_column):
    assert "paid" in read_column([i * 7 + 100 for i in ROWS], "paid").X


def test_numbers_in_the_range_of_dates_stay_with_a_note(read_column):
    data = read_column([45300 + i % 9 for i in ROWS])
    assert "x" in data.X
    assert "may be dates" in data.notes[0]


def test_fifty_thousand_levels_stay_one_feature(read_column):
    data = read_column([f"shop{i % 50_000}" for i in range(75_000)])
    assert len(data.X["x"].cat.categories) == 50_000


def test_too_many_levels_are_refused(read_column, monkeypatch):
    monkeypatch.setattr(inference, "MAX_CATEGORIES", 3)
    with pytest.raises(InputError, match="'x' has 4 categories, and the limit is 3"):
        read_column("pqrs" * 5)


def test_refusal_names_what_was_set_aside_when_nothing_is_left(read):
    with pytest.raises(InputError, match=r"No column is left.*'id' \(ids\)"):
        read("id,y\nc1,a\nc2,b")


def test_spellings_of_a_level_are_merged_unless_declared_nominal(read_column):
    cells = ["Red", "Red", " red ", "RED", "blue"]
    assert read_column(cells).X["x"].tolist() == ["Red"] * 4 + ["blue"]
    assert read_column(cells, nominal=["x"]).X["x"].nunique() == 4


def test_none_is_a_level_and_na_missing_unless_told_otherwise(read_column):
    cells = ["EU", "NA", "None", "?", ""]
    assert read_column(cells).X["x"].isna().tolist() == [False, True, False, True, True]
    assert read_column(cells, missing=[""]).X["x"].dropna().tolist() == cells[:4]


@pytest.mark.parametrize("fillers", [["No remarks"] * 50, ["No remarks", "None", "OK"] * 100])
def test_a_common_filler_leaves_free_text_text(read_column, fillers):
    remarks = [f"called back on day {i}" for i in ROWS]
    assert read_column(remarks + fillers).schema.features["x"] == "text"


def test_a_few_rare_phrases_leave_categories_nominal(read_column):
    cells = ["paid in full", "paid in part"] * 100 + [f"paid by plan {i}" for i in range(12)]
    assert read_column(cells).schema.features["x"] == "nominal"
