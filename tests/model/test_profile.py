import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency, norm

from rbfflow.data.inference import infer_schema
from rbfflow.model.profile import Shift, profile_of


def shift(then, now):
    then, now = pd.DataFrame({"x": then}), pd.DataFrame({"x": now})
    schema = infer_schema(then)
    histogram = profile_of(schema.read(then), schema, seed=0)["x"]
    return histogram.shift(histogram.count(schema.read(now).column("x"))).index


def stability_index(p, q):
    return np.sum((np.subtract(q, p)) * np.log(np.divide(q, p)))


def test_a_moved_normal_has_the_index_that_its_deciles_give():
    rng = np.random.default_rng(0)
    moved = np.diff(norm.cdf(norm.ppf(np.linspace(0, 1, 11)), loc=0.5))
    found = shift(rng.normal(size=50_000), rng.normal(0.5, size=50_000))
    assert found == pytest.approx(stability_index([0.1] * 10, moved), rel=0.08)


@pytest.mark.parametrize("values", [(0.0, 1.0), (1.0, 0.0), (1.0, np.nan), ("a", "b"), ("a", None)])
def test_a_rare_value_that_becomes_common(values):
    then, now = (pd.Series(values).repeat(counts) for counts in ([9500, 500], [6000, 4000]))
    assert shift(then, now) == pytest.approx(stability_index([0.95, 0.05], [0.6, 0.4]), rel=0.01)


def test_the_p_value_is_the_g_tests():
    then, now = [500, 300, 0, 200], [40, 25, 0, 35]
    expected = chi2_contingency(np.delete([then, now], 2, axis=1), lambda_="log-likelihood")
    assert Shift.between(then, now).p_value == pytest.approx(expected.pvalue)


def test_levels_that_were_the_commonest_by_luck_are_no_shift():
    levels, rng = [f"shop {n}" for n in range(200)], np.random.default_rng(0)
    assert shift(rng.choice(levels, 300), rng.choice(levels, 20_000)) < 0.03


def test_new_levels_are_a_large_shift():
    assert shift(["a", "b"] * 500, ["a", "b", "c"] * 300) > 1


def test_small_samples_of_the_same_distribution_seldom_raise_an_alarm():
    rng = np.random.default_rng(0)
    found = [shift(rng.normal(size=200), rng.normal(size=100)) for _ in range(100)]
    assert np.mean(np.array(found) > 0.25) <= 0.03
