"""Rows that lack most of what a model relies on get no answer, by every way of asking."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import roc_auc_score

import rbfflow
from rbfflow import InputError, Note, RBFClassifier
from rbfflow.monitoring.drift import measure_drift
from rbfflow.tracking.pyfunc import _load_pyfunc

pytestmark = pytest.mark.filterwarnings("ignore::rbfflow.Note")

EMPTY = [1, 3]


def applications(rows, seed):
    """Risk rests on `debt` and `income`, and a little on `tenure`, which is often missing."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["debt", "income", "tenure", "noise"])
    risk = X.debt - X.income - 0.3 * X.tenure + rng.normal(0, 0.3, rows)
    X = X.assign(tenure=X.tenure.mask(X.index % 4 == 0), city=rng.choice(["a", "b"], rows))
    return X, (risk > 1.2).astype(int).rename("default")


@pytest.fixture(scope="module")
def model():
    return RBFClassifier(designer="kmeans:units=20", random_state=0).fit(*applications(400, 0))


@pytest.fixture
def later(model, tmp_path):
    X, y = applications(60, 1)
    X.loc[1] = np.nan
    X.loc[3, ["debt", "income"]] = np.nan
    X.loc[5, ["tenure", "noise", "city"]] = np.nan
    model.save(tmp_path / "m.rbf")
    X.assign(default=y).to_csv(tmp_path / "later.csv", index=False)
    return X, y


def test_predict_names_the_rows_and_scores_are_nan(model, later):
    X = later[0].set_axis(range(100, 160))
    with pytest.raises(InputError, match="No answer for the rows '101', '103':"):
        model.predict(X)
    for method in (model.predict_proba, model.decision_function):
        with pytest.warns(Note, match="No answer for 2 of 60 rows"):
            scores = method(X)
        assert np.isnan(scores[EMPTY]).all()
        np.testing.assert_allclose(np.delete(scores, EMPTY, 0), method(X.drop([101, 103])))


def test_arrays_and_sparse_matrices_are_held_to_the_same(later):
    X, y = applications(200, 0)
    model = RBFClassifier(designer="kmeans:units=9").fit(X.iloc[:, :2].to_numpy(), y)
    for rows in (array := np.array([[0, 1], [np.nan, np.nan]]), csr_array(array)):
        with pytest.raises(InputError, match="the rows '1':"):
            model.predict(rows)


def test_a_missing_value_that_training_knew_is_answered():
    X, y = applications(200, 0)
    X.loc[:9, ["debt", "income"]] = np.nan
    model = RBFClassifier(designer="kmeans:units=9", random_state=0).fit(X, y)
    assert np.isfinite(model.predict_proba(X.assign(debt=np.nan, income=np.nan))).all()
    assert np.isnan(model.predict_proba(X.mask(X.notna()))).all()


@pytest.mark.parametrize("output", ["out.csv", "out.parquet", "out.jsonl", "out/"])
def test_a_file_leaves_them_empty_and_tells_the_count(cli, model, later, tmp_path, output):
    done = cli("predict", "m.rbf", "late*.csv", "-o", output, cwd=tmp_path)
    assert done.err.count("No answer") == done.err.count("No answer for 2 of 60 rows") == 1
    read = {"csv": pd.read_csv, "jsonl": lambda path: pd.read_json(path, lines=True)}
    written = read.get(output[4:], pd.read_parquet)(tmp_path / output)
    assert written.iloc[EMPTY].isna().all(axis=None)
    assert written.prediction.drop(EMPTY).tolist() == model.predict(later[0].drop(EMPTY)).tolist()


def test_the_served_model_answers_null(later, tmp_path):
    from mlflow.pyfunc.scoring_server import predictions_to_json

    answers = _load_pyfunc(str(tmp_path / "m.rbf")).predict(later[0][:3], {"reasons": 1})
    predictions_to_json(answers, body := io.StringIO())
    first, empty, _ = json.loads(body.getvalue())["predictions"]
    assert set(empty.values()) == {None}
    assert [type(value) for value in first.values()] == [int, float, float, str, float]


@pytest.mark.usefixtures("undrawn")
def test_evaluate_and_decide_leave_them_out_and_count_them(cli, model, later, project):
    X, y = (part.drop(EMPTY) for part in later)
    result = cli("evaluate", "m.rbf", "later.csv", "--direct", "--json").json
    expected = roc_auc_score(y, model.decision_function(X))
    assert result["metrics"]["roc_auc"] == pytest.approx(expected)
    assert result["drift"]["unanswered_share"] == pytest.approx(2 / 60)
    assert sum("No answer for 2 of 60 rows" in note for note in result["notes"]) == 1
    with pytest.warns(Note, match="No answer for 2 of 60 rows"):
        assert rbfflow.decide(model, *later).cuts == rbfflow.decide(model, X, y).cuts


def test_monitoring_counts_them_in_the_columns_and_not_in_the_scores(model, later):
    X = later[0]
    figures = measure_drift(model.model_, [X]).figures
    assert figures["unanswered_share"] == pytest.approx(2 / 60)
    assert figures["alert_rate"] == pytest.approx(model.predict(X.drop(EMPTY)).mean())
    broken = measure_drift(model.model_, [X.assign(debt=np.nan, income=np.nan)])
    assert (broken.drifted, broken.figures["unanswered_share"]) == (True, 1)


def test_they_have_no_reasons(model, later):
    explained = rbfflow.explain(model, later[0][:3])
    assert explained.features.isna().all(axis=1).tolist() == [False, True, False]
    assert json.loads(json.dumps(explained.to_json(), allow_nan=False))["rows"][1]["score"] is None
    assert "Row 1 gets no answer" in repr(explained)


def test_a_row_of_empty_cells_keeps_its_place_in_a_file(cli, later, tmp_path):
    later[0].to_csv(tmp_path / "bare.csv", index=False)
    written = pd.read_csv(io.StringIO(cli("predict", "m.rbf", "bare.csv", cwd=tmp_path).out))
    assert (len(written), np.flatnonzero(written.prediction.isna()).tolist()) == (60, EMPTY)
