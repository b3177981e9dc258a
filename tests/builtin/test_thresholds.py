import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import f1_score, precision_score, recall_score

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
from rbfflow.plugin.arguments import ValidationScores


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
    with pytest.warns(Note, match="No cut reached a precision of 0.9"):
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
