from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import f1_score, precision_score, recall_score
from sklearn.model_selection import GridSearchCV

from rbfflow import Note, RBFClassifier
from rbfflow.builtin.thresholds import (
    AlertBudget,
    BestF1,
    BestGMean,
    LargestOutput,
    LeastCost,
    MinimumPrecision,
    MinimumRecall,
)
from rbfflow.model.held_out import ValidationScores


def evidence_of(counts, sampled=None, seed=0):
    """Each row's own output is higher by 2, under unit noise on the lead."""
    y = np.repeat(np.arange(len(counts)), sampled or counts)
    noise = np.random.default_rng(seed).normal(size=(len(y), len(counts))) / np.sqrt(2)
    return ValidationScores(y, np.eye(len(counts))[y] + noise, np.array(counts))


def predicted(rule, validation, positive=1, on=None):
    return ((on or validation).outputs + rule.offsets(validation, positive)).argmax(axis=1)


def every_cut(validation):
    lead = validation.outputs @ [-1, 1]
    return [lead >= cut for cut in np.append(lead, np.inf)]


def test_none_leaves_the_outputs_alone():
    assert not LargestOutput().offsets(evidence_of([90, 10]), 1).any()


@pytest.mark.parametrize("counts", [[20_000, 2_000], [20_000, 2_000, 1_000]])
def test_gmean_undoes_a_bias_toward_the_majority(counts):
    fair = evidence_of(counts)
    bias = np.array([1.0, 0.0, -0.3])[: len(counts)]
    offsets = BestGMean().offsets(ValidationScores(fair.y, fair.outputs + bias, fair.counts), 1)
    assert np.ptp(offsets + bias) < 0.12


def test_gmean_does_not_blur_the_common_class_because_the_rare_one_is_small():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], [5_000, 10])
    leads = [np.where(y, rng.normal(3, 2, len(y)), rng.uniform(-1, 0, len(y))) for _ in range(100)]
    samples = (ValidationScores(y, np.outer(lead, [0, 1]), np.bincount(y)) for lead in leads)
    # The best cut is at 0, where the common class ends.
    assert np.median([-BestGMean().offsets(sample, 1)[1] for sample in samples]) < 0.5


def test_f1_is_the_best_of_every_cut():
    validation = evidence_of([120, 20])
    best = max(f1_score(validation.y, flags) for flags in every_cut(validation))
    assert f1_score(validation.y, predicted(BestF1(), validation)) == pytest.approx(best)


@pytest.mark.parametrize("ratio", [0.01, 1, 8])
def test_cost_is_the_least_of_every_cut(ratio):
    validation = evidence_of([300, 30])

    def cost(flags):
        return ratio * (validation.y > flags).sum() + (validation.y < flags).sum()

    least = min(map(cost, every_cut(validation)))
    assert cost(predicted(LeastCost(ratio), validation)) == pytest.approx(least)


def test_recall_holds_on_average_for_new_rows_even_from_twenty():
    cuts = [-MinimumRecall(0.9).offsets(evidence_of([50, 20], seed=s), 1)[1] for s in range(400)]
    assert norm.sf(cuts, loc=1).mean() == pytest.approx(0.9, abs=0.01)


def test_a_recall_of_one_catches_every_row():
    validation = evidence_of([50, 20])
    assert recall_score(validation.y, predicted(MinimumRecall(1), validation)) == 1


@pytest.mark.parametrize("counts", [[95_000, 5_000], [80_000, 5_000, 15_000]])
def test_precision_and_budget_hold_at_the_real_frequencies_from_a_balanced_sample(counts):
    sample, whole = evidence_of(counts, [5_000] * len(counts)), evidence_of(counts, seed=1)
    flags = predicted(MinimumPrecision(0.4), sample, on=whole) == 1
    assert precision_score(whole.y == 1, flags) == pytest.approx(0.4, abs=0.04)
    flags = predicted(AlertBudget(0.1), sample, on=whole) == 1
    assert flags.mean() == pytest.approx(0.1, abs=0.01)


def test_a_precision_out_of_reach_is_noted():
    validation = ValidationScores(
        np.array([0, 1, 0]), np.array([[0, 3.0], [0, 2], [0, 1]]), np.array([2, 1])
    )
    with pytest.warns(Note, match="No threshold reached a precision of 0.9"):
        assert predicted(MinimumPrecision(0.9), validation).tolist() == [1, 1, 0]


@pytest.mark.parametrize(
    "recipe",
    [
        {"resampler": "none"},
        {"resampler": "smote"},
        {"resampler": "duplicate"},
        {"resampler": "duplicate", "designer": "kmeans:units=150", "solver": "svd"},
    ],
    ids=lambda recipe: "+".join(recipe.values()),
)
def test_asking_for_a_recall_of_ninety_percent_gives_it_on_fresh_rows(recipe):
    rng = np.random.default_rng(0)
    y = np.arange(1_500) < 200
    X, fresh = rng.normal(size=(1_500, 6)) + 0.6 * y[:, None], rng.normal(size=(4_000, 6)) + 0.6
    model = RBFClassifier(**recipe, threshold="recall:minimum=0.9", random_state=0).fit(X, y)
    assert model.predict(fresh).mean() == pytest.approx(0.9, abs=0.05)


@pytest.fixture(scope="module")
def table():
    y = np.arange(300) % 5 == 0
    return np.random.default_rng(0).normal(size=(300, 3)) + 0.6 * y[:, None], y


def test_a_search_reaches_the_option_of_a_threshold_object(table):
    model = RBFClassifier(designer="random:units=5", threshold=MinimumRecall(), random_state=0)
    search = GridSearchCV(model, {"threshold__minimum": [0.3, 0.9]}, scoring="recall", cv=2)
    low, high = search.fit(*table).cv_results_["mean_test_score"]
    assert low < 0.6 < 0.8 < high
    assert search.best_estimator_.threshold.minimum == 0.9


def test_only_the_rule_none_is_taken_for_none(table):
    def decisions(threshold):
        recipe = {"designer": "kmeans:units=30", "solver": "svd", "threshold": threshold}
        model = RBFClassifier(**recipe, random_state=0).fit(*table)
        return model.decision_function(table[0]).tolist(), model.predict_proba(table[0]).tolist()

    named_alike = type("none", (BestF1,), {})
    empty = type("Empty", (BestF1,), {"__len__": lambda _: 0})
    assert decisions(named_alike()) == decisions(empty()) == decisions("f1") != decisions("none")
    assert decisions(LargestOutput()) == decisions("none")


@pytest.mark.parametrize(
    ("rule", "tolerance"),
    [
        (BestF1(), 1e-9),
        (LeastCost(4.63), 1e-9),
        (MinimumPrecision(0.6), 1e-9),
        (AlertBudget(0.1), 1e-9),
        # These two allow for how few the rows are, and copies pass for more rows.
        (MinimumRecall(0.8), 0.02),
        (BestGMean(), 0.06),
    ],
    ids=str,
)
def test_a_weight_counts_as_so_many_copies_of_the_row(rule, tolerance):
    plain = evidence_of([6_000, 1_500])
    copies = np.where((plain.leads[:, 1] < 0.5) & (plain.y == 1), 4, 1)
    y, outputs = plain.y.repeat(copies), plain.outputs.repeat(copies, axis=0)
    expected = rule.offsets(ValidationScores(y, outputs, np.bincount(y)), 1)
    weights = copies / copies.mean()
    weighted = replace(plain, counts=np.bincount(plain.y, weights), sample_weight=weights)
    assert rule.offsets(weighted, 1) == pytest.approx(expected, abs=tolerance)
    assert rule.offsets(plain, 1) != pytest.approx(expected, abs=2 * tolerance)


def test_recall_by_weight_holds_on_average_for_new_rows():
    weights = np.random.default_rng(0).lognormal(size=(400, 110))
    samples = [
        replace(evidence_of([50, 60], seed=s), sample_weight=w) for s, w in enumerate(weights)
    ]
    cuts = [-MinimumRecall(0.9).offsets(sample, 1)[1] for sample in samples]
    assert norm.sf(cuts, loc=1).mean() == pytest.approx(0.9, abs=0.015)
