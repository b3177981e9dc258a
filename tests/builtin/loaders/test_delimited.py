import bz2
import csv
import gzip
import io
import lzma
import zipfile

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rbfflow import InputError, Note
from rbfflow.builtin.loaders import delimited, files
from rbfflow.builtin.loaders.delimited import Delimited
from rbfflow.data.errors import collected_notes
from rbfflow.io.reading import read_batches, read_dataset
from rbfflow.io.source import Source
from rbfflow.plugin import Request

CLEAN = """\
size,town,count,label
1.5,Köln,3,no
2.25,"New York, NY",,yes
0.5,Köln,12,no
4,"New York, NY",7,no
"""
HEADER, BODY = CLEAN.split("\n", 1)
EXPECTED = {
    "size": [1.5, 2.25, 0.5, 4],
    "town": ["Köln", "New York, NY"] * 2,
    "count": [3, None, 12, 7],
}


def separated(separator):
    return CLEAN.replace(",", separator).replace(f"York{separator}", "York,")


SAVED = {
    "clean": CLEAN,
    "semicolons": separated(";"),
    "decimal commas": separated(";").replace(".", ","),
    "tabs": separated("\t"),
    "pipes": separated("|"),
    "aligned": separated("   ").replace('NY"      ', 'NY" NA '),
    "space after commas": separated(", "),
    "padding": separated(" , "),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "trailing separator in header": HEADER + ",\n" + BODY,
    "title": "Claims of 2024\n\n" + CLEAN,
    "padded title": "Claims,,,\nExported,2024-01-05,,\n,,,\n" + CLEAN,
    "title with commas": "Claims, by town, 2024\n" + CLEAN,
    "group headings": "Measures,,Counts,\n" + CLEAN,
    "units": f"{HEADER}\nkg,,items,\n{BODY}",
    "no units": f"{HEADER}\n-,,-,\n{BODY}",
    "excel hint": "sep=;\n" + separated(";"),
    "empty rows": "\n" + CLEAN.replace("no\n", "no\n\n,,,\n  \n"),
    "comments": "# exported\n" + CLEAN.replace("yes\n", "yes\n# checked\n") + "(4 rows)\n",
    "psql": separated(" | ").replace("\n", "\n-----+------+-------+------\n", 1),
    "totals": CLEAN + "Total,,22,4\n,,,\n",
    "column numbers": "0,1,2,3\n" + CLEAN,
    "joined": CLEAN.replace("yes\n", f"yes\n{HEADER}\n"),
    "no last line end": CLEAN.rstrip(),
    "line end in header": CLEAN.replace("size", '"size\n"'),
}


@pytest.fixture
def source(tmp_path):
    def source(content, name="claims.csv", **fields):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return Source(data=str(tmp_path / name), **fields)

    return source


def assert_is_clean(X):
    expected = pd.DataFrame(EXPECTED).astype({"town": "category"})
    pd.testing.assert_frame_equal(X.reset_index(drop=True), expected)


@pytest.mark.filterwarnings("ignore::rbfflow.Note")
@pytest.mark.parametrize("way", SAVED)
def test_ways_of_saving_a_table(source, way):
    data = read_dataset(source(SAVED[way]))
    assert_is_clean(data.X)
    assert data.y.tolist() == ["no", "yes", "no", "no"]
    like = read_dataset(source(CLEAN)).schema
    assert_is_clean(pd.concat(X.to_frame() for X, _ in read_batches(source(SAVED[way]), like)))


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [
        ("gz", gzip.compress),
        ("bz2", bz2.compress),
        ("xz", lzma.compress),
        ("zst", lambda content: pa.compress(content, "zstd", asbytes=True)),
    ],
)
def test_compressed_files(source, suffix, compress):
    content = compress(CLEAN.encode())
    assert_is_clean(read_dataset(source(content, f"claims.csv.{suffix}")).X)
    with pytest.raises(InputError, match="cannot be read"):
        read_dataset(source(content[:-12], f"claims.csv.{suffix}"))


def test_zip_file_must_hold_one_table(tmp_path):
    zipped = Source(data=str(tmp_path / "claims.zip"))
    with zipfile.ZipFile(zipped.data, "w") as archive:
        archive.writestr("claims.csv", CLEAN)
    assert_is_clean(read_dataset(zipped).X)
    with zipfile.ZipFile(zipped.data, "a") as archive:
        archive.writestr("more.csv", CLEAN)
    with pytest.raises(InputError, match="must hold one file"):
        read_dataset(zipped)


def test_expansion_is_limited(source, monkeypatch):
    monkeypatch.setattr(files, "_FREE_EXPANSION", 2**20)
    with pytest.raises(InputError, match="expands to more than 1 MiB"):
        read_dataset(source(gzip.compress(b"1,a\n" * 2**20), "claims.csv.gz"))


@pytest.mark.parametrize("charset", ["cp1252", "utf-16"])
def test_other_character_sets_are_named_not_guessed(source, charset):
    with pytest.raises(InputError, match="--charset"):
        read_dataset(source(CLEAN.encode(charset)))
    data = read_dataset(source(CLEAN.encode(charset), charset=charset))
    assert_is_clean(data.X)
    with pytest.warns(Note, match=f"read as {charset}, as in training"):
        assert_is_clean(
            next(read_batches(source(CLEAN.encode(charset)), data.schema)).features.to_frame()
        )


def test_byte_order_mark_is_no_part_of_a_name_when_utf8_is_named(source):
    assert_is_clean(read_dataset(source(SAVED["byte-order mark"], charset="UTF8")).X)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        (HEADER, "has no rows"),
        (CLEAN + "1,Bonn,no\n", "line 6: expected 4 cells and found 3"),
        (CLEAN + "\n1,5,Bonn,2,no\n", "line 7: expected 4 cells and found 5"),
        ("size,town,label\n" + BODY, "line 2: expected 3 cells and found 4"),
        (CLEAN + '1,Bonn,2,"no\n' + "1,Bonn,2,no\n" * 3, "line 6: a quote is not closed"),
        (CLEAN + '1,Bonn,2,"no\n1,Bonn,2,"no"\n', "line 6: a quote is not closed"),
        (CLEAN + '1,Bonn,2,"no', "line 6: a quote is not closed"),
        (CLEAN + '1,"Bo\n\nnn",2,no\n\n1,2\n', "line 10: expected 4 cells and found 2"),
        ("town,label\n" + "1,Bonn,no\n" * 3, "line 2: expected 2 cells and found 3"),
        ((CLEAN + BODY * 900).encode() + b"1,K\xf6ln,2,no\n", "--charset"),
        ("1," * 20_000 + "a\n", "20,001 columns, and the limit is 20,000"),
    ],
    ids=lambda value: value[-30:],
)
def test_faults_are_named(source, content, cause):
    with pytest.raises(InputError, match=cause):
        read_dataset(source(content))


@pytest.mark.parametrize(
    ("text", "header"),
    [
        ("30,64,1\n31,62,2\n33,58,1\n", False),
        ("?,64,a\n31,62,b\n33,58,a\n", False),
        ("1,2,rare\n3.5,1,b\n4,1,b\n1,2,b\n", False),
        ("low,red,a\nlow,blue,b\nhigh,red,a\nhigh,red,b\nlow,red,b\n", False),
        ("size,color,y\nlow,blue,b\nhigh,red,a\nhigh,red,b\nlow,red,a\n", True),
        ("0,1,2\n0.5,1.5,0\n0.7,2.5,1\n", True),
        ("2019,2020,label\n5,6,a\n7,8,b\n5,8,a\n7,6,b\n", True),
        ("label,1,2,3\n1,2,3,4\n0,4,1,1\n1,6,1,3\n0,1,1,1\n", True),
        ("c,,,y\n1,2,3,p\n4,5,6,q\n", True),
        (",,p\n1,2,q\n3,1,p\n4,2,q\n", False),
        ("1,5 2,5 p\n3,5 4,5 q\n", False),
        ("1,a|b,p\n2,c|d,q\n", False),
        (",x,y\n0,1.5,a\n1,2.5,b\n", True),
    ],
)
def test_header_is_guessed_and_can_be_overruled(source, text, header):
    lines = text.count("\n")
    assert len(read_dataset(source(text)).y) == lines - header
    overruled = Delimited(header=not header).load(Request(source(text).data))
    assert len(overruled.frame) == lines - (not header)


def test_other_guesses_can_be_overruled(source):
    data = read_dataset(
        source("a:b:c\nx:y\n1:p\n2:q\n9:q", separator=":", skip_rows=1, totals_row=True)
    )
    assert data.X["x"].tolist() == [1, 2]
    assert len(read_dataset(source("k,x,y\nPart,1,p\nTotal,2,q", totals_row=False)).y) == 2


def test_batches_hold_each_row_once_when_a_late_row_is_irregular(source, monkeypatch):
    monkeypatch.setattr(delimited, "_PIECE_CHARACTERS", 2**10)
    rows = [f"{i}.5,{'ab'[i % 2]}\n" for i in range(1000)]
    rows[700] = '700.5,"a\n"\n'
    claims = source("x,y\n" + "".join(rows))
    batches = [X.to_frame() for X, _ in read_batches(claims, read_dataset(claims).schema)]
    assert len(batches) > 3
    assert pd.concat(batches)["x"].tolist() == [i + 0.5 for i in range(1000)]


def read_both_ways(path, piece=16, **options):
    """The names and rows, which must be the same whole and in small batches, and the notes."""
    loader, request = Delimited(**options), Request(str(path))
    with collected_notes() as notes, pytest.MonkeyPatch.context() as patch:
        whole = loader.load(request).frame
        patch.setattr(delimited, "_PIECE_CHARACTERS", piece)
        batches = pd.concat([table.frame for table in loader.batches(request)], ignore_index=True)
    pd.testing.assert_frame_equal(batches, whole)
    return [list(whole), *whole.fillna("").to_numpy().tolist()], " ".join(notes)


CELLS = st.text('aé,;" \n', max_size=5).map(lambda text: f"<{text}>")


@settings(max_examples=40)
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1), st.sampled_from(",; "), st.booleans())
def test_written_cells_are_read_back(tmp_path_factory, rows, separator, trailing):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=separator * trailing + "\n").writerows(
        rows
    )
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_text(f"x{separator}y\n{text.getvalue()}", "utf-8")
    read, _ = read_both_ways(path, separator=separator, header=True, skip_rows=0)
    assert read == [["x", "y"], *map(list, rows)]


def test_quote_within_a_cell_is_text(source):
    rows, _ = read_both_ways(source('pipe,n\n5" long,1\n"a\nb",2\n6",3\n').data)
    assert rows[1:] == [['5" long', "1"], ["a\nb", "2"], ['6"', "3"]]


def test_text_after_a_closing_quote_is_kept_with_a_note(source):
    rows, notes = read_both_ways(source('name,n\n"Big" Joe,1\nAnn,2\n').data)
    assert rows[1:] == [["Big Joe", "1"], ["Ann", "2"]]
    assert "quotes were dropped" in notes


@pytest.mark.parametrize("row", [0, 150, 900])
@pytest.mark.parametrize("quote", ["", '"'])
def test_row_has_one_limit_wherever_it_is(source, monkeypatch, row, quote):
    monkeypatch.setattr(delimited, "MAX_ROW_CHARACTERS", 200_000)

    def with_row_of(length):
        rows = ["1,a"] * 1000
        rows[row] = f"2,{quote}{'é' * (length - 2 - 2 * len(quote))}{quote}"
        return source("\n".join(["x,y", *rows])).data

    rows, _ = read_both_ways(with_row_of(200_000), piece=2**16)
    assert len(rows[row + 1][1]) == 199_998 - 2 * len(quote)
    with pytest.raises(InputError, match=f"line {row + 2}: .*limit of 200,000 characters"):
        read_both_ways(with_row_of(200_001))


@pytest.mark.parametrize("names", [["1", "2", "3"], ["Mazda RX4", "Fiat 128", "Valiant"]])
@pytest.mark.parametrize("separator", " ,\t")
def test_row_names_of_r(source, names, separator):
    body = [[name, f"{i}.5", "ab"[i % 2]] for i, name in enumerate(names)]
    lines = [['"x"', '"y"'], *([f'"{name}"', x, f'"{y}"'] for name, x, y in body)]
    rows, notes = read_both_ways(source("\n".join(map(separator.join, lines))).data)
    assert rows == [["row.names", "x", "y"], *body]
    assert "one cell shorter" in notes


def test_joined_files_of_r(source):
    rows, _ = read_both_ways(source('"x" "y"\n"1" 5 "a"\n"2" 6 "b"\n"3" 7 "a"\n' * 2).data)
    assert [row[1] for row in rows] == ["x", *"567567"]


NUMERIC = '"x","y"\n' + "1,a\n2,b\n" * 4
NOMINAL = '"color","y"\n' + "red,a\nblue,b\n" * 4


@pytest.mark.parametrize("table", [NUMERIC, NOMINAL, NUMERIC.replace('"x"', "")])
@pytest.mark.parametrize("start", ["", "\ufeff", "0,1\n", "1,2\n"])
def test_joined_files_are_read_as_one(source, table, start):
    header, body = table.split("\n", 1)
    clean, _ = read_both_ways(source(f"{header}\n{body * 3}").data)
    rows, notes = read_both_ways(source((start + table) * 3).data, piece=31)
    assert rows == clean
    assert "is repeated" in notes
    assert ("column numbers" in notes) == ("," in start)
