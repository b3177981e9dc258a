"""A folder or a glob is read as the one file of all its rows would be."""

import gzip

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

import rbfflow
from rbfflow.data.errors import InputError
from rbfflow.io.reading import read_batches, read_dataset
from rbfflow.io.source import Source


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write(tmp_path):
    def write(files):
        for name, content in files.items():
            path = tmp_path / "t" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, dict):
                pd.DataFrame(content).to_parquet(path)
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)

    return write


def read(data="t", **fields):
    return read_dataset(Source(data=data, **fields))


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_hive_partitions_are_the_table_that_was_written(make_claims, kind):
    table = make_claims().replace({"web": "web / app"})
    table.insert(0, "channel", table.pop("channel").mask(table.index % 40 == 0))
    table.insert(0, "month", table.index % 3 * 4 + 2)
    keys = ["month", "channel"]
    ds.write_dataset(
        pa.table(table), "t", format=kind, partitioning=keys, partitioning_flavor="hive"
    )
    whole = rbfflow.load(table.sort_values(keys, na_position="first", kind="stable"))
    for data in ("t", "t/", f"t/**/*.{kind}", "t/month=*", "t/**", f"{kind}:t"):
        dataset = read(data)
        assert (dataset.name, dataset.digest) == ("t", whole.digest)
    batches = read_batches(Source(data="t"), whole.schema)
    predicted = pd.concat([X.to_frame() for X, _ in batches], ignore_index=True)
    pd.testing.assert_frame_equal(predicted, whole.features, check_categorical=False)
    assert set(read("t/month=10").X["month"]) == {10}


@pytest.mark.filterwarnings("ignore:Empty rows")
def test_what_writers_leave_beside_the_files_is_passed_over(write):
    rows = "x,y\n1.5,a\n,\n2.5,b\n"
    write({"k=1/a.csv": rows, "k=2/b.csv.gz": gzip.compress(rows.encode()), "k=2/c.csv": ""})
    write({"_SUCCESS": "1", "_temporary/a.csv": rows, "k=1/.a.csv.crc": "1", "README.md": "Hi"})
    for data in ("t", "t/**"):
        dataset = read(data)
        assert dataset.X.to_dict("list") == {"k": [1, 1, 2, 2], "x": [1.5, 2.5] * 2}
        assert dataset.notes == (f"Passed over in {data}, as no table: 'README.md'.",)
    assert sum(len(X) for X, _ in read_batches(Source(data="t/k=*"), dataset.schema)) == 4


def test_files_may_differ_in_order_in_categories_and_in_empty_columns(write):
    day, y = pd.Timestamp("2024-01-02"), ["a", "b"]
    write(
        {
            "0.parquet": {"n": [1, 2], "c": pd.Categorical(["1", "2"]), "d": [None] * 2, "y": y},
            "1.parquet": {
                "y": y,
                "n": [0.5, None],
                "c": pd.Categorical(["3", "1"]),
                "d": [day] * 2,
            },
        }
    )
    dataset = read()
    assert dataset.schema.features == {"n": "numeric", "c": "nominal", "d": "date"}
    assert dataset.features["n"].tolist()[:3] == [1, 2, 0.5]
    assert dataset.features["c"].tolist() == ["1", "2", "3", "1"]
    assert dataset.features["d"].isna().tolist() == [True, True, False, False]


ROWS = {"x": [1.5, 2.5], "y": ["a", "b"]}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.pq": ROWS, "b.pq": {"y": ["a"]}}, "b.pq lacks 'x', which a.pq has"),
        ({"a.pq": ROWS, "b.pq": ROWS | {"z": 1}}, "b.pq has 'z', which a.pq lacks"),
        ({"a.pq": ROWS, "k=1/b.pq": ROWS}, "k=1/b.pq has 'k', which a.pq lacks"),
        ({"a.pq": ROWS, "b.pq": ROWS | {"x": "1"}}, "'x' holds text in b.pq, and numbers in a.pq"),
        ({"a.csv": "x,y\n1.5,a\n", "b.csv": "x;y\n1.500;b\n"}, "b.csv is separated by ';'"),
        ({"a.csv": "1,2,a\n3,4,b\n", "b.csv": "1,a\n3,b\n"}, "b.csv has 2 columns"),
        ({"k=1/a.pq": ROWS, "k=2/a.pq": "torn"}, "In k=2/a.pq: a.pq cannot be read as Parquet"),
        ({"a.pq": ROWS, "b.csv": "x,y\n1,a\n"}, "all Parquet or all CSV"),
        ({"_SUCCESS": ""}, "t holds no Parquet or CSV file"),
    ],
)
def test_files_that_are_not_one_table_are_refused_by_name(write, files, message):
    write(files)
    with pytest.raises(InputError, match=message):
        read()


def test_a_fault_in_a_file_to_predict_names_the_file_and_its_own_row(write):
    write({"a.csv": "x,y\n1.5,a\n2.5,b\n", "b.csv": "x,y\n1.5,a\nmany,b\n"})
    with pytest.raises(InputError, match=r"In b\.csv: .* data row 2 has “many”"):
        list(read_batches(Source(data="t"), read("t/a.csv").schema))
