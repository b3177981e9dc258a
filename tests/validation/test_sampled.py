"""What is reported of a sample is of the whole table."""

import numpy as np
import pandas as pd
import pytest

from rbfflow import Note
from rbfflow.cuts.decision import decide
from rbfflow.data.errors import InputError
from rbfflow.io.reading import read_dataset
from rbfflow.jobs.evaluate import plan_evaluation
from rbfflow.jobs.evaluate_keys import EvaluateJob
from rbfflow.jobs.scored import ScoredResult
from rbfflow.jobs.train import plan_training
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.monitoring.drift import labeled_drift, measure_drift
from rbfflow.training.fitting import fit
from rbfflow.validation.cross_validation import (
    OUT_OF_FOLD,
    pooled,
    save_out_of_fold,
)
from rbfflow.validation.evaluation import read_labeled
from rbfflow.validation.inspection import Inspection
from rbfflow.validation.segments import score_segments

ROWS = 40_000


@pytest.fixture(scope="module")
def table(make_claims):
    """Its rare rows alone pass the budget."""
    return make_claims(ROWS).sort_values("status", ignore_index=True)


@pytest.fixture(scope="module")
def path(table, tmp_path_factory):
    path = tmp_path_factory.mktemp("sampled") / "claims.parquet"
    table.to_parquet(path)
    return str(path)


@pytest.fixture(scope="module")
def cv(path):
    metric = ["precision_at:alerts=1000"]
    job = TrainJob(
        data=path, memory="1MB", designer="kmeans:units=12", folds=2, by=["channel"], metric=metric
    )
    return plan_training(job, read_dataset(job))


@pytest.fixture(scope="module")
def scores(cv):
    return cv.score_folds([cv.run_fold(0), cv.run_fold(1)])


@pytest.fixture(scope="module")
def model(cv):
    return cv.refit().model


def test_the_scores_of_a_training_are_those_of_the_whole_table(cv, scores, model, table):
    assert cv.dataset.y.value_counts().nunique() == 1
    summary = ScoredResult.fields_from(cv.dataset, scores)
    assert (summary["rows"], summary["positive"], summary["imbalance_ratio"]) == (ROWS, "fraud", 9)
    assert [each.support for each in scores.per_class.values()] == [4_000, 36_000]
    # Each fold's model has a cut of its own.
    fits = (fit(cv.training_set.take(cv.folding.folds[n].train), cv.plan, n + 1) for n in (0, 1))
    fraud, flagged = table["status"] == "fraud", [f.model.predict(table) == "fraud" for f in fits]
    precision = np.mean([fraud[rows].mean() for rows in flagged])
    assert scores.per_class["fraud"].precision == pytest.approx(precision, abs=0.05)
    assert scores.confusion[:, 0].sum() == pytest.approx(np.sum(flagged) / 2, rel=0.1)
    # A fold stands for half of the table.
    first = np.argsort(-model.predict_proba(table)[:, 0])[:2_000]
    assert scores.means["precision_at"] == pytest.approx(fraud[first].mean(), abs=0.05)
    segments = {each.segment: each.rows for each in score_segments(cv.by, *pooled(cv, scores))}
    assert segments == pytest.approx(table["channel"].value_counts().to_dict(), rel=0.1)
    missing = Inspection.of(cv.dataset).features[1].missing
    assert missing == pytest.approx(table["age"].isna().sum(), rel=0.25)


def test_the_model_remembers_the_whole_table(model, table):
    assert model.info.class_counts == (4_000, 36_000)
    assert model.predict_proba(table)[:, 0].mean() == pytest.approx(0.1, rel=0.1)
    assert measure_drift(model, [table]).figures["feature_shift"] < 0.02
    current = next(cut for cut in decide(model).cuts if cut.role == "current")
    assert current.alert_rate == pytest.approx((model.predict(table) == "fraud").mean(), rel=0.1)


def test_held_out_rows_are_numbered_as_in_the_table(cv, scores, table, tmp_path):
    save_out_of_fold(cv, scores, tmp_path)
    saved = pd.read_csv(tmp_path / OUT_OF_FOLD)
    assert saved["actual"].tolist() == table["status"][saved["row"] - 1].tolist()
    assert saved["stands_for"].sum() == pytest.approx(ROWS)


def evaluated(model, path, **keys):
    job = EvaluateJob(model="m.rbf", data=str(path), **keys)
    evaluation = plan_evaluation(job, model, read_labeled(job, model))
    return evaluation, evaluation.score(), labeled_drift(model, evaluation.dataset)


@pytest.mark.parametrize("weight", [None, "exposure"])
def test_a_streamed_evaluation_scores_labels_exactly(model, make_claims, tmp_path, weight):
    table = make_claims(ROWS, seed=1).assign(exposure=np.arange(ROWS) % 4)
    table.loc[:99, "status"] = "OK"
    table.to_csv(path := tmp_path / "new.csv", index=False)
    _, whole, whole_drift = evaluated(model, path, weight=weight)
    evaluation, ours, drift = evaluated(model, path, weight=weight, memory="2MB")
    assert len(evaluation.dataset.y) < ROWS / 8
    assert "Every row was scored" in evaluation.notes[-1]
    np.testing.assert_array_equal(ours.confusion, whole.confusion)
    # These are estimated from the sample. Each gets about three standard deviations of its error.
    tolerances = {"roc_auc": 0.006, "average_precision": 0.011, "brier": 0.0005}
    for name, value in whole.figures.items():
        assert ours.figures[name] == pytest.approx(value, abs=tolerances.get(name, 1e-9)), name
    assert drift.figures["imbalance_shift"] == whole_drift.figures["imbalance_shift"]
    assert drift.figures["feature_shift"] < 0.05


def test_seen_rows_are_counted_in_the_whole_table_and_not_in_its_sample(model, path):
    *_, whole = evaluated(model, path)
    assert whole.figures["seen_share"] < 0.15
    assert "of the positive class's rows here" in whole.notes[-1]

    evaluation, _, drift = evaluated(model, path, memory="1MB")
    assert evaluation.dataset.sample is not None
    assert drift.figures["seen_share"] == pytest.approx(whole.figures["seen_share"], abs=0.03)
    with pytest.warns(Note) as caught:
        decide(model, evaluation.dataset)
    assert [str(each.message) for each in caught] == drift.notes


def test_a_fault_in_a_row_that_is_not_drawn_is_found_all_the_same(model, table, tmp_path):
    table.assign(age=[*table["age"][:-1], "old"]).to_csv(path := tmp_path / "new.csv", index=False)
    with pytest.raises(InputError, match="data row 40,000 has “old”"):
        evaluated(model, path, memory="1kB")
