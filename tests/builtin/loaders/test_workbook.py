from datetime import date

import openpyxl
import pandas as pd
import pytest

from rbfflow import InputError
from rbfflow.sources.reading import read_dataset
from rbfflow.sources.source import Source


@pytest.fixture
def path(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About these claims"])
    sheet = book.create_sheet("Claims")
    for row in (
        ["Claims of 2024"],
        [],
        ["day", "amount", "as text", "branch", "paid", "fraud"],
        [date(2024, 1, 2), 1.234, "1,5", "007", True, 0],
        [],
        [date(2024, 1, 3), "", "2,5", 12, False, 1],
        ["Total", 1.234, None, None, None, 1],
    ):
        sheet.append([None, *row])
    book.save(tmp_path / "claims.xlsx")
    return tmp_path / "claims.xlsx"


def test_table_is_found_and_cells_keep_their_types(path):
    data = read_dataset(Source(data=str(path), time="day"))
    assert data.X.iloc[0].tolist() == [1.234, 1.5, "007", "True"]
    assert data.X.iloc[1].fillna("gap").tolist() == ["gap", 2.5, "12", "False"]
    assert data.y.tolist() == ["0", "1"]
    assert data.times[0] == pd.Timestamp("2024-01-02")
    assert "'Claims' was read" in data.notes[0]


def test_sheet_is_named(path):
    assert len(read_dataset(Source(data=str(path), sheet="claims")).y) == 2
    with pytest.raises(InputError, match="Did you mean 'Claims'"):
        read_dataset(Source(data=str(path), sheet="Clams"))


def test_damaged_workbook_is_refused(path):
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(InputError, match="cannot be read as a workbook"):
        read_dataset(Source(data=str(path)))


def test_cell_in_a_far_corner_is_refused(path):
    book = openpyxl.load_workbook(path)
    book["Claims"]["ZZ200000"] = "stray"
    book.save(path)
    with pytest.raises(InputError, match="reaches the cell ZZ200000"):
        read_dataset(Source(data=str(path)))
