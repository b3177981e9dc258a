from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rbfflow import InputError, RBFClassifier, explain, load
from rbfflow.explanation import of_rows
from rbfflow.model.network import Network, Units


@pytest.fixture(scope="module")
def claims(make_claims):
    table = make_claims(600)
    X = table.drop(columns="status")
    return X, RBFClassifier(random_state=0).fit(X, table.status)


def check_sums(explained):
    rows = explained.rows
    np.testing.assert_allclose(explained.units.sum(axis=1) + rows.bias, rows.score, atol=1e-8)
    missed = explained.features.sum(axis=1) + rows.baseline_score - rows.score
    assert missed.abs().max() <= explained.tolerance < 0.01


def test_two_classes_are_explained_toward_the_positive_one(claims):
    X, model = claims
    explained = explain(model, X[::-1])
    rows = explained.rows.sort_index()
    check_sums(explained)
    assert set(zip(rows.toward, rows.against, strict=True)) == {("fraud", "ok")}
    np.testing.assert_allclose(rows.score - rows.threshold, -model.decision_function(X), atol=1e-8)
    assert (rows.prediction == model.predict(X)).all()


@pytest.mark.parametrize("designer", ["auto", "kmeans:units=9", "genetic:generations=2"])
def test_many_classes_are_explained_against_the_runner_up(designer):
    data = load("sklearn:wine")
    model = RBFClassifier(designer=designer, random_state=0).fit(data.X, data.y)
    explained = explain(model, data.X)
    rows, ranked = explained.rows, np.sort(model.decision_function(data.X))
    check_sums(explained)
    assert (rows.toward == model.predict(data.X)).all()
    np.testing.assert_allclose(
        rows.score - rows.threshold, ranked[:, -1] - ranked[:, -2], atol=1e-8
    )


def test_the_background_scores_as_ordinary_rows_do(claims):
    X, model = claims
    explained = explain(model, X)
    rows, typical = explained.rows, {"amount": X.amount.median(), "age": X.age.median()}
    assert explained.baseline == pytest.approx(typical | {"channel": "shop"})
    ordinary = rows.score[rows.prediction == "ok"]
    assert ordinary.quantile(0.2) < rows.baseline_score[0] < ordinary.quantile(0.8)


def test_only_outlandish_rows_are_far(claims, make_claims):
    _, model = claims
    fresh = make_claims(2000, seed=1)
    assert explain(model, fresh).rows.far.mean() < 0.02
    for outlandish in (fresh[:50].assign(amount=1e9), fresh[:50].assign(age=2000)):
        explained = explain(model, outlandish)
        assert explained.rows.far.all()
        assert "far from every unit" in str(explained)
        check_sums(explained)


def test_without_kept_rows_a_row_is_far_when_no_unit_responds(make_claims):
    table = make_claims()
    X = table.drop(columns="status")
    model = RBFClassifier(designer="kmeans:units=10", keep_rows=0, random_state=0)
    model.fit(X, table.status)
    assert explain(model, X).rows.far.mean() < 0.02
    assert explain(model, X.assign(age=2000)).rows.far.all()


def test_one_wild_value_among_many_features_is_far():
    X = np.random.default_rng(0).uniform(size=(300, 60))
    model = RBFClassifier(random_state=0, designer="kmeans", encoding="robust")
    model.fit(X, X[:, 0] > 0.8)
    X[0, 0] = 5
    assert explain(model, X[:2]).rows.far.tolist() == [True, False]


def test_units_that_cancel_each_other_are_summed_and_not_named():
    X = np.linspace(0, 1, 50)[:, None]
    model = RBFClassifier(designer="random:units=2").fit(X, X[:, 0] > 0.7).model_
    units = Units(np.array([[0.4], [0.6], [0.9]]), np.array([30, 30, 0.1]))
    network = Network(units, np.outer([-500, 500, 1], [-1, 1]), np.zeros(2))
    explained = explain(replace(model, network=network), X[-5:])
    assert explained.canceling.tolist() == [0, 1]
    for row in explained.to_json()["rows"]:
        assert [part["unit"] for part in row["units"]] == [2, None]
        assert sum(part["contribution"] for part in row["units"]) == pytest.approx(row["score"])


@pytest.mark.parametrize(
    ("index", "shown"),
    [([7, 7], [7, 7]), (pd.period_range("2024-01", periods=2, freq="M"), ["2024-01", "2024-02"])],
)
def test_rows_go_by_their_index_whatever_its_type(claims, index, shown):
    X, model = claims
    explained = explain(model, X[:2].set_axis(index))
    assert [row["row"] for row in explained.to_json()["rows"]] == shown
    assert f"Row {shown[1]}:" in str(explained)


def test_the_json_holds_what_the_frames_do(claims):
    X, model = claims
    explained = explain(model, X[:1])
    found = explained.to_json()
    [row] = found["rows"]
    assert (found["baseline"], found["tolerance"]) == (explained.baseline, explained.tolerance)
    assert {key: row[key] for key in explained.rows} == dict(explained.rows.iloc[0])
    assert {p["name"]: p["contribution"] for p in row["features"]} == dict(
        explained.features.iloc[0]
    )
    named = {part["unit"] for part in row["units"]} - {None}
    assert {prototype["unit"] for prototype in found["prototypes"]} == named


def test_no_rows_give_no_explanations(claims):
    X, model = claims
    assert explain(model, X[:0]).to_json()["rows"] == []


def test_too_many_rows_at_once_are_refused(claims, monkeypatch):
    X, model = claims
    monkeypatch.setattr(of_rows, "_MAX_CONTRIBUTIONS", 1000)
    with pytest.raises(InputError, match="rows or fewer at a time"):
        explain(model, X)
