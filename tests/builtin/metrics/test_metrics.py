import numpy as np
import pytest
from imblearn.metrics import geometric_mean_score
from scipy.stats import mannwhitneyu
from sklearn.metrics import balanced_accuracy_score

from rbfflow.builtin.metrics import rbfflow_metrics
from rbfflow.builtin.metrics.ranking import PrecisionAt
from rbfflow.plugin import Predictions
from rbfflow.plugin.catalogue import installed


def predictions_of(truth, probabilities, positive=0):
    probabilities = np.asarray(probabilities, dtype=float)
    if probabilities.ndim == 1:
        probabilities = np.column_stack([probabilities, 1 - probabilities])
    classes, predicted = tuple("abcd"[: probabilities.shape[1]]), probabilities.argmax(axis=1)
    return Predictions(classes, positive, np.array(truth), predicted, probabilities, probabilities)


def score(name, predictions):
    return rbfflow_metrics()[name]().score(predictions)


# The positive class is the first: 1 found and 1 missed, beside 1 false alarm among 4 others.
WORKED = predictions_of([0, 1, 0, 1, 1, 1], [0.9, 0.8, 0.4, 0.3, 0.2, 0.1])


@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "gmean": np.sqrt(1 / 2 * 3 / 4),
        "balanced_accuracy": (1 / 2 + 3 / 4) / 2,
        "roc_auc": 7 / 8,
        "average_precision": (1 + 2 / 3) / 2,
        "f1": 1 / 2,
        "mcc": (3 - 1) / np.sqrt(2 * 2 * 4 * 4),
        "accuracy": 4 / 6,
        "brier": (0.01 + 0.64 + 0.36 + 0.09 + 0.04 + 0.01) / 6,
        "precision_at": 1,
    }.items(),
)
def test_a_worked_example(name, expected):
    assert score(name, WORKED) == pytest.approx(expected)


def test_many_classes():
    rng = np.random.default_rng(0)
    truth, shares = rng.choice(3, 200, p=[0.1, 0.3, 0.6]), rng.dirichlet([1, 1, 1], 200)
    many, predicted = predictions_of(truth, shares), shares.argmax(axis=1)
    pairs = [(shares[truth == k, k], shares[truth != k, k]) for k in range(3)]
    areas = [mannwhitneyu(own, rest).statistic / len(own) / len(rest) for own, rest in pairs]
    assert score("gmean", many) == pytest.approx(geometric_mean_score(truth, predicted))
    assert score("balanced_accuracy", many) == pytest.approx(
        balanced_accuracy_score(truth, predicted)
    )
    assert score("roc_auc", many) == pytest.approx(np.mean(areas))
    assert score("brier", many) == pytest.approx(((shares - np.eye(3)[truth]) ** 2).sum() / 200)


@pytest.mark.parametrize(
    "name", ["gmean", "balanced_accuracy", "roc_auc", "average_precision", "f1"]
)
def test_an_absent_class_is_left_out(name):
    truth = [0, 2, 2, 3]
    assert score(name, predictions_of(truth, np.eye(4)[truth])) == 1


@pytest.mark.parametrize("only", [0, 1])
def test_with_one_class_only_accuracy_and_brier_are_defined(only):
    lonely = predictions_of([only] * 3, [0.9, 0.4, 0.2])
    assert {name for name in rbfflow_metrics() if score(name, lonely) is not None} == {
        "accuracy",
        "brier",
    }


@pytest.mark.parametrize(("alerts", "expected"), [("2", 1 / 2), ("0.5", 2 / 3), ("100", 1 / 3)])
def test_alerts_are_a_count_or_a_share(alerts, expected):
    metric = installed().find("metric", "precision_at").create({"alerts": alerts})
    assert metric.score(WORKED) == pytest.approx(expected)


def test_tied_rows_share_the_last_alerts():
    tied = predictions_of([0, 0, 1, 1, 1], [0.9, 0.5, 0.5, 0.5, 0.5])
    assert PrecisionAt(alerts=2).score(tied) == pytest.approx((1 + 1 / 4) / 2)
