import csv

import pandas as pd
import pytest

from rbfflow import InputError
from rbfflow.io.writing import write_table


@pytest.fixture
def written(tmp_path):
    def write(*frames):
        path = tmp_path / "t.csv"
        write_table(frames, path)
        with path.open(encoding="utf-8", newline="") as file:
            return list(csv.reader(file))

    return write


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t1"])
def test_formulas_stay_text_in_cells_and_header(written, text):
    assert written(pd.DataFrame({text: pd.Categorical([text])})) == [[f"'{text}"]] * 2


@pytest.mark.parametrize("text", ["-1", "+1", "-0.5", "-", "<=50K", "a,b", "é/ü", "NA", "007"])
def test_other_text_is_written_as_typed(written, text):
    assert written(pd.DataFrame({"id": [text]})) == [["id"], [text]]


def test_return_in_a_cell_starts_no_row(written):
    assert written(pd.DataFrame({"id": ["a\r=1"]})) == [["id"], ["a\n=1"]]


def test_batches_share_one_header_and_missing_values_are_empty(written):
    frame = pd.DataFrame({"id": pd.array([2**60, None], "Int64"), "p": [0.1, 1 / 3]})
    rows = [[str(2**60), "0.1"], ["", repr(1 / 3)]]
    assert written(frame, frame) == [["id", "p"], *rows, *rows]


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("out", pd.read_csv),
        ("out.CSV.gz", pd.read_csv),
        ("out.tsv", pd.read_table),
        ("out.jsonl", lambda path: pd.read_json(path, lines=True, precise_float=True)),
        ("out.parquet", pd.read_parquet),
    ],
)
def test_the_ending_decides_the_format(tmp_path, name, read):
    first = pd.DataFrame({"p": [0.125], "id": pd.Series([None], dtype=object)})
    write_table([first, pd.DataFrame({"p": [1e-17], "id": ["é,b"]})], tmp_path / name)
    assert read(tmp_path / name).fillna({"id": ""}).to_dict("list") == {
        "p": [0.125, 1e-17],
        "id": ["", "é,b"],
    }


@pytest.mark.parametrize("name", ["out.xlsx", "out.json", "out.parquet.gz"])
def test_another_ending_is_refused(tmp_path, name):
    with pytest.raises(InputError, match=f"Cannot write a table as {name}"):
        write_table([], tmp_path / name)
    assert not list(tmp_path.iterdir())
