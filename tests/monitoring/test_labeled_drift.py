import pandas as pd
import pytest

from rbfflow import RBFClassifier, decide, load
from rbfflow.io.reading import read_dataset
from rbfflow.jobs.train import plan_training
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.monitoring.drift import LABELED_FIGURES, labeled_drift, measure_drift


def labeled(table):
    return load(table, target="status")


@pytest.fixture(scope="module")
def model(make_claims):
    job = TrainJob(data=make_claims(1000), target="status", designer="kmeans:units=10", folds=2)
    return plan_training(job, read_dataset(job)).refit().model


def test_fresh_rows_of_the_same_kind_show_no_drift(model, make_claims):
    drift = labeled_drift(model, labeled(make_claims(1000, seed=1)))
    assert tuple(drift.figures) == LABELED_FIGURES
    assert (drift.figures["imbalance_shift"], drift.notes) == (1, [])
    assert drift.figures["feature_shift"] < 0.05
    assert drift.figures["far_share"] < 0.02


def test_a_column_in_another_unit_is_named_as_it_is_without_labels(model, make_claims):
    table = make_claims(1000, seed=1)
    table["age"] *= 12
    drift = labeled_drift(model, labeled(table))
    assert next(iter(drift.feature_shifts)) == "age"
    assert drift.figures["feature_shift"] > 1
    assert drift.figures["far_share"] > 0.9
    with pytest.warns(match="far from every center"):
        assert drift.columns == measure_drift(model, [table]).columns


def test_imbalance_and_training_rows_are_counted(model, make_claims):
    table = pd.concat([make_claims(1000), make_claims(1000, seed=1).query("status == 'ok'")])
    drift = labeled_drift(model, labeled(table))
    assert drift.figures["imbalance_shift"] == 2
    assert drift.figures["seen_share"] == pytest.approx(1000 / 1900, abs=0.002)
    assert "53%" in drift.notes[0]


def test_amounts_that_are_no_feature_do_not_change_the_drift(model, make_claims):
    table = make_claims(300, seed=1).assign(loss=lambda table: table.amount * 2)
    by_loss = decide(model, table, threshold="cost:column=loss,review=60").model
    dataset = labeled(table)
    assert labeled_drift(by_loss, dataset).figures == labeled_drift(model, dataset).figures


def test_a_classifiers_model_has_drift_though_it_remembers_no_rows(make_claims):
    table = make_claims()
    fitted = RBFClassifier(designer="kmeans:units=10", keep_rows=0, random_state=0)
    model = fitted.fit(table.drop(columns="status"), table.status).model_
    drift = labeled_drift(model, labeled(table.assign(amount=table.amount * 9)))
    assert drift.figures["seen_share"] is None
    assert drift.feature_shifts["amount"] > 1
