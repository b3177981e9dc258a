"""The formats that a library reads: Feather, Stata, SAS, SPSS, LIBSVM and Delta."""

import bz2
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from deltalake import DeltaTable, write_deltalake

import rbfflow
from rbfflow import InputError
from rbfflow.io.reading import read_batches
from rbfflow.io.source import Source

pytestmark = pytest.mark.filterwarnings("ignore::rbfflow.Note")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_sas():
    # ReadStat's command line wrote it, as no Python package can.
    data = rbfflow.load(Path(__file__).with_name("claims.sas7bdat"))
    np.testing.assert_array_equal(data.X["amount"], [12.5, 0, np.nan, 7])
    assert data.X["town"].dropna().tolist() == ["Köln", "Graz", "Köln"]
    assert data.y.tolist() == ["ok", "fraud", "ok", "ok"]


@pytest.mark.parametrize("name", ["t.dta", "t.sav"])
def test_labels_stand_for_their_values_and_one_among_numbers_is_a_stray_word(name):
    frame = pd.DataFrame({"income": [10, 20, 35, 99], "status": [1, 2, 1, 2]})
    labels = {"income": {99: "refused"}, "status": {1: "ok", 2: "fraud"}}
    if name.endswith(".dta"):
        frame.to_stata(name, write_index=False, value_labels=labels)
    else:
        pyreadstat.write_sav(frame, name, variable_value_labels=labels)
    with pytest.raises(InputError, match="--missing='refused'"):
        rbfflow.load(name)
    data = rbfflow.load(name, missing=["refused"])
    np.testing.assert_array_equal(data.X["income"], [10, 20, 35, np.nan])
    assert data.y.tolist() == ["ok", "fraud"] * 2


@pytest.mark.parametrize("name", ["t.libsvm", "t.txt", "a9a", "a9a.bz2"])
def test_libsvm_columns_go_by_their_index_in_every_file(name):
    text = b"+1 1:0.5 3:2 # first\n-1 2:1.5\n-1 1:1e-1\n"
    Path(name).write_bytes(bz2.compress(text) if name.endswith("bz2") else text)
    data = rbfflow.load(name)
    assert data.X.to_dict("list") == {"x1": [0.5, 0, 0.1], "x2": [0, 1.5, 0], "x3": [2, 0, 0]}
    assert data.y.tolist() == ["1", "-1", "-1"]
    Path("later.svm").write_text("0 0:9 2:4\n")
    [batch] = read_batches(Source(data="later.svm"), data.schema)
    assert batch.features.numeric.tolist() == [[0, 4, 0]]


def test_times_between_spaces_are_not_libsvm():
    Path("t.txt").write_text("1 12:30\n2 10:15\n")
    assert rbfflow.load("t.txt", header=False, target="column_1").y.tolist() == ["1", "2"]


def test_a_delta_table_with_deletion_vectors_is_refused(make_claims):
    settings = {"delta.enableDeletionVectors": "true"}
    write_deltalake("t", pa.Table.from_pandas(make_claims(20)), configuration=settings)
    with pytest.raises(InputError, match=r"deletion vectors.* Export its current rows"):
        rbfflow.load("t")


def test_a_delta_table_is_its_current_rows(make_claims):
    claims = make_claims(60)
    write_deltalake("lake/t", pa.Table.from_pandas(claims), partition_by=["channel"])
    table = DeltaTable("lake/t")
    table.delete("amount > 300")
    table.update({"amount": "amount + 1000"}, predicate="channel = 'web'")
    claims = claims[claims["amount"] <= 300]
    expected = claims["amount"] + 1000 * (claims["channel"] == "web")
    for data in map(rbfflow.load, ("lake/t", "parquet:lake/t/", "delta:lake/t")):
        assert sorted(data.X["amount"]) == sorted(expected)
        assert (list(data.X), data.y.name) == (["amount", "age", "channel"], "status")
    for part in ("lake", "lake/t/channel=web", "lake/t/*/*.parquet"):
        with pytest.raises(InputError, match=r"table of Delta.* Name that folder itself"):
            rbfflow.load(part)


@pytest.mark.parametrize(
    ("kind", "sign"), [("Iceberg", "metadata/v1.metadata.json"), ("Hudi", ".hoodie/hoodie.conf")]
)
def test_other_tables_with_a_history_are_refused_by_name(make_claims, kind, sign):
    for file in (Path("t", sign), Path("t/data/0.parquet")):
        file.parent.mkdir(parents=True)
        make_claims(20).to_parquet(file)
    for data in ("t", "t/data"):
        with pytest.raises(InputError, match=f"table of {kind}"):
            rbfflow.load(data)


@pytest.mark.parametrize(
    ("module", "name", "extra"),
    [("deltalake", "t.delta", "delta"), ("pyreadstat", "t.sav", "spss")],
)
def test_a_missing_package_names_its_extra(monkeypatch, module, name, extra):
    Path(name).touch()
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"rbfflow\[{extra}\]"):
        rbfflow.load(name)


def test_a_zipped_workbook_is_to_be_unzipped(make_claims):
    make_claims(20).to_excel("t.xlsx")
    with zipfile.ZipFile("t.xlsx.zip", "w") as archive:
        archive.write("t.xlsx")
    with pytest.raises(InputError, match="unzip it first"):
        rbfflow.load("t.xlsx.zip")
