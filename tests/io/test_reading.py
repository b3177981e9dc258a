import numpy as np
import polars as pl
import pytest

import rbfflow
from rbfflow import InputError, Note
from rbfflow.io.reading import read_batches, read_dataset
from rbfflow.io.source import Source
from rbfflow.validation.inspection import Inspection

CLAIMS = """\
Claim,amount,branch,Paid Out,fraud
c1,10.5,007,true,no
c2,20,012,false,yes
c1,30,007,true,no
"""


@pytest.fixture
def schema(read):
    return read(CLAIMS, id=["claim"]).schema


def test_load_takes_a_path_and_warns_its_notes(tmp_path):
    (tmp_path / "t.csv").write_text("1.5,a\n2.5,b\n")
    with pytest.warns(Note, match="looks like data"):
        assert rbfflow.load(tmp_path / "t.csv").X["column_1"].tolist() == [1.5, 2.5]


def test_load_refuses_bad_keywords():
    with pytest.raises(InputError, match="Did you mean 'target'"):
        rbfflow.load("sklearn:iris", tagret="x")
    with pytest.raises(InputError, match="charset: Unknown character set 'klingon'"):
        rbfflow.load("sklearn:iris", charset="klingon")
    with pytest.raises(InputError, match="No column holds dates in that date format"):
        rbfflow.load("sklearn:iris", date_format="%Y")


def test_roles_are_matched_without_regard_to_case_or_spacing(read):
    data = read(CLAIMS, target=" paid_out", drop=["FRAUD"], group="claim", nominal=["Amount"])
    assert data.y.name == "Paid Out"
    assert data.schema.features == {"amount": "nominal", "branch": "nominal"}
    assert data.groups.tolist() == [0, 1, 0]
    assert list(data.carried) == ["Claim"]


def test_default_target_is_the_last_column_without_another_role(read):
    assert read(CLAIMS, drop=["fraud"]).y.name == "Paid Out"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"target": "frod"}, "Unknown column 'frod'. Did you mean 'fraud'"),
        ({"target": "fraud", "id": ["fraud"]}, "is the target, so it cannot be given to --id"),
        ({"nominal": ["amount"], "numeric": ["amount"]}, "cannot be both"),
        ({"group": ""}, "Unknown column ''"),
        ({"sheet": "one"}, "--sheet does not apply to the csv loader"),
    ],
)
def test_faulty_options_are_refused(read, fields, cause):
    with pytest.raises(InputError, match=cause):
        read(CLAIMS, **fields)


def test_rows_without_a_group_are_not_one_group(read_column):
    assert read_column(["p", "", "P", ""], group="x").groups.tolist() == [0, 1, 0, 2]


def test_repeated_and_empty_names_become_distinct(read):
    assert list(read("a,a,a_2,,y\n1,2,3,4,p\n5,6,7,8,q").X) == ["a", "a_3", "a_2", "column_4"]


def test_evaluation_matches_names_and_spellings_and_allows_one_class(read, schema):
    data = read("FRAUD;extra;paid out;branch;amount\nYES;z;TRUE;7;1,5", schema)
    assert data.X.to_numpy().tolist() == [[1.5, "007", "true"]]
    assert data.class_counts == {"yes": 1}
    with pytest.raises(InputError, match="lacks the target column 'fraud'"):
        read("amount,branch,Paid Out\n1,007,true", schema)


@pytest.mark.filterwarnings("ignore::rbfflow.Note")
def test_prediction_carries_ids_as_typed_and_needs_no_target(read_new, schema):
    frame = read_new("branch,amount,Paid Out,claim\n100,,new,0042\n012,3,,1.50", schema)
    assert list(frame) == ["Claim", "amount", "branch", "Paid Out"]
    assert frame["Claim"].tolist() == ["0042", "1.50"]
    assert frame["branch"].tolist() == ["100", "012"]
    np.testing.assert_array_equal(frame["amount"], [np.nan, 3])


def test_column_in_another_vocabulary_is_pointed_out(read, schema):
    header = "amount,branch,Paid Out,fraud\n"
    [message] = read(header + "1,007,open,no\n2,555,shut,no", schema).notes
    assert "category of 'Paid Out' that the model never saw" in message


def test_prediction_takes_other_ids_or_none(read_new, schema):
    text = "ref,amount,branch,Paid Out\nr,1,007,true"
    assert next(iter(read_new(text, schema))) == "amount"
    assert next(iter(read_new(text, schema, id=["REF"]))) == "ref"


def test_feature_named_as_an_id_is_carried_as_typed(read_new, schema):
    frame = read_new("amount,branch,Paid Out\n10,7,true", schema, id=["BRANCH"])
    assert frame["branch"].to_numpy().tolist() == [["7", "007"]]


def test_prediction_keeps_the_kind_of_an_empty_column_and_of_an_empty_file(read_new, schema):
    for rows in ("", ",,true"):
        frame = read_new(f"amount,branch,Paid Out\n{rows}", schema)
        assert len(frame) == bool(rows)
        assert list(map(str, frame.dtypes)) == ["float64", "category", "category"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("amount,Paid Out\n1,true", "lacks columns that the model needs: 'branch'"),
        ("amount,branch,Paid Out\nlots,007,true", "'amount' holds numbers, but data row 1"),
        ("1,007,true\n2,012,true", "It has no header row"),
    ],
)
@pytest.mark.filterwarnings("ignore::rbfflow.Note")
def test_prediction_refuses_by_column(read_new, schema, text, cause):
    with pytest.raises(InputError, match=cause):
        read_new(text, schema)


@pytest.mark.filterwarnings("ignore::rbfflow.Note")
def test_prediction_inherits_the_mark_and_the_missing_values(read, read_new):
    like = read("x;z;y\n0,5;-9;a\n1,5;2;b", missing=["-9"]).schema
    np.testing.assert_array_equal(read_new("x;z\n1.234;-9", like), [[1234, np.nan]])
    np.testing.assert_array_equal(read_new("x,z\n1.234,1", like), [[1.234, 1]])


@pytest.mark.parametrize("text", ["b,3.5,red", "3.5,red", "3,5;red", ",3.5,red,"])
def test_headerless_training_reads_headerless_files(read, read_new, text):
    like = read("a,1.5,red\nb,2.5,blue\na,0.5,red", target="column_1").schema
    assert read_new(text, like).to_numpy().tolist() == [[3.5, "red"]]


def test_headerless_file_of_another_width_is_refused(read, read_new):
    with pytest.raises(InputError, match="has 2 columns and no header"):
        read_new("1,2", read("1,2,3,a\n4,5,6,b\n4,5,6,b").schema)


@pytest.mark.parametrize("cells", [["New York", "Paris"], ["1,5", "2,5"]])
def test_file_of_one_feature_is_not_split(read, read_new, cells):
    data = read(f"home town;y\n{cells[0]};a\n{cells[1]};b")
    frame = read_new("\n".join(["home town", *cells]), data.schema)
    assert frame["home town"].tolist() == data.X["home town"].tolist()


CELLS = [
    "",
    " ",
    "1",
    "2.5",
    "1,5",
    "007",
    "a",
    "A",
    "NA",
    "1e999",
    '"',
    "Total",
    "2024-01-02",
    "#",
]


@pytest.mark.filterwarnings("ignore::rbfflow.Note")
def test_any_small_file_gives_a_sound_dataset_or_an_input_error(read, read_new):
    rng, accepted = np.random.default_rng(0), 0
    for _ in range(200):
        cells = rng.choice(CELLS, (rng.integers(0, 9), rng.integers(1, 5)))
        text = "\n".join(map(str(rng.choice([*",;\t "])).join, cells))
        try:
            dataset = read(text)
            predicted = read_new(text, dataset.schema)
        except InputError:
            continue
        accepted += 1
        assert len(dataset.X) == len(dataset.y) == sum(Inspection.of(dataset).classes.values())
        assert len(predicted) >= len(dataset.y)
        assert not np.isinf(dataset.X.select_dtypes(float)).any(axis=None)
    assert accepted >= 10


def test_weights_are_no_feature_and_a_row_of_no_weight_is_left_out(read):
    data = read("x;w;y\n1;0,5;a\n2;0;b\n3;2;b\n4;1;", weight="W")
    assert (list(data.features), data.X["x"].tolist()) == (["x"], [1, 3])
    assert data.weights.tolist() == [0.5, 2]
    assert "weight of 0: 1 of the rows" in data.notes[0]
    assert read("x;w;y\n1;0,5;a\n3;7;b", weight="w").digest != data.digest


@pytest.mark.parametrize("cell", ["", "-1", "inf", "heavy"])
def test_a_faulty_weight_is_refused_with_its_row(read, cell):
    with pytest.raises(InputError, match=r"'w'.* data row 2"):
        read(f"x,w,y\n1,1,a\n2,{cell},b\n3,1,b", weight="w")


def test_a_frame_loads_as_its_file_does(tmp_path, make_claims):
    (table := make_claims()).to_csv(tmp_path / "t.csv", index=False)
    expected = rbfflow.load(tmp_path / "t.csv").digest
    assert rbfflow.load(table[::-1][::-1]).digest == expected
    assert rbfflow.load(pl.from_pandas(table), target="status").digest == expected
    with pytest.raises(InputError, match="separator does not apply to a frame"):
        rbfflow.load(table, separator=";")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_file_that_is_overwritten_between_batches_fails(tmp_path, make_claims, suffix):
    def write(rows):
        getattr(make_claims(rows), f"to_{suffix}")(tmp_path / f"t.{suffix}", index=False)

    write(100)
    source = Source(data=str(tmp_path / f"t.{suffix}"))
    batches = read_batches(source, read_dataset(source).schema)
    next(batches)
    write(30)
    with pytest.raises(InputError, match="changed while it was read"):
        list(batches)


@pytest.fixture
def dated(read):
    rows = [f"{n % 7 / 2},2024-01-{n + 1:02},shop {n % 3},{'ab'[n % 2]}" for n in range(20)]
    return read("\n".join(["amount,filed,remark,y", *rows]), text=["remark"])


def test_X_holds_every_feature_and_carried_the_original_dates_and_text(dated):
    assert list(dated.X) == ["amount", "filed", "remark"]
    assert dated.X["filed"].dt.day[1] == 2
    assert dated.carried.iloc[1].tolist() == ["2024-01-02", "shop 1"]


@pytest.mark.parametrize("absent", ["amount", "filed", "remark"])
def test_an_absent_column_of_any_kind_is_refused(read_new, dated, absent):
    rest = dated.X.drop(columns=absent)
    with pytest.raises(InputError, match=f"needs the columns '{absent}'"):
        dated.schema.read(rest)
    with pytest.raises(InputError, match=f"lacks columns that the model needs: '{absent}'"):
        read_new(rest.to_csv(index=False), dated.schema)


def test_an_array_needs_the_dates_and_text_too(dated):
    assert dated.schema.read(dated.X.to_numpy()).to_frame().equals(dated.X)
    with pytest.raises(InputError, match=r"shape \(rows, 3\), not \(20, 1\)"):
        dated.schema.read(dated.X[["amount"]].to_numpy())
