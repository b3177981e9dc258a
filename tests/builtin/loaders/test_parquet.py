from datetime import date, timedelta
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rbfflow
from rbfflow import InputError
from rbfflow.builtin.loaders import parquet
from rbfflow.io.reading import read_batches, read_dataset
from rbfflow.io.source import Source
from rbfflow.plugin import Request


def test_types_are_kept_and_a_stored_index_is_not_the_target(tmp_path):
    columns = {
        "zip": pd.Categorical(["100", "200", "300"]),
        "price": [Decimal("1.10"), None, Decimal("3.00")],
        "count": pd.array([1, None, 3], "Int64"),
        "paid": [True, None, False],
        "day": [date(2024, 1, 1)] * 3,
        "tags": [["a"], [], None],
        "fraud": [0, 1, 0],
    }
    pd.DataFrame(columns, index=[7, 3, 5]).to_parquet(tmp_path / "t.parquet")
    data = read_dataset(Source(data=str(tmp_path / "t.parquet")))
    assert data.X.iloc[0].tolist() == ["100", 1.1, 1, "True", pd.Timestamp("2024-01-01")]
    assert data.X.isna().sum().tolist() == [0, 1, 1, 1, 0]
    assert (list(data.carried), data.y.tolist()) == (["day", "tags"], ["0", "1", "0"])


def test_same_table_has_one_digest_and_streams(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_BATCH_CELLS", 30)
    frame = pd.DataFrame({"x": [0.5, 2] * 20, "c": list("pq") * 20, "y": list("aabb") * 10})
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_csv(tmp_path / "t.csv", index=False)
    data = rbfflow.load(tmp_path / "t.csv")
    assert rbfflow.load(tmp_path / "t.parquet").digest == data.digest
    batches = [
        X.to_frame() for X, _ in read_batches(Source(data=str(tmp_path / "t.parquet")), data.schema)
    ]
    assert len(batches) == 4
    pd.testing.assert_frame_equal(pd.concat(batches, ignore_index=True), data.X)


@pytest.mark.parametrize("text", [pa.string(), pa.large_string()])
def test_text_means_what_it_would_in_a_csv_file(tmp_path, text):
    price = pa.array(["$1,234.50", "NA", "$2.00"], text)
    pq.write_table(pa.table({"price": price, "y": list("aba")}), tmp_path / "t.parquet")
    assert rbfflow.load(tmp_path / "t.parquet").X["price"].fillna(0).tolist() == [1234.5, 0, 2]


def test_values_beside_nulls_are_exact(tmp_path):
    columns = {"card": [2**60 + 1, None], "price": [Decimal("1.10"), None], "paid": [True, None]}
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    frame = parquet.Parquet().load(Request(str(tmp_path / "t.parquet"))).frame
    assert [str(column[0]) for _, column in frame.items()] == [str(2**60 + 1), "1.10", "True"]
    assert frame.iloc[1].isna().all()


def test_damaged_file_is_refused(tmp_path):
    (tmp_path / "t.parquet").write_text("x,y")
    with pytest.raises(InputError, match="cannot be read as Parquet"):
        rbfflow.load(tmp_path / "t.parquet")


@pytest.mark.filterwarnings("ignore::rbfflow.Note")
def test_every_type_is_read_for_what_it_is_or_named(tmp_path):
    columns = {
        "price": [Decimal("1.25"), None, Decimal("2.50")],
        "wait": [timedelta(hours=1), timedelta(days=1), None],
        "tags": [["a"], [], None],
        "place": [{"x": 1}, {"x": 2}, None],
        "blob": [b"\xff", b"\xfe", None],
        "label": [b"ok", b"fraud", b"ok"],
    }
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    data = rbfflow.load(tmp_path / "t.parquet")
    assert data.schema.features == {"price": "numeric", "wait": "date"}
    assert data.y.tolist() == ["ok", "fraud", "ok"]
    assert "'tags', 'place', 'blob' (lists, mappings or bytes)" in data.notes[0]
    assert rbfflow.load(tmp_path / "t.parquet", target="price").y.tolist() == ["1.25", "2.50"]
    for name in ("tags", "place", "blob"):
        with pytest.raises(InputError, match=f"'{name}' holds lists"):
            rbfflow.load(tmp_path / "t.parquet", target=name)


def test_categories_of_numbers_are_nominal_as_in_the_frame(tmp_path):
    frame = pd.DataFrame({"shop": pd.Categorical([7, None, 30]), "y": pd.Categorical([0, 1, 0])})
    frame.to_parquet(tmp_path / "t.parquet")
    data = rbfflow.load(tmp_path / "t.parquet")
    assert (data.schema.features, data.digest) == ({"shop": "nominal"}, rbfflow.load(frame).digest)


def test_a_json_column_is_set_aside(tmp_path):
    extra = pa.array(['{"a": 1}', None, "[]"]).cast(pa.json_())
    table = pa.table({"x": [0.5, 1, 2], "extra": extra, "y": list("aba")})
    pq.write_table(table, tmp_path / "t.parquet")
    data = read_dataset(Source(data=str(tmp_path / "t.parquet")))
    assert (list(data.X), "'extra' (lists, mappings" in data.notes[0]) == (["x"], True)


@pytest.mark.parametrize(
    ("kind", "day", "no_date", "int96"),
    [
        (pa.timestamp("us"), 86_400 * 10**6, 253_402_214_400 * 10**6, True),
        (pa.timestamp("us", "America/New_York"), 86_400 * 10**6, 253_402_300_799 * 10**6, False),
        (pa.timestamp("ms"), 86_400_000, 2**63 - 1, False),
        (pa.date32(), 1, 2**31 - 1, False),
        (pa.date32(), 1, 1 - 2**31, False),
    ],
    ids=["Spark", "zoned", "infinity", "largest date", "least date"],
)
def test_the_ends_of_time_are_empty_cells(tmp_path, kind, day, no_date, int96):
    def digest(last):
        table = pa.table(
            {"end": pa.array([19_000 * day, 19_500 * day, last], kind), "y": [0, 1, 0]}
        )
        pq.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=int96)
        return rbfflow.load(tmp_path / "t.parquet").digest

    assert digest(no_date) == digest(None)
