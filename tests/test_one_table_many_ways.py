"""One table gives the same columns and the same answers, by whichever way it comes in."""

import json
from datetime import date
from decimal import Decimal

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
from deltalake import write_deltalake
from mlflow.pyfunc.scoring_server import infer_and_parse_data
from sklearn.datasets import dump_svmlight_file

import rbfflow
from rbfflow import RBFClassifier
from rbfflow.io.reading import read_batches, read_dataset
from rbfflow.io.source import Source
from rbfflow.tracking.pyfunc import _load_pyfunc

pytestmark = pytest.mark.filterwarnings("ignore::rbfflow.Note")

ROWS = 40
SUFFIXES = ["csv", "parquet", "xlsx", "jsonl"]
MISSING = [None, "", "?", "NA", "N/A", "NaN", "null", "NULL", "#N/A", "\\N", " NA "]
NAMES = [
    " amount ",
    "größe (cm)",
    "a,b",
    'say "x"',
    "Paid  Out",
    "=sum",
    "x.1",
    "类型",
    "%",
    "it's",
    "2nd try",
    "Cost/Day",
]
WORDS = ["late", "broken", "parcel", "refund", "never", "arrived", "thanks", "again"]

# For each sort of column: its kind, a cell for a whole number, and its type if missing is null.
SORTS = {
    "float": ("numeric", lambda n: n / 7 - 3, "Float64"),
    "whole": ("numeric", lambda n: n % 13, "Int64"),
    "decimal": ("numeric", lambda n: Decimal(n * 125) / 1000, object),
    "money": ("numeric", lambda n: f"${n * 37.25:,.2f}", "string"),
    "currency": ("numeric", lambda n: f"USD {n * 1.5:.2f}", "string"),
    "percent": ("numeric", lambda n: f"{n / 2:g}%", "string"),
    "boolean": ("nominal", lambda n: n % 2 == 0, "boolean"),
    "code": ("nominal", lambda n: f"{n % 4:03d}", "string"),
    "level": ("nominal", lambda n: ["red", " green", "None"][n % 3], "category"),
    "date": ("date", lambda n: pd.Timestamp("2024-01-01") + pd.Timedelta(hours=31 * n), "M8[us]"),
    "day first": ("date", lambda n: f"{13 + n % 15}/{1 + n % 12:02d}/2024", "string"),
    "text": ("text", lambda n: " ".join(WORDS[n // k % 8] for k in (1, 3, 8, 20)), "string"),
}


def table_of_every_sort(seed):
    """A frame as a user might hold it, and the kind of each of its columns.

    From one seed to the next, a column's missing values alternate between nulls and words.
    """
    rng, columns, kinds = np.random.default_rng(seed), {}, {}
    names = rng.permutation(NAMES).tolist()
    for place, (name, sort) in enumerate(zip(names, SORTS, strict=True)):
        kinds[" ".join(name.split())], cell, dtype = SORTS[sort]
        spellings = [None] if (place + seed) % 2 else MISSING
        cells = [cell(n) for n in rng.integers(1, 160, ROWS).tolist()]
        for row in rng.choice(ROWS, rng.integers(0, 7), replace=False):
            cells[row] = spellings[row % len(spellings)]
        columns[name] = pd.Series(cells, dtype=dtype if spellings == [None] else object)
    return pd.DataFrame(columns).assign(label=np.where(np.arange(ROWS) % 4, "ok", "rare")), kinds


def in_arrow(frame):
    """Arrow has no column of mixed types, so one with words for missing values is text there."""

    def array(column):
        try:
            return pa.array(column)
        except (pa.ArrowException, TypeError):
            return pa.array(column.map(str, na_action="ignore").astype("string"))

    return pa.table({name: array(column) for name, column in frame.items()})


def as_json(frame):
    cells = frame.astype(object).where(frame.notna(), None)
    return json.loads(json.dumps(cells.to_dict("records"), default=str))


def files_of(frame, folder):
    frame.to_csv(folder / "t.csv", index=False)
    pq.write_table(in_arrow(frame), folder / "t.parquet")
    frame.rename(columns={"=sum": " =sum"}).to_excel(folder / "t.xlsx", index=False)
    (folder / "t.jsonl").write_text("\n".join(map(json.dumps, as_json(frame))))
    with pa.ipc.new_file(folder / "t.feather", in_arrow(frame).schema) as file:
        file.write(in_arrow(frame))
    return [str(folder / f"t.{suffix}") for suffix in (*SUFFIXES, "feather")]


def columns_of(schema):
    """Each feature's kind, with its categories or its unit."""
    return {
        name: (
            rule.kind,
            getattr(rule, "unit", None),
            [*map(str.lower, getattr(rule, "levels", ()))],
        )
        for name, rule in schema.rules.items()
    }


@pytest.mark.parametrize("trained_on", range(4), ids=SUFFIXES)
def test_every_way_in_gives_the_same_columns_and_probabilities(tmp_path, trained_on):
    (frame, kinds), folder = table_of_every_sort(seed=trained_on), tmp_path
    files, X = files_of(frame, folder), frame.drop(columns="label")
    frames = [X, pl.from_arrow(in_arrow(X)), pd.DataFrame(as_json(X))]

    dataset = read_dataset(Source(data=files[trained_on], target="label"))
    classifier = RBFClassifier(designer="kmeans:units=6", random_state=0)
    classifier.fit(dataset, dataset.y).save(folder / "m.rbf")
    model, served = rbfflow.load_model(folder / "m.rbf"), _load_pyfunc(str(folder / "m.rbf"))
    assert model.schema.features == kinds
    # Both forms of each column's missing values have come by after two seeds.
    for file in files if trained_on < 2 else ():
        assert columns_of(rbfflow.load(file, target="label").schema) == columns_of(dataset.schema)
    for other in frames if trained_on >= 2 else ():
        fitted = classifier.fit(other, frame["label"])
        assert columns_of(fitted.model_.schema) == columns_of(model.schema)

    found = [model.predict_proba(other[other.columns[::-1]]) for other in frames]
    for file in files:
        [batch] = read_batches(Source(data=file), model.schema)
        found.append(model.predict_proba(batch.features))
    records = as_json(X)
    split = {"columns": list(X), "data": [list(row.values()) for row in records]}
    for request in (
        {"dataframe_records": records},
        {"dataframe_split": split},
        {"inputs": records},
    ):
        found.append(served.predict(infer_and_parse_data(request)).iloc[:, 1:])
    found.append(model.predict_proba(X.to_numpy(object)))
    expected = model.predict_proba(dataset.features)
    for probabilities in found:
        np.testing.assert_allclose(probabilities, expected, atol=1e-6)
    for row in range(trained_on, ROWS, 2 * len(SUFFIXES)):
        np.testing.assert_allclose(model.predict_proba([records[row]])[0], expected[row], atol=1e-6)


def dated_table(seed, zone):
    """A table as its owner means it, and as it is typed: with zones, short years, placeholders."""
    rng, rows = np.random.default_rng(seed), 200
    seen = pd.Timestamp("2023-01-01", tz="UTC") + pd.to_timedelta(
        rng.integers(9000, size=rows), "h"
    )
    seen, no_end = seen.tz_convert(zone), rng.random(rows) < 0.15
    born = pd.Timestamp("1940-01-01") + pd.to_timedelta(rng.integers(21_900, size=rows), "D")
    ends = pd.Timestamp("2025-01-01") + pd.to_timedelta(rng.integers(900, size=rows), "D")
    meant = pd.DataFrame(
        {
            "amount": rng.normal(size=rows).round(3),
            "shop": rng.choice(["web", "phone", None], rows),
            "seen": seen.tz_localize(None),
            "born": born,
            "ends": ends.where(~no_end),
            "label": np.where(seen.hour < 6, "rare", "ok"),
        }
    )
    placeholders = rng.choice(["0001-01-01", "9999-12-31", "1900-01-01"], rows)
    ends = np.where(no_end, placeholders, ends.strftime("%Y-%m-%d"))
    return meant, meant.assign(seen=seen, born=born.strftime("%d-%m-%y"), ends=ends)


def dated_files(typed, folder):
    """The table in each format. Some keep its zone, some only the instants or only the clock."""
    on_clock = typed.assign(seen=typed["seen"].dt.tz_localize(None))
    table = pa.Table.from_pandas(typed.assign(ends=typed["ends"].map(date.fromisoformat)))
    typed.to_csv(folder / "t.csv", index=False)
    pq.write_table(table, folder / "t.parquet")
    typed.to_feather(folder / "t.feather")
    (folder / "t.jsonl").write_text("\n".join(map(json.dumps, as_json(typed))))
    write_deltalake(folder / "t.delta", table)
    on_clock.to_excel(folder / "t.xlsx", index=False)
    on_clock.to_stata(folder / "t.dta", write_index=False)
    pyreadstat.write_sav(on_clock, folder / "t.sav")
    return sorted(map(str, folder.iterdir()))


@pytest.mark.parametrize(
    ("seed", "zone", "trained_on"),
    [(0, "America/New_York", "t.csv"), (1, "Asia/Tokyo", "t.parquet")],
)
def test_dates_are_the_same_by_every_way_and_clock(clock, tmp_path, seed, zone, trained_on):
    meant, typed = dated_table(seed, zone)
    files, X = dated_files(typed, tmp_path), typed.drop(columns="label")
    dataset = rbfflow.load(tmp_path / trained_on)
    for name in ("seen", "born", "ends"):
        assert dataset.features[name].tolist() == meant[name].tolist()
    classifier = RBFClassifier(designer="kmeans:units=6", split="random", random_state=0)
    classifier.fit(dataset, dataset.y).save(tmp_path / "m.rbf")
    model = rbfflow.load_model(tmp_path / "m.rbf")
    assert "hour" in model.encoding.terms[0].parts

    found = [model.predict_proba(other) for other in (X, pl.from_pandas(X), dataset.X, meant)]
    for file in files:
        [batch] = read_batches(Source(data=file), model.schema)
        found.append(model.predict_proba(batch.features))
    request = infer_and_parse_data({"dataframe_records": as_json(X)})
    found.append(_load_pyfunc(str(tmp_path / "m.rbf")).predict(request).iloc[:, 1:])

    rbfflow.export(model, tmp_path / "m.onnx")
    instants = {"seen": X["seen"].dt.tz_convert(None), "born": meant["born"], "ends": X["ends"]}
    feed = {name: np.array(cells, "M8[s]").astype(float) for name, cells in instants.items()}
    feed |= {"amount": X["amount"].to_numpy(), "shop": X["shop"].to_numpy(object, na_value=None)}
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    found += session.run(["probabilities"], {name: cells[:, None] for name, cells in feed.items()})

    expected = model.predict_proba(dataset.features)
    for probabilities in found:
        np.testing.assert_allclose(probabilities, expected, atol=1e-6)
    for row, record in enumerate(as_json(X[:5])):
        np.testing.assert_allclose(model.predict_proba([record])[0], expected[row], atol=1e-6)


def test_libsvm_text_is_the_matrix_that_was_written(tmp_path):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(ROWS, 6)).round(4) * (rng.random((ROWS, 6)) < 0.4), np.arange(ROWS) % 2
    dump_svmlight_file(X, y, str(tmp_path / "t.svm"), zero_based=False)
    dataset = rbfflow.load(tmp_path / "t.svm")
    np.testing.assert_allclose(dataset.X, X)
    assert dataset.y.astype(int).tolist() == y.tolist()
