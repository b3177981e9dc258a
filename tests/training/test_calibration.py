import numpy as np
import pytest
from scipy.special import expit, softmax

from rbfflow import RBFClassifier
from rbfflow.model.held_out import ValidationScores
from rbfflow.training.calibration import calibrate


@pytest.mark.parametrize("counts", [[99_000, 1_000], [90_000, 9_000, 1_000]])
def test_a_balanced_sample_gives_the_posterior_at_the_real_frequencies(counts):
    y = np.repeat(np.arange(len(counts)), 10_000)
    outputs = 1.5 * np.eye(len(counts))[y] + np.random.default_rng(0).normal(
        size=(len(y), len(counts))
    )
    posterior = softmax(1.5 * outputs + np.log(counts), axis=1)
    found = calibrate(ValidationScores(y, outputs, np.array(counts))).probabilities(outputs)
    assert np.abs(found - posterior).mean() < 0.01


def test_separable_classes_are_not_given_certainty():
    y = np.repeat([0, 1], [30, 3])
    probabilities = calibrate(ValidationScores(y, np.eye(2)[y], np.array([30, 3]))).probabilities(
        np.eye(2)
    )
    np.testing.assert_allclose(probabilities.diagonal(), [31 / 32, 4 / 5], atol=0.01)


def test_outputs_that_rank_backward_are_not_reversed():
    y = np.repeat([0, 1], 20)
    assert calibrate(ValidationScores(y, np.eye(2)[1 - y], np.array([20, 20]))).slope > 0


@pytest.mark.parametrize(
    "recipe",
    [
        {},
        {"resampler": "smote"},
        {"resampler": "undersample"},
        {"designer": "kmeans:units=10", "solver": "weighted"},
    ],
    ids=lambda recipe: "+".join(recipe.values()) or "default",
)
def test_probabilities_average_to_the_real_share_on_990_to_10(recipe):
    rng = np.random.default_rng(0)
    y = np.arange(20_000) % 100 == 0
    X = rng.normal(size=(len(y), 4)) + y[:, None]
    model = RBFClassifier(**recipe, random_state=0).fit(X[:1_000], y[:1_000])
    assert model.predict_proba(X[1_000:])[:, 1].mean() == pytest.approx(0.01, abs=0.005)


@pytest.mark.parametrize("heavy", ["the majority", "the hard rows"])
def test_a_weight_counts_as_so_many_copies_of_the_row(heavy):
    y = np.repeat([0, 1], [2_000, 500])
    outputs = 1.5 * np.eye(2)[y] + np.random.default_rng(0).normal(size=(len(y), 2))
    copies = np.where(y == 0, 50, 1) if heavy == "the majority" else 1 + 3 * (outputs[:, 1] > 1)
    repeated = y.repeat(copies)
    expected = calibrate(
        ValidationScores(repeated, outputs.repeat(copies, 0), np.bincount(repeated))
    )
    weights = copies / copies.mean()
    found = calibrate(ValidationScores(y, outputs, np.bincount(y, weights), weights))
    np.testing.assert_allclose(
        found.probabilities(outputs), expected.probabilities(outputs), atol=0.005
    )


def test_a_large_tables_probabilities_average_to_its_rate_whatever_rows_were_held_out():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200_000, 3))
    y = rng.random(len(X)) < expit(5 * X[:, 0] - 4 * X[:, 1] - 19)
    for seed in range(2):
        model = RBFClassifier(random_state=seed).fit(X, y)
        assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.01)


def test_a_given_slope_is_kept_and_the_intercepts_make_up_for_it():
    y = np.repeat([0, 1, 2], [5_000, 500, 200])
    outputs = 1.5 * np.eye(3)[y] + np.random.default_rng(0).normal(size=(len(y), 3))
    found = calibrate(ValidationScores(y, outputs, np.bincount(y)), slope=0.5)
    assert found.slope == pytest.approx(0.5)
    np.testing.assert_allclose(found.probabilities(outputs).sum(axis=0), np.bincount(y), rtol=0.01)


def test_without_a_threshold_probabilities_are_still_fitted_on_held_out_rows():
    """This recipe learns its training rows by heart, and their labels are noise."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1100, 6)), rng.random(1100) < 0.3
    model = RBFClassifier(designer="random:units=80", solver="svd", random_state=0)
    risk = model.fit(X[:100], y[:100]).predict_proba(X[100:])[:, 1]
    assert model.model_.info.recipe["threshold"] == "none"
    assert np.mean((risk - y[100:]) ** 2) == pytest.approx(0.3 * 0.7, abs=0.03)
