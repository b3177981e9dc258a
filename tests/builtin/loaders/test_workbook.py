import zipfile
from datetime import date

import openpyxl
import pandas as pd
import pytest

from rbfflow import InputError
from rbfflow.sources.reading import read_batches, read_dataset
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
    assert data.X.iloc[1].fillna("-").tolist() == ["-", 2.5, "12", "False"]
    assert data.y.tolist() == ["0", "1"]
    assert data.times[0] == pd.Timestamp("2024-01-02")
    assert "'Claims' was read" in data.notes[0]


def saved(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return str(path)


@pytest.mark.parametrize("decimal", [None, ","])
def test_stored_numbers_among_text_take_no_notice_of_the_decimal_mark(tmp_path, decimal):
    rows = [["typed", "stored", "y"], ["1,5", 1.125, "a"], ["2,5", "n/a", "b"], ["3", -0.375, "a"]]
    data = read_dataset(Source(data=saved(tmp_path / "t.xlsx", rows), decimal=decimal))
    assert data.X.fillna(0).to_numpy().tolist() == [[1.5, 1.125], [2.5, 0], [3, -0.375]]


def test_whole_numbers_are_carried_as_whole_ids(tmp_path):
    rows = [["claim", "x", "y"], [1001, 0.5, "a"], [None, 1.5, "b"]]
    source = Source(data=saved(tmp_path / "t.xlsx", rows), id=["claim"])
    [batch] = read_batches(source, read_dataset(source).schema)
    assert batch.ids.to_csv(index=False).split() == ["claim", "1001", '""']


@pytest.mark.parametrize("suffix", [".xlsm", ".xls"])
def test_content_tells_the_format(path, suffix):
    assert len(read_dataset(Source(data=str(path.rename(path.with_suffix(suffix))))).y) == 2


def test_opendocument_sheet(tmp_path):
    def row(*cells):
        typed = (
            f'office:value-type="string"><text:p>{cell}</text:p>'
            if isinstance(cell, str)
            else f'office:value-type="float" office:value="{cell}">'
            for cell in cells
        )
        inner = "".join(f"<table:table-cell {cell}</table:table-cell>" for cell in typed)
        return f"<table:table-row>{inner}</table:table-row>"

    rows = row("x", "y") + row(1.5, "a") + row(2, "b")
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="One">{rows}</table:table>')
    data = read_dataset(Source(data=str(tmp_path / "t.ods")))
    assert (data.X["x"].tolist(), data.y.tolist()) == ([1.5, 2], ["a", "b"])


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
