import numpy as np
import pytest

from rbfflow.analysis.explanation.gradients import integrated_gradients
from rbfflow.model.network import Units


def score(units, weights, X):
    widths = units.widths.reshape(len(units), -1)
    return np.exp(-(((X[:, None] - units.centers) / widths) ** 2).sum(axis=2)) @ weights


@pytest.mark.parametrize("per_feature", [False, True])
def test_the_closed_form_matches_a_sum_of_finite_differences(per_feature):
    rng = np.random.default_rng(0)
    widths = rng.uniform(0.5, 3, (6, 3) if per_feature else 6)
    if per_feature:
        widths[rng.random(widths.shape) < 0.4] = np.inf
    units, weights = Units(rng.normal(size=(6, 3)), widths), rng.normal(size=6)
    start, end = rng.normal(size=(2, 1, 3))
    path = start + ((np.arange(4000) + 0.5) / 4000)[:, None] * (end - start)
    slopes = [
        (score(units, weights, path + h) - score(units, weights, path - h)).mean() / 2e-5
        for h in 1e-5 * np.eye(3)
    ]
    found = integrated_gradients(units, weights[None], start, end)
    np.testing.assert_allclose(found, slopes * (end - start), atol=1e-6)


@pytest.mark.parametrize("step", [0, 1e-12, 1e-6, 1, 1e6])
@pytest.mark.parametrize("width", [1e-2, 1, 1e4])
def test_the_parts_add_up_however_short_or_long_the_path(step, width):
    rng = np.random.default_rng(0)
    units, weights = Units(rng.normal(size=(5, 4)), np.full(5, width)), rng.normal(size=5)
    start = units.centers[:1] + 0.005
    end = start + step * rng.normal(size=(20, 4))
    parts = integrated_gradients(units, weights[None], start, end)
    change = score(units, weights, end) - score(units, weights, start)
    np.testing.assert_allclose(parts.sum(axis=1), change, atol=1e-9)
