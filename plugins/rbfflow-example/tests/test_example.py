from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from rbfflow_example import (
    AmountRecall,
    Burst,
    FalseAlarmRate,
    Farthest,
    Jitter,
    JsonLines,
    Logistic,
)

import rbfflow
from rbfflow.plugin import Context, Predictions, Rows, ValidationScores
from rbfflow.testing import parametrize_with_checks

# A hundred made-up payments.
PAYMENTS = str(Path(__file__).with_name("payments.jsonl"))
COMPONENTS = [
    JsonLines(),
    Burst(),
    Jitter(),
    Farthest(),
    Logistic(),
    AmountRecall(),
    FalseAlarmRate(),
]


@parametrize_with_checks(COMPONENTS, location=PAYMENTS, columns=["amount"])
def test_contract(component, check):
    check(component)


def test_the_installed_components_are_found_by_name():
    data = rbfflow.load(PAYMENTS, target="status")
    model = rbfflow.RBFClassifier(
        resampler="jitter", designer="farthest:units=10", solver="logistic", random_state=0
    )
    assert data.class_counts == {"ok": 85, "fraud": 15}
    assert model.fit(data.X, data.y).score(data.X, data.y) > 0.9


def test_jitter_balances_the_classes_and_keeps_the_original_rows():
    X, y = np.arange(10.0)[:, None], np.repeat([0, 1], [8, 2])
    new_X, new_y = Jitter(random_state=0).fit_resample(X, y)
    assert np.bincount(new_y).tolist() == [8, 8]
    assert np.array_equal(new_X[:10], X)
    assert len(np.unique(new_X)) == 16


def test_farthest_gives_an_outlying_row_a_center():
    rows = Rows(np.array([[0.0], [0.1], [0.2], [9.0], [5.0]]), np.array([0, 0, 0, 0, 1]), 2)
    design = Farthest(units=4).design(rows, Logistic(), Context(np.random.default_rng(0)))
    assert {9.0, 5.0} < set(design.units.centers[:, 0])


def test_amount_recall_weighs_rows_by_their_amount():
    truth, predicted = np.array([1, 1, 0]), np.array([1, 0, 1])
    scores, columns = np.eye(2)[predicted], pd.DataFrame({"amount": [90, 10, 500]})
    predictions = Predictions(("ok", "fraud"), 1, truth, predicted, scores, scores, columns)
    assert AmountRecall().score(predictions) == pytest.approx(0.9)


def test_false_alarm_rate_flags_that_share_of_the_other_rows():
    y, outputs = np.repeat([0, 1], [100, 10]), np.arange(110.0)[:, None] * [0, 1]
    offsets = FalseAlarmRate(0.205).offsets(ValidationScores(y, outputs, np.bincount(y)), 1)
    assert (outputs + offsets).argmax(axis=1)[y == 0].sum() == 20
