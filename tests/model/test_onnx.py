"""An exported model in onnxruntime, against the model itself."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rbfflow
from rbfflow import InputError, Note, RBFClassifier
from rbfflow.data.errors import collected_notes
from rbfflow.data.numbers import NumberRule
from rbfflow.io.reading import read_dataset
from rbfflow.jobs.train import plan_training
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.model import onnx as translation
from rbfflow.model.decision import RowCosts
from rbfflow.model.encoding import Term
from rbfflow.model.network import Network, Units
from rbfflow.model.terms import (
    CALENDAR_PARTS,
    DAY,
    Calendar,
    Crossing,
    Interval,
    Key,
    Levels,
    Scaling,
    cells_of,
)
from rbfflow.model.text import Vocabulary
from rbfflow.plugin import catalogue

pytestmark = pytest.mark.filterwarnings("ignore::rbfflow.Note")

FORMAT_1 = Path(__file__).parent / "formats/1"
DESIGNERS = [c for c in catalogue.installed() if c.package == "rbfflow" and c.kind == "designer"]


def table(rows=240, seed=0, classes=2):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(rows) % 5).clip(max=classes - 1)
    opened = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(600, size=rows), "h")
    X = pd.DataFrame(
        {
            "größe (cm)": np.exp(rng.normal(y, 1)),
            "t0": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(y)),
            'say "x", 类型': np.where(rng.random(rows) < 0.2 + 0.2 * y, "Web", "shop"),
            "town": [f"town {k}" for k in rng.integers(40, size=rows) + y],
            "opened": opened.where(rng.random(rows) > 0.05),
            "closed": opened + pd.to_timedelta(rng.integers(9, size=rows) + 3 * y, "D"),
        }
    )
    return X, y


class Exported:
    """Is fed as the file's own metadata says."""

    def __init__(self, model, folder):
        rbfflow.export(model, path := folder / "model.onnx")
        onnx.checker.check_model(path, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.model, self.session = model, onnxruntime.InferenceSession(path, options)
        self.inputs = json.loads(self.session.get_modelmeta().custom_metadata_map["inputs"])

    def run(self, X):
        feed = {}
        for spec in self.inputs:
            column = X[spec["column"]]
            if spec["value"].startswith("seconds since 1970"):
                column = (pd.to_datetime(column) - pd.Timestamp("1970")) / pd.Timedelta("1s")
            dtype, gap = (object, "") if spec["type"] == "string" else (float, np.nan)
            feed[spec["name"]] = column.to_numpy(dtype, na_value=gap)[:, None]
        return self.session.run(["prediction", "probabilities"], feed)

    def check(self, X, tolerance=1e-6):
        labels, probabilities = self.run(X)
        np.testing.assert_allclose(probabilities, self.model.predict_proba(X), 0, tolerance)
        scores = self.model.decision_function(X)
        margins = abs(scores) if scores.ndim == 1 else np.diff(np.sort(scores))[:, -1]
        clear = margins > tolerance
        assert labels[clear].tolist() == self.model.predict(X[clear]).tolist()
        return labels


@pytest.mark.parametrize(
    ("designer", "classes"),
    [
        pytest.param(designer, classes, id=f"{designer.name}-{classes}")
        for n, designer in enumerate(DESIGNERS)
        for classes in ([2, 3] if designer.name == "auto" else [2 + n % 2])
    ],
)
def test_every_designer_gives_the_same_answers(designer, classes, tmp_path):
    brief = ":generations=3" if "generations" in designer.options else ""
    model = RBFClassifier(designer=designer.name + brief, random_state=0)
    model.fit(*table(classes=classes))
    assert len(set(Exported(model, tmp_path).check(table(seed=1, classes=classes)[0]))) == classes


def test_a_model_of_format_1_gives_what_it_gave_when_it_was_made(tmp_path):
    rows = pd.read_csv(FORMAT_1.with_suffix(".csv"))
    exported = Exported(rbfflow.load_model(FORMAT_1.with_suffix(".rbf")), tmp_path)
    labels, probabilities = exported.run(rows)
    assert labels.tolist() == rows["prediction"].tolist()
    np.testing.assert_allclose(probabilities, rows.filter(like="probability_"), atol=1e-9)


def test_every_kind_of_term_and_every_calendar_part_has_an_export():
    assert set(translation.TERMS) == set(get_args(Term)) - {Vocabulary}
    assert translation.CALENDAR_PARTS.keys() == CALENDAR_PARTS.keys()


def with_every_term(model, X, rng):
    """Training keeps only the terms that help it, so here they are put in, with random units."""
    features, parts = model.schema.read(X), tuple(CALENDAR_PARTS)

    def scaling(center, scale, tamed):
        center, scale = np.array(center, float), np.array(scale, float)
        return Scaling(center, scale, center, np.array([0]), tamed, center + [[-9], [9]] * scale)

    def crossing(*keys):
        cells = np.unique(cells_of(keys, features))
        return Crossing(keys, cells, rng.normal(size=(len(cells) + 1, 2)).astype("f4"))

    first = [1.67e9] + [0] * (len(parts) - 1)
    terms = (
        Calendar(("opened",), parts, scaling(first, [1e6] + [30] * (len(parts) - 1), False)),
        Interval(("opened", "closed"), scaling([5], [3], True)),
        crossing(Key("opened", step=DAY)),
        crossing(Key("t0", step=0.37)),
        crossing(Key("town", Levels(("town 3", "town 4"))), Key("opened", step=DAY)),
    )
    encoding = replace(model.encoding, terms=terms, limits=None)
    encoding = replace(encoding, limits=np.tile([[-8.0], [8.0]], encoding.width))
    centers = encoding.transform(features)[:60]
    widths = np.where(rng.random(centers.shape) < 0.2, rng.uniform(1, 4, centers.shape), np.inf)
    classes = len(model.classes_)
    units = Units(centers, widths, rng.integers(-1, 2, centers.shape))
    network = Network(units, rng.normal(size=(60, classes)), np.zeros(classes))
    calibration = replace(model.calibration, slope=0.3)
    return replace(model, encoding=encoding, network=network, calibration=calibration)


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    found, rng = [], np.random.default_rng(0)
    for encoding, classes in [("robust", 2), ("minmax", 3), ("standard", 2), ("hvdm", 3)]:
        X, y = table(classes=classes)
        model = RBFClassifier(designer="kmeans:units=8", encoding=encoding, random_state=0)
        model = model.fit(X, y).model_
        for each in (model, with_every_term(model, X, rng)):
            found.append(Exported(each, tmp_path_factory.mktemp("onnx")))
    return found


NUMBERS = st.floats(-1e100, 1e100) | st.sampled_from([np.nan, np.inf, -np.inf, 5e-324, -1e100])
LEVELS = st.sampled_from([None, "", "?", "NA", " NA ", "null", "new", "WEB", " shop", "Town 3"])
DATES = st.none() | st.datetimes(pd.Timestamp("1700"), pd.Timestamp("2250"))


@settings(max_examples=12)
@given(st.lists(st.tuples(NUMBERS, NUMBERS, LEVELS, LEVELS, DATES, DATES), min_size=1, max_size=4))
def test_gaps_unseen_levels_and_extreme_values(exports, odd_rows):
    # Each odd value goes into a row that is otherwise usual, and so still near some units.
    X = table(rows=30)[0].astype({"opened": "M8[us]", "closed": "M8[us]"})
    for number, cells in enumerate(odd_rows):
        for place, cell in enumerate(cells):
            X.iloc[[7 * number + place, 7 * number + 6], place] = cell
    for exported in exports:
        exported.check(X)


@pytest.mark.parametrize(
    ("classes", "empty"), [([0, 1], -(2**63)), (["ok", "fraud"], ""), ([False, True], False)]
)
def test_a_row_with_no_answer_has_nan_probabilities(exports, classes, empty, tmp_path):
    X = table(rows=4)[0]
    X = X.mask(np.tile(X.index == 2, (X.shape[1], 1)).T)
    exported = Exported(replace(exports[0].model, classes_=np.array(classes)), tmp_path)
    assert exported.check(X)[2] == empty
    assert np.isnan(exported.run(X)[1]).all(axis=1).tolist() == [False, False, True, False]


def test_narrow_units_far_from_each_other(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(100, 5))).add_prefix("x")
    model = RBFClassifier(designer="kmeans:units=4", encoding="standard", random_state=0)
    model = model.fit(X, X.x0 > 0).model_
    units = Units(model.encoding.transform(model.schema.read(X)), np.full(100, 1e-4))
    model = replace(model, network=Network(units, rng.normal(size=(100, 2)), np.zeros(2)))
    near = X + rng.normal(0, 3e-5, X.shape)
    assert model.predict_proba(near)[:, 0].std() > 0.1
    with collected_notes() as notes:
        assert Exported(model, tmp_path).check(near, tolerance=1e-4).dtype == bool
    assert not notes

    narrower = replace(model.network, units=replace(units, widths=units.widths / 100))
    with pytest.warns(Note, match="rounding may move"):
        rbfflow.export(replace(model, network=narrower), tmp_path / "narrower.onnx")


def test_the_users_own_missing_values_are_gaps(tmp_path):
    X, y = table()
    odd = {"t0": -999, "town": "unknown", "opened": pd.Timestamp("1900-01-01")}
    marked = X.assign(**{name: X[name].mask(X.index % 7 == 0, odd[name]) for name in odd})
    marked.assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    missing = ["-999", "unknown", "1900-01-01 00:00:00"]
    job = TrainJob(
        data=str(tmp_path / "t.csv"), target="y", missing=missing, designer="kmeans:units=8"
    )
    model = plan_training(job, read_dataset(job)).refit().model
    model = with_every_term(model, X, np.random.default_rng(0))
    emptied = X.assign(**{name: X[name].mask(X.index % 7 == 0) for name in odd})
    found = Exported(model, tmp_path).run(marked)[1]
    np.testing.assert_allclose(found, model.predict_proba(emptied), atol=1e-9)


@pytest.mark.parametrize("column", ["größe (cm)", "at stake"])
@pytest.mark.parametrize("which", [0, 2], ids=["two classes", "three"])
def test_each_rows_own_cut_is_honored(exports, which, column, tmp_path):
    single, X = exports[which].model, table(seed=1)[0]
    X[column] = np.resize([0, np.nan, -1, 0.5, 3, 9, 1e6], len(X))
    model = replace(single, costs=RowCosts(column, NumberRule(), review=1.0))
    answered = ~np.isnan(single.predict_proba(X)[:, 0])
    assert (Exported(model, tmp_path).check(X)[answered] != single.predict(X[answered])).any()


def test_inputs_and_outputs_are_as_documented(exports):
    session, X = exports[0].session, table()[0]
    types = ["tensor(double)"] * 2 + ["tensor(string)"] * 2 + ["tensor(double)"] * 2
    assert [(i.name, i.type, i.shape) for i in session.get_inputs()] == [
        (name, kind, ["N", 1]) for name, kind in zip(X, types, strict=True)
    ]
    assert [part.shape for part in exports[0].run(X[:0])] == [(0,), (0, 2)]


def test_a_column_that_is_named_as_an_output_gets_another_input(tmp_path):
    X, y = table()
    X = X[["town", "t0"]].set_axis(["prediction", "prediction_"], axis=1)
    model = RBFClassifier(designer="kmeans:units=8", random_state=0).fit(X, y)
    with pytest.warns(Note, match="that column is 'prediction__'"):
        Exported(model, tmp_path).check(X)


def test_what_cannot_be_exported_is_refused_with_the_way_out(exports, tmp_path, monkeypatch):
    X, y = table()
    X["remark"] = [f"the parcel for {town} came {n} days late" for n, town in enumerate(X.town)]
    with pytest.raises(InputError, match=r"'remark' as free text.*--drop"):
        rbfflow.export(RBFClassifier(designer="kmeans:units=4").fit(X, y), tmp_path / "m.onnx")
    with pytest.raises(InputError, match="Give a fitted"):
        rbfflow.export(RBFClassifier(), tmp_path / "m.onnx")
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(InputError, match=r"rbfflow\[onnx\]"):
        rbfflow.export(exports[0].model, tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_the_command_writes_the_same_file_and_spares_the_model(cli, exports, tmp_path):
    exports[0].model.save(tmp_path / "m.rbf")
    rbfflow.export(exports[0].model, tmp_path / "python.onnx")
    assert cli("export", "m.rbf", "-o", "m.onnx", cwd=tmp_path).status == 0
    assert (tmp_path / "m.onnx").read_bytes() == (tmp_path / "python.onnx").read_bytes()
    refusal = cli("export", "m.rbf", "-o", "./m.rbf", cwd=tmp_path)
    assert (refusal.status, "the model itself" in refusal.err) == (2, True)
    refusal = cli("export", "m.rbf", "-o", "m.pmml", cwd=tmp_path)
    assert (refusal.status, "End its name in .onnx" in refusal.err) == (2, True)


def test_none_in_a_string_input_is_missing(tmp_path):
    X = pd.DataFrame({"shop": ["a", "b", None] * 20})
    model = RBFClassifier(designer="kmeans:units=3", random_state=0).fit(X, X["shop"].isna())
    feed = {"shop": np.array([[None], [np.nan], [""]], object)}
    [found] = Exported(model, tmp_path).session.run(["probabilities"], feed)
    np.testing.assert_allclose(found, model.predict_proba(X[2:9:3]), atol=1e-6)
