import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rbfflow
from rbfflow import InputError, Note
from rbfflow.builtin.loaders.arff import parse
from rbfflow.data.errors import collected_notes
from rbfflow.io.reading import read_dataset
from rbfflow.io.source import Source

KEEL = """\
@relation shapes
@attribute class{round, flat}
@attribute 'side length' real[0.0,9.0]
@attribute corners integer [0, 8]
@attribute unused real
@input 'side length', corners
@outputs Class
@data
round   , 1.5, 0, 1
flat, <null>, 4, 2
"""
ARFF = """\
% Shapes, 100% made up
@RELATION "some shapes"
@ATTRIBUTE\tsize\tNUMERIC % in cm
@attribute seen date "yyyy-MM-dd"
@attribute color {'red, dark', ' blue' , 'it\\'s 5%'}
@attribute name string
@attribute class {a, b}

@DATA
1.5,"2024-01-02",'red, dark','?',a % the first
?,"2024-01-03", blue,o'clock,b
{1 "2024-01-04", 2 'it\\'s 5%', 3 x}
"""


def read(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    return read_dataset(Source(data=str(tmp_path / name)))


def test_keel_file_names_its_inputs_and_output(tmp_path):
    data = read(tmp_path, "shapes.dat", KEEL)
    assert list(data.X) == ["side length", "corners"]
    np.testing.assert_array_equal(data.X, [[1.5, 0], [np.nan, 4]])
    assert data.y.tolist() == ["round", "flat"]


def test_arff_quotes_comments_dates_and_sparse_rows(tmp_path):
    data = read(tmp_path, "shapes.arff", ARFF)
    np.testing.assert_array_equal(data.X["size"], [1.5, np.nan, 0])
    assert data.X["color"].tolist() == ["red, dark", "blue", "it's 5%"]
    assert data.X["name"].tolist()[1:] == ["o'clock", "x"]
    assert (list(data.carried), data.y.tolist()) == (["seen"], ["a", "b", "a"])


def test_only_declared_levels_are_categories():
    frame, _ = parse(ARFF.splitlines(), "shapes")
    assert frame["color"].dtype == "category"
    assert frame["name"].dtype == pd.StringDtype("pyarrow")
    assert frame["name"].tolist() == ["?", "o'clock", "x"]


@pytest.mark.parametrize(
    ("declared", "cell"),
    [
        ("", "2024-02-01T15:04:00"),
        ('"dd/MM/yyyy HH:mm"', "'01/02/2024 15:04'"),
        ("'MM/dd/yy h:mm a'", "'02/01/24 3:04 PM'"),
        ("\"d MMM yyyy 'at' HH:mm:ss.SSS\"", "'1 Feb 2024 at 15:04:00.000'"),
        ("yyyyMMddHHmmZ", "202402011604+0100"),
    ],
)
def test_dates_are_read_in_their_declared_format(declared, cell):
    frame, _ = parse([f"@attribute seen date {declared}", "@data", cell, "?"], "dates")
    assert frame["seen"].dtype.kind == "M"
    assert frame["seen"].tolist() == [pd.Timestamp("2024-02-01 15:04"), pd.NaT]


def test_dates_in_another_format_stay_text():
    with pytest.warns(Note, match="does not keep to 'dd/MM/yyyy'"):
        frame, _ = parse(["@attribute seen date dd/MM/yyyy", "@data", "02/13/2024"], "dates")
    assert frame["seen"].tolist() == ["02/13/2024"]


def test_rows_may_end_in_a_comma():
    head = ["@attribute x real", "@attribute z real", "@attribute c {a,b}", "@data"]
    frame, _ = parse([*head, "1,2,a,", "3,4,'b' , ", "{0 5, 2 b},"], "commas")
    assert frame.to_numpy().tolist() == [[1, 2, "a"], [3, 4, "b"], [5, 0, "b"]]
    with pytest.raises(InputError, match="line 6: 2 values for 3 attributes"):
        parse([*head, "1,2,a,", "3,4,"], "commas")


def test_undeclared_level_is_kept_with_a_note(tmp_path):
    assert "does not declare “oval”" in read(tmp_path, "s.dat", KEEL + "oval,1,1,1").notes[0]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("integer", "interval", "line 4: 'corners' has the type 'interval'"),
        ("unused", "corners", "line 5: the attribute 'corners' is declared twice"),
        ("Class", "kind", "line 7: no attribute is called 'kind'"),
        ("1.5, 0", "1.5", "line 9: 3 values for 4 attributes"),
        ("<null>", "wide", "line 10: “wide” is no number"),
        ("flat, <", "'flat, <", "line 10: the quote"),
    ],
)
def test_faults_name_their_line(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, "shapes.dat", KEEL.replace(old, new))


def test_folder_of_partitions_keeps_its_folds(tmp_path):
    header = KEEL[: KEEL.index("round   ")]
    for fold in range(1, 11):
        (tmp_path / f"shapes-10-{fold}tst.dat").write_text(
            f"{header}round,{fold},0,0\nflat,{fold},4,0\n"
        )
    data = read_dataset(Source(data=str(tmp_path)))
    assert [data.X.iloc[fold, 0].tolist() for fold in data.folds] == [[i, i] for i in range(1, 11)]
    assert (data.name, data.y.name) == ("shapes", "class")
    (tmp_path / "shapes-10-3tst.dat").unlink()
    with pytest.raises(InputError, match="9 of the 10 test files"):
        read_dataset(Source(data=str(tmp_path)))


SCRAPS = st.text("@{}[],'\"\\%? \t\n019.-ea\0é", max_size=6)


@settings(derandomize=True, deadline=None, max_examples=250)
@given(
    st.sampled_from([KEEL, ARFF]),
    st.lists(
        st.tuples(st.integers(0, len(ARFF)), st.integers(0, 30), SCRAPS), min_size=1, max_size=3
    ),
)
def test_damaged_file_is_read_or_refused_with_a_line_number(text, damages):
    for start, length, scrap in damages:
        text = text[:start] + scrap + text[start + length :]
    lines = text.split("\n")
    try:
        with collected_notes():
            frame, target = parse(lines, "damaged")
    except InputError as refusal:
        line = int(re.match(r"damaged, line (\d+): ", str(refusal))[1])
        assert 1 <= line <= len(lines)
    else:
        assert target is None or target in frame


LEVELS = st.text("ab,'\"\\%{}? é", min_size=1, max_size=6).map(str.strip).filter(bool)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.tuples(st.floats(allow_nan=False), LEVELS), min_size=1, max_size=5))
def test_written_rows_are_read_back(rows):
    def quoted(level):
        return "'" + re.sub(r"['\\]", r"\\\g<0>", level) + "'"

    declared = ",".join(quoted(level) for _, level in rows)
    lines = ["@attribute x real", f"@attribute c {{{declared}}}", "@data"]
    frame, _ = parse(lines + [f"{x!r}, {quoted(level)}" for x, level in rows], "written")
    assert list(frame.itertuples(index=False, name=None)) == rows


def test_row_weights_are_honored_and_are_no_feature(tmp_path):
    header = "@relation t\n@attribute x real\n@attribute y {a,b}\n@data\n"
    (tmp_path / "t.arff").write_text(header + "1.5,a,{5}\n2.5,b\n{0 3.5, 1 b}, {0.25}\n")
    data = rbfflow.load(tmp_path / "t.arff")
    assert data.features.to_dict("list") == {"x": [1.5, 2.5, 3.5]}
    assert (data.y.tolist(), data.weights.tolist()) == (["a", "b", "b"], [5, 1, 0.25])
