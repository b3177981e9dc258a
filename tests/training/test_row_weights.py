"""Weights through a whole fit, up to the threshold and the probabilities."""

from dataclasses import replace

import numpy as np
import pytest

from rbfflow import RBFClassifier
from rbfflow.builtin.solvers import Ridge


class Forgetful:
    """Returns held-out outputs without their weights, as a solver older than weights does."""

    def solve(self, problem, context, start=None):
        solution = Ridge().solve(problem, context)
        return replace(solution, held_out=replace(solution.held_out, sample_weight=None))


def drawn(rows, seed):
    """The rare rows that are hard to find count the most."""
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < 0.25
    X = rng.normal(size=(rows, 2)) + 1.5 * y[:, None]
    return X, y, np.where(y & (X[:, 0] < 1), 6.0, 1.0)


@pytest.mark.parametrize(
    "recipe",
    [
        {"solver": "ridge"},
        {"solver": "svd"},
        {"solver": Forgetful()},
        {"solver": "svd", "resampler": "smote"},
        {"solver": "weighted", "resampler": "undersample"},
    ],
    ids=["ridge", "svd", "forgetful", "smote", "undersample"],
)
def test_recall_and_probabilities_hold_by_weight_on_fresh_rows(recipe):
    X, y, weights = drawn(4_000, seed=0)
    model = RBFClassifier(designer="kmeans:units=15", threshold="recall:minimum=0.7", **recipe)
    model.set_params(random_state=0).fit(X, y, sample_weight=weights)
    X, y, weights = drawn(20_000, seed=1)
    assert np.average(model.predict(X[y]), weights=weights[y]) == pytest.approx(0.7, abs=0.05)
    expected = np.average(model.predict_proba(X)[:, 1], weights=weights)
    assert expected == pytest.approx(np.average(y, weights=weights), abs=0.03)
