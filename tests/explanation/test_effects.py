from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from rbfflow import RBFClassifier, explain
from rbfflow.explanation import effects
from rbfflow.model.network import Network, Units


@pytest.fixture(scope="module")
def trained():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": rng.integers(20, 60, 400).astype(float),
            "debt": np.where(rng.random(400) < 0.2, np.nan, rng.lognormal(5, 2, 400)),
            "home": rng.choice(["rent", "own", "other"], 400, p=[0.5, 0.3, 0.2]),
        }
    )
    risk = np.log(X.debt.fillna(100)) - 7 - abs(X.age - 40) / 6 + 2 * (X.home == "rent")
    y = np.where(rng.random(400) < expit(risk), "bad", "good")
    return X, RBFClassifier(
        monotonic_cst={"debt": 1}, positive="bad", keep_rows=400, random_state=0
    ).fit(X, y)


def test_a_curve_is_the_mean_probability_with_the_value_set_in_every_row(trained):
    X, model = trained
    curves = {effect.feature: effect for effect in explain(model).effects}
    assert {name: each.constraint for name, each in curves.items()} == {
        "age": 0,
        "debt": 1,
        "home": 0,
    }
    for name, effect in curves.items():
        means = [model.predict_proba(X.assign(**{name: v}))[:, 0].mean() for v in effect.values]
        np.testing.assert_allclose(effect.probabilities, means, atol=1e-9)
        assert effect.label == "bad"


def test_the_spread_is_that_of_the_rows_with_or_without_keeping_them(trained):
    X, model = trained
    y = model.predict(X)
    for keep_rows, tolerance in [(400, 1e-9), (0, 0.05)]:
        small = RBFClassifier(designer="auto:units=20", keep_rows=keep_rows, random_state=0)
        curves = {effect.feature: effect for effect in explain(small.fit(X, y)).effects}
        home, debt = curves["home"], curves["debt"]
        assert dict(zip(home.values, home.shares, strict=True)) == dict(X.home.value_counts() / 400)
        nearest = abs(X.debt.dropna().to_numpy()[:, None] - debt.values).argmin(axis=1)
        expected = np.bincount(nearest, minlength=len(debt.values)) / 400
        np.testing.assert_allclose(debt.shares, expected, atol=tolerance)


@pytest.mark.parametrize(
    ("values", "first", "last"),
    [
        (np.arange(200.0) % 4, [0, 1, 2], 3),
        (np.linspace(-0.31, 0.5, 200), [-0.3, -0.25, -0.2], 0.5),
        (np.geomspace(1, 9e5, 200), [0, 5, 10], 1e6),
        (np.append(np.zeros(999), 1), [0, 1], 1),
        (np.append(np.arange(190.0) % 3, [2.4] * 10), [0, 1, 2], 2),
        (np.full(200, 7.0), [7], 7),
    ],
)
def test_a_grid_is_of_round_numbers(values, first, last):
    grid = effects._grid(values).tolist()
    assert (grid[:3], grid[-1]) == (first, last)


def test_the_printed_explanation_has_the_constraints_and_the_curves(trained):
    text = str(explain(trained[1]))
    assert "probability never falls with a higher debt." in text
    lines = text[text.index("Effects: the mean probability of bad") :].splitlines()
    _, value, probability, rows = (line.split() for line in lines[lines.index("  home") :][:4])
    assert value == ["value", "rent", "own", "other"]
    assert float(probability[1].rstrip("%")) > float(probability[2].rstrip("%"))
    assert rows[1] == f"{(trained[0].home == 'rent').mean():.0%}"


def test_a_one_sided_prototype_reads_as_a_bound(trained):
    model = trained[1].model_
    centers = model.encoding.transform(model.schema.read(trained[0][:1].assign(debt=300.0)))
    debt = np.arange(centers.shape[1]) == 1
    sides = np.int8([1, -1])[:, None] * debt
    units = Units(centers[[0, 0]], np.where(sides, 1.0, np.inf), sides)
    network = Network(units, np.array([[9.0, -9], [-9, 9]]), np.zeros(2))
    text = str(explain(replace(model, network=network, offsets=np.zeros(2))))
    assert "For bad\n    unit 0    debt ≥ 300\n  For good\n    unit 1    debt ≤ 300" in text
