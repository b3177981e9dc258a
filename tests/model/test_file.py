import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rbfflow import InputError, RBFClassifier, explain, load, load_model
from rbfflow.io.reading import read_batches
from rbfflow.io.source import Source
from rbfflow.model.file import FORMAT


@pytest.fixture(scope="module")
def saved(make_claims, tmp_path_factory):
    table = make_claims(100)
    X = table.drop(columns="status")
    model = RBFClassifier(designer="kmeans:units=5", random_state=0).fit(X, table["status"])
    path = tmp_path_factory.mktemp("models") / "claims.rbf"
    model.save(path)
    return path, X, model.predict_proba(X)


def with_header(path, target, **changes):
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            new.writestr(
                name, json.dumps(json.loads(content) | changes) if name == "model.json" else content
            )
    return target


@pytest.mark.parametrize(
    "labels", [["<=50K", "é/ü"], [-1, 1], [False, True], [0.0, 1.0], ["NA", "None"]]
)
def test_labels_come_back_as_they_were_given(labels, tmp_path):
    X, y = np.arange(20.0)[:, None], pd.Series(labels).repeat(10)
    RBFClassifier(designer="kmeans:units=2", random_state=0).fit(X, y).save(tmp_path / "m")
    predicted = load_model(tmp_path / "m").predict(X[[0, -1]]).tolist()
    assert [(label, type(label)) for label in predicted] == [
        (label, type(label)) for label in labels
    ]


def test_saving_a_loaded_model_gives_the_same_bytes(saved, tmp_path):
    load_model(saved[0]).save(tmp_path / "again.rbf")
    assert (tmp_path / "again.rbf").read_bytes() == saved[0].read_bytes()


def test_the_file_holds_only_json_and_plain_arrays(saved):
    with np.load(saved[0], allow_pickle=False) as archive:
        kinds = {archive[name].dtype.kind for name in archive if name != "model.json"}
    assert kinds <= set("fiub")


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_model_of_each_released_format_opens_whole(number):
    """The files in formats/ are never written again: each stands for what users have stored."""
    stored = Path(__file__).parent / "formats" / str(number)
    model, rows = load_model(stored.with_suffix(".rbf")), pd.read_csv(stored.with_suffix(".csv"))
    answers = model.answers(rows)
    assert answers["prediction"].tolist() == rows["prediction"].tolist()
    assert np.allclose(answers["probability_fraud"], rows["probability_fraud"], atol=1e-9)
    assert "amount" in str(explain(model))
    assert explain(model).rules
    trained_on = load(stored.with_suffix(".csv"), target="status", nominal=["shop"])
    assert (
        model.info.seen.rows_in(trained_on, model.schema).all()
        if number < 3
        else model.info.seen_digest
    )


def test_a_newer_format_is_refused_by_name(saved, tmp_path):
    with pytest.raises(InputError, match=r"new\.rbf is a model of format 99.*Upgrade"):
        load_model(with_header(saved[0], tmp_path / "new.rbf", format=99))


def test_parts_that_do_not_fit_are_refused(saved, tmp_path):
    with pytest.raises(InputError, match=r"odd\.rbf is damaged"):
        load_model(with_header(saved[0], tmp_path / "odd.rbf", classes=["a", "b", "c"]))


@settings(max_examples=150)
@given(place=st.floats(0, 1, exclude_max=True), flip=st.integers(1, 255), cut=st.booleans())
def test_a_damaged_file_is_refused_by_name_or_predicts_as_before(saved, place, flip, cut):
    path, X, expected = saved
    content = bytearray(path.read_bytes())
    content[position := int(place * len(content))] ^= flip
    damaged = path.with_name("damaged.rbf")
    damaged.write_bytes(content[:position] if cut else content)
    try:
        outcome = np.array_equal(load_model(damaged).predict_proba(X), expected)
    except InputError as refusal:
        outcome = "damaged.rbf" in str(refusal)
    assert outcome


@pytest.mark.filterwarnings("ignore::rbfflow.Note")
def test_format_2_reads_dates_as_it_did_and_by_no_clock(clock, tmp_path):
    stored = Path(__file__).parent / "formats/2"
    schema = load_model(stored.with_suffix(".rbf")).schema
    rows = pd.read_csv(stored.with_suffix(".csv"))[:4]
    opened = ["25-01-76", "25-01-60", "9999-12-31", "2024-03-01T09:00+09:00"]
    # One at a time, since pandas 2 cannot hold the year 9999 beside other spellings.
    found = np.hstack([schema.read(rows[:1].assign(opened=o)).column("opened") for o in opened])
    expected = np.array(["1976-01-25", "2060-01-25", "9999-12-31", "2024-03-01"], "M8[s]")
    assert found.tolist() == expected.astype(float).tolist()

    table = pa.Table.from_pandas(rows.assign(opened=expected.astype("M8[us]")))
    pq.write_table(table, tmp_path / "spark.parquet", use_deprecated_int96_timestamps=True)
    [batch] = read_batches(Source(data=str(tmp_path / "spark.parquet")), schema)
    assert batch.features.to_frame()["opened"][2].year == 1816
