"""Weights through a whole fit, up to the threshold and the probabilities."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rbfflow import InputError, Note, RBFClassifier, load
from rbfflow.builtin.solvers import Ridge
from rbfflow.data.dataset import Sampling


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


def test_where_counts_and_weights_disagree_a_one_sided_threshold_asks_for_the_class():
    rng, y = np.random.default_rng(0), np.repeat(["fraud", "ok"], [220, 180])
    X, weights = rng.normal((y == "fraud")[:, None], 1, (400, 2)), np.where(y == "ok", 50, 1)

    def fitted(**keys):
        return RBFClassifier(designer="kmeans:units=6", random_state=0, **keys).fit(X, y, weights)

    with pytest.raises(InputError, match=r"'ok' is the rarest .* 'fraud' by its weights.*positive"):
        fitted(threshold="recall:minimum=0.9")
    named = fitted(threshold="recall:minimum=0.9", positive="fraud")
    assert np.mean(named.predict(X[:220]) == "fraud") == pytest.approx(0.9, abs=0.03)
    with pytest.warns(Note, match="The first is taken as positive"):
        fitted()


def test_a_sampled_dataset_keeps_the_rare_class_of_its_table():
    rng, y = np.random.default_rng(0), np.repeat(["fraud", "ok"], [110, 90])
    data = load(pd.DataFrame({"x": rng.normal(y == "fraud"), "y": y}), target="y")
    stands_for = np.where(y == "ok", 100.0, 1)
    sample = Sampling(np.arange(200), stands_for, "")
    data = replace(data, sample=sample, weights=pd.Series(stands_for))
    model = RBFClassifier(designer="kmeans:units=4", threshold="f1").fit(data, data.y).model_
    assert (model.labels[model.positive], model.info.class_counts) == ("fraud", (110, 9000))
