"""What a column's rule makes of a later table that is written another way."""

from concurrent.futures import ThreadPoolExecutor
from datetime import time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy import nan
from scipy.sparse import csc_matrix

from rbfflow import InputError, Note, RBFClassifier
from rbfflow.data.errors import collected_notes
from rbfflow.data.inference import infer_schema

pytestmark = pytest.mark.filterwarnings("ignore::rbfflow.Note")


def reread(trained, later):
    """The later cells under the trained column's rule, and the notes on them."""
    schema = infer_schema(pd.DataFrame({"x": trained}))
    with collected_notes() as notes:
        column = schema.read(pd.DataFrame({"x": later})).to_frame()["x"]
    return column.astype(object).where(column.notna(), None).tolist(), notes


def moments(*texts):
    return [text and pd.Timestamp(text) for text in texts]


@pytest.mark.parametrize(
    ("trained", "later", "expected"),
    [
        (["a", "b", "?"], ["NA", "", " a", "B", None], [None, None, "a", "b", None]),
        (["$1,234.50", "$3"], ["$1,234", "", 7.5, "USD 2"], [1234, None, 7.5, 2]),
        (["1.234,5", "2,5"], ["1.234", "2.5"], [1.234, 2.5]),
        (["1.234,5", "2,5"], ["1.234", "7"], [1234, 7]),
        ([True, False], [1, 0], ["True", "False"]),
        ([True, False], ["0.0", "TRUE", "yes"], ["False", "True", "True"]),
        ([1, 0, 1], [True, False], [1, 0]),
        ([1, 0, 1], ["true", "FALSE", "NA"], [1, 0, None]),
        ([1, 0, 1], [True, None], [1, None]),
        (["Y", "S", "N"], ["0", "S", "S"], ["0", "S", "S"]),
        (["007", "012"], [7, 12.0], ["007", "012"]),
        (["45%", "5%"], ["0", "12.5%"], [0, 0.125]),
        ([Decimal("1.5"), None, Decimal(2)], [Decimal("1.125"), "?"], [1.125, None]),
        ([1.5, pd.NA, 2], [Decimal("2.5"), 3.5, pd.NA], [2.5, 3.5, None]),
        (pd.Categorical(np.float32([0.1, 0.7])), pd.Categorical([0.7, 0.1]), ["0.7", "0.1"]),
        (pd.Categorical([0.1, 0.7]), np.float32([0.7, 0.1] * 20), ["0.7", "0.1"] * 20),
        (["13/01/2024"], ["01/02/2024", "2024-03-04"], moments("2024-02-01", "2024-03-04")),
        (["01/13/2024"], ["01/02/2024", "?"], moments("2024-01-02", None)),
        (["2024-01-13"], [1_706_745_600_000], moments("2024-02-01")),
        (["2024-01-13"], [45_323.5], moments("2024-02-01 12:00")),
        (["2024-01-13T09:00Z"], ["2024-02-01T12:00+02:00"], moments("2024-02-01 10:00")),
        (["14:30"], [time(1, 2), "1:02 PM"], moments("1970-01-01 1:02", "1970-01-01 13:02")),
        ([timedelta(1)], ["2 days 01:00:00"], moments("1970-01-03 01:00")),
    ],
)  # fmt: skip
def test_another_spelling_gives_the_same_value(trained, later, expected):
    assert reread(trained, later)[0] == expected


@pytest.mark.parametrize(
    ("trained", "later", "cause"),
    [
        (["45%", "5%"], ["45", "5"], "held percentages"),
        (["45%", "5%"], ["0.45", "0.05"], "held percentages"),
        (["45%", "5%"], [45, 5], "held percentages"),
        (["45%", "5%"], ["45", "45", "5%"], "has “45”"),
        ([45, 5], ["45%", "5%"], "45% could be 45 or 0.45"),
        (["$4.50", "$5"], ["€4.50"], "is in '€' here"),
        (["a", "b"], [["a"], ["b"]], "holds lists"),
        ([1.5, 2], [{"a": 1}], "holds numbers, but"),
        (["2024-01-13"], ["01/02/2024"], "day or the month first"),
        (["13/01/2024"], ["01/13/2024"], "not written as in training"),
        (["2024-01-13"], ["soon"], "not a date"),
        (["2024-01-13"], [7], "cannot be read as dates"),
    ],
)
def test_an_ambiguous_spelling_is_refused_by_column(trained, later, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        reread(trained, later)
    assert "'x'" in str(refusal.value)


@pytest.mark.parametrize(
    ("trained", "later", "expected", "told"),
    [
        (["45%", "5%"], [0.45], [0.45], "0.45 was read as 45%"),
        ([0.45, 0.05], ["45%"], [0.45], "as hundredths"),
        ([1.5, 2], [np.inf, 1], [None, 1], "Infinite values"),
        ([1.5, 2], ["", "NA"], [None, None], "No row here has a value"),
        (["a", "b"], [nan, nan], [None, None], "No row here has a value"),
        (["2024-01-13"], ["2024-01-13"] * 5 + ["2024-02-31"],
         [*moments("2024-01-13") * 5, None], "no date"),
    ],
)  # fmt: skip
def test_what_is_assumed_is_told_by_column(trained, later, expected, told):
    values, [message] = reread(trained, later)
    assert values == expected
    assert told in message
    assert "'x'" in message


@pytest.mark.parametrize(
    ("cells", "told"),
    [
        ([["a"], ["b"]] * 10, "(lists, mappings or bytes)"),
        (["01/02/2024", "03/04/2024"] * 10, "Give --date-format"),
        (["Rs. 12.50", "Rs. 3.00"] * 10, "was not read as numbers"),
    ],
)
def test_a_column_that_cannot_be_read_in_training_gets_a_note(cells, told):
    with collected_notes() as notes:
        infer_schema(pd.DataFrame({"x": cells, "other": [0.5, 1] * 10}))
    assert any(told in message and "'x'" in message for message in notes)


NUMBERS = np.random.default_rng(0).normal(size=(60, 3))
RARE = NUMBERS[:, 0] > 0.7


def fitted(X, y=RARE, **keywords):
    return RBFClassifier(designer="kmeans:units=5", random_state=0).fit(X, y, **keywords)


@pytest.mark.parametrize(
    "names", [[0, 1, 2], [30, 10, 20], [("a", 1), ("a", 2), ("b", 1)], ["a", 1, 2]]
)
def test_columns_of_any_name_are_matched_by_it(names):
    X = pd.DataFrame(NUMBERS, columns=names)
    model = fitted(X)
    assert np.array_equal(model.predict_proba(X.iloc[:, ::-1]), model.predict_proba(NUMBERS))
    with pytest.raises(InputError, match="columns"):
        model.predict(X.iloc[:, 1:])


def test_polars_categories_and_enums_are_levels():
    colors = np.where(RARE, "red", "blue")
    X = pl.DataFrame(
        {"a": colors, "b": colors}, schema={"a": pl.Categorical, "b": pl.Enum(["red", "blue"])}
    )
    assert np.array_equal(fitted(X, pl.Series(RARE)).predict(X[["b", "a"]]), RARE)


def test_a_sparse_matrix_is_its_dense_twin(monkeypatch):
    monkeypatch.setattr("rbfflow.model.model._DENSE_CELLS", 50)
    X = NUMBERS.clip(0)
    expected = fitted(X).predict_proba(X)
    np.testing.assert_allclose(fitted(csc_matrix(X)).predict_proba(csc_matrix(X)), expected)


@pytest.mark.parametrize(("dtype", "kind"), [("Int64", int), ("boolean", bool), ("category", bool)])
def test_nullable_labels_come_back_as_given(dtype, kind):
    predicted = fitted(NUMBERS, pd.Series(RARE).astype(dtype)).predict(NUMBERS).tolist()
    assert set(map(type, predicted)) == {kind}


def test_a_model_refuses_a_table_without_its_dates_and_text_but_takes_empty_ones():
    days = pd.date_range("2024-01-01", periods=60)
    X = pd.DataFrame(
        {"x": NUMBERS[:, 0], "day": days, "remark": [f"seen by desk {n}" for n in range(60)]}
    )
    model = fitted(X)
    with pytest.raises(InputError, match="needs the columns 'day', 'remark'"):
        model.predict_proba(X[["x"]])
    with pytest.warns(Note, match="No row here has a value in 'day', 'remark'"):
        assert np.isfinite(model.predict_proba(X.assign(day=None, remark=""))).all()


def test_each_fit_keeps_its_own_notes():
    def notes(name):
        return fitted(pd.DataFrame({name: np.arange(60), "x": NUMBERS[:, 0]})).notes_

    with ThreadPoolExecutor(4) as pool:
        for name, [message] in zip("abcdefgh", pool.map(notes, "abcdefgh"), strict=True):
            assert f"'{name}' (row numbers)" in message
