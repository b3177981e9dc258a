from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from imblearn.metrics import geometric_mean_score
from scipy.stats import mannwhitneyu
from sklearn import metrics

from rbfflow.builtin.metrics import rbfflow_metrics
from rbfflow.builtin.metrics.ranking import PrecisionAt
from rbfflow.plugin import Predictions
from rbfflow.plugin.arguments import take
from rbfflow.plugin.catalogue import installed
from rbfflow.validation.scores import CVScores, Scored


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
        metrics.balanced_accuracy_score(truth, predicted)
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


def drawn(classes):
    """Predictions for 200 rows, and a number of copies for each."""
    rng = np.random.default_rng(0)
    predictions = predictions_of(rng.choice(classes, 200), rng.dirichlet([1] * classes, 200))
    return replace(predictions, columns=pd.DataFrame(index=range(200))), rng.integers(1, 9, 200)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", rbfflow_metrics())
def test_a_weight_counts_as_so_many_copies_of_the_row(name, classes):
    plain, _ = drawn(classes)
    copies = np.arange(200) // 40 + 1
    expected = score(name, take(plain, np.arange(200).repeat(copies)))
    assert score(name, replace(plain, sample_weight=copies / 70)) == pytest.approx(expected)
    assert score(name, plain) != pytest.approx(expected)


def test_weighted_scores_by_class_are_scikit_learns_but_support_counts_rows():
    plain, copies = drawn(3)
    weighted = replace(plain, sample_weight=copies / 1000)
    labels = plain.truth, plain.predicted
    expected = metrics.precision_recall_fscore_support(*labels, sample_weight=copies)[:3]
    found = CVScores((Scored.of(weighted, {}),)).per_class.values()
    np.testing.assert_allclose(
        [(s.precision, s.recall, s.f1) for s in found], np.transpose(expected)
    )
    assert [scores.support for scores in found] == np.bincount(plain.truth).tolist()
    assert score("balanced_accuracy", weighted) == pytest.approx(
        metrics.balanced_accuracy_score(*labels, sample_weight=copies)
    )


@given(st.integers(0, 999), st.integers(2, 4), st.integers(2, 30), st.booleans())
@pytest.mark.filterwarnings("ignore:A single label")
def test_scores_are_scikit_learns_with_ties_weights_and_absent_classes(seed, size, rows, weighted):
    rng = np.random.default_rng(seed)
    truth, votes = rng.integers(size, size=rows), rng.integers(1, 4, (rows, size))
    assume(len(set(truth)) > 1)
    shares = votes / votes.sum(axis=1, keepdims=True)
    weights = {"sample_weight": rng.lognormal(0, 3, rows) if weighted else None}
    ours = replace(predictions_of(truth, shares), **weights)
    scored = [0] if size == 2 else sorted(set(truth))

    def ranking(measure):
        return np.mean([measure(truth == k, shares[:, k], **weights) for k in scored])

    expected = {
        "roc_auc": ranking(metrics.roc_auc_score),
        "average_precision": ranking(metrics.average_precision_score),
        "f1": metrics.f1_score(truth, ours.predicted, labels=scored, average="macro", **weights),
        "mcc": metrics.matthews_corrcoef(truth, ours.predicted, **weights),
        "brier": metrics.brier_score_loss(truth, shares, labels=range(size), **weights),
    }
    assert {name: score(name, ours) for name in expected} == pytest.approx(expected, abs=1e-7)
