import struct
import zipfile
from datetime import date, datetime

import openpyxl
import pandas as pd
import pytest

from rbfflow import InputError, Note
from rbfflow.builtin.loaders.workbook import Workbook
from rbfflow.io.reading import read_batches, read_dataset
from rbfflow.io.source import Source
from rbfflow.plugin import Request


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


def write_xls(path, rows):
    """Excel 97's records (BIFF8), in a compound file of one stream."""

    def record(kind, content=b""):
        return struct.pack("<HH", kind, len(content)) + content

    def cell(row, column, value):
        place = struct.pack("<3H", row, column, 0)
        if isinstance(value, str):
            text = struct.pack("<HB", len(value), 1) + value.encode("utf-16-le")
            return record(0x204, place + text)
        return record(0x203, place + struct.pack("<d", value))

    def entry(name, kind, child, start, size):
        named = struct.pack("<64sHBB", name.encode("utf-16-le"), 2 * len(name) + 2, kind, 1)
        return named + struct.pack("<3i36xiQ", -1, -1, child, start, size)

    book, sheet = (record(0x809, struct.pack("<HH12x", 0x600, part)) for part in (0x5, 0x10))
    book += record(0x85, struct.pack("<I2xBB3s", len(book) + 19, 3, 0, b"One")) + record(0xA)
    sheet += b"".join(cell(r, c, v) for r, row in enumerate(rows) for c, v in enumerate(row))
    stream = (book + sheet + record(0xA)).ljust(4096, b"\0")
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H6x10i", 0x3E, 3, 0xFFFE, 9, 6, 0, 1, 1, 0, 4096, -2, 0, -2, 0, 0
    )
    chain = struct.pack("<10i", -3, -2, *range(3, 10), -2)
    directory = entry("Root Entry", 5, 1, -2, 0) + entry("Workbook", 2, -1, 2, len(stream))
    sectors = header.ljust(512, b"\xff"), chain.ljust(512, b"\xff"), directory.ljust(512, b"\0")
    path.write_bytes(b"".join(sectors) + stream)


def write_xlsb(path, rows):
    """Excel 2007's binary records (BIFF12), in a zip file."""

    def record(kind, content=b""):
        kind_bytes = [kind] if kind < 128 else [kind & 127 | 128, kind >> 7]
        return bytes([*kind_bytes, len(content)]) + content

    def text(value):
        return struct.pack("<I", len(value)) + value.encode("utf-16-le")

    def cell(column, value):
        kind, content = (
            (6, text(value)) if isinstance(value, str) else (5, struct.pack("<d", value))
        )
        return record(kind, struct.pack("<I4x", column) + content)

    book = record(156, bytes(8) + text("rId1") + text("One")) + record(144) + record(132)
    sheet = record(148, struct.pack("<4I", 0, len(rows) - 1, 0, len(rows[0]) - 1)) + record(145)
    for index, row in enumerate(rows):
        sheet += record(0, struct.pack("<I13x", index)) + b"".join(map(cell, range(len(row)), row))
    link = '<Relationships><Relationship Id="rId1" Target="worksheets/s.bin"/></Relationships>'
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("xl/workbook.bin", book)
        archive.writestr("xl/_rels/workbook.bin.rels", link)
        archive.writestr("xl/worksheets/s.bin", sheet + record(146))


@pytest.mark.parametrize(("name", "write"), [("t.xls", write_xls), ("t.xlsb", write_xlsb)])
def test_binary_workbooks(tmp_path, name, write):
    write(tmp_path / name, [["x", "town", "y"], [1.5, "Köln", "a"], [-2, "Łódź", "b"]])
    data = read_dataset(Source(data=str(tmp_path / name)))
    assert data.X.to_dict("list") == {"x": [1.5, -2], "town": ["Köln", "Łódź"]}
    assert data.y.tolist() == ["a", "b"]


def test_sheets_pasted_end_to_end_keep_their_types(tmp_path):
    rows = [[1, 2, 3], ["day", "amount", "paid"], [date(2024, 1, 2), 0.5, True], [None, 1.5, False]]
    rows += [[datetime(2024, 1, 3, 12), 2.5, True]]
    with pytest.warns(Note, match="column numbers"), pytest.warns(Note, match="is repeated"):
        frame = Workbook().load(Request(saved(tmp_path / "t.xlsx", rows * 2))).frame
    assert frame["day"].dtype.kind == "M"
    assert frame.to_dict("list") == {
        "day": [pd.Timestamp("2024-01-02"), pd.NaT, pd.Timestamp("2024-01-03 12:00")] * 2,
        "amount": [0.5, 1.5, 2.5] * 2,
        "paid": ["True", "False", "True"] * 2,
    }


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
