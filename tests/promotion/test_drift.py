import pandas as pd
import pytest

from rbfflow import RBFClassifier, load_model
from rbfflow.monitoring.drift import Drift


@pytest.fixture
def measure(prepare, make_claims, tmp_path):
    prepare(make_claims(1000))[1].refit().model.save(tmp_path / "model.rbf")
    return lambda table: Drift.measure(
        load_model(tmp_path / "model.rbf"), prepare(table)[1].dataset
    )


def test_fresh_rows_of_the_same_kind_show_no_drift(measure, make_claims):
    drift = measure(make_claims(1000, seed=1))
    assert (drift.imbalance_shift, drift.notes) == (1, [])
    assert drift.feature_shift < 0.05
    assert drift.far_share < 0.02


def test_a_column_in_another_unit_is_named_and_puts_rows_far(measure, make_claims):
    table = make_claims(1000, seed=1)
    drift = measure(table.assign(age=table.age * 12))
    assert next(iter(drift.feature_shifts)) == "age"
    assert drift.feature_shift > 1
    assert drift.far_share > 0.9


def test_imbalance_and_training_rows_are_counted(measure, make_claims):
    table = pd.concat([make_claims(1000), make_claims(1000, seed=1).query("status == 'ok'")])
    drift = measure(table)
    assert drift.imbalance_shift == 2
    assert drift.seen_share == pytest.approx(1000 / 1900, abs=0.002)
    assert "53%" in drift.notes[0]


def test_a_classifiers_model_has_drift_though_it_remembers_no_rows(prepare, make_claims):
    table = make_claims()
    fitted = RBFClassifier(designer="kmeans:units=10", keep_rows=0, random_state=0)
    model = fitted.fit(table.drop(columns="status"), table.status).model_
    drift = Drift.measure(model, prepare(table.assign(amount=table.amount * 9))[1].dataset)
    assert drift.seen_share is None
    assert drift.feature_shifts["amount"] > 1
