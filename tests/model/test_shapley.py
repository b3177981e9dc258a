import itertools
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rbfflow import RBFClassifier, explain, load_model
from rbfflow.model import shapley
from rbfflow.model.background import Background
from rbfflow.model.network import Network, Units
from rbfflow.model.shapley import Shapley


def brute_force(score, row, groups, players):
    """By the definition, over every coalition and every combination in every group."""
    count, size = players.max() + 1, groups.shape[1]
    picks = np.array(list(itertools.product(range(size), repeat=count)))[:, players]
    background = np.vstack([group[picks, np.arange(len(players))] for group in groups])

    def worth(coalition):
        return score(np.where(np.isin(players, coalition), row, background)).mean()

    values = np.zeros(count)
    for members in range(count):
        for others in itertools.combinations(range(count), members):
            for j in set(range(count)) - set(others):
                gain = worth([*others, j]) - worth(others)
                values[j] += gain / (count * math.comb(count - 1, members))
    return values, worth([])


@pytest.mark.parametrize(("classes", "width"), [(2, 0.5), (3, 2), (2, 30)])
def test_values_are_those_of_the_definition(classes, width):
    rng = np.random.default_rng(classes)
    X = pd.DataFrame({"a": rng.normal(size=60), "b": np.where(rng.random(60) < 0.3, np.nan, 1.0)})
    X["level"] = rng.choice(list("uvw"), 60)
    for name in ("start", "end"):
        X[name] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(99, size=60), "D")
    model = RBFClassifier(designer="random:units=2").fit(X, np.arange(60) % classes).model_
    encoded = model.encoding.transform(model.schema.read(X))
    widths = width * rng.uniform(1, 2, encoded[:12].shape)
    widths[rng.random(widths.shape) < np.linspace(0, 1, 12)[:, None]] = np.inf
    weights = 10 * rng.normal(size=(12, classes))
    sides = rng.integers(-1, 2, widths.shape) if classes == 2 else None
    network = Network(Units(encoded[:12], widths, sides), weights, rng.normal(size=classes))
    groups = encoded[20:24].reshape(2, 2, -1)
    model = replace(model, network=network, info=replace(model.info, background=Background(groups)))

    explainer = Shapley(model)
    reasons, players = explainer.reasons(encoded[30:33]), explainer.players
    assert sorted(players.shares.max(axis=1)) == [0.5] + [1] * 5
    for n, row in enumerate(encoded[30:33]):
        sign = np.eye(classes)[reasons.toward[n]] - np.eye(classes)[reasons.against[n]]
        values, mean = brute_force(
            lambda rows, sign=sign: network.outputs(rows) @ sign, row, groups, players.of_columns
        )
        np.testing.assert_allclose(reasons.values[n], values @ players.shares, rtol=0, atol=1e-7)
        assert reasons.background_scores[n] == pytest.approx(mean, abs=1e-9)


def test_fewer_nodes_stay_within_the_tolerance_of_the_exact_number(monkeypatch):
    X = np.random.default_rng(0).normal(size=(200, 40))
    model = RBFClassifier(designer="auto:units=20", random_state=0).fit(X, X[:, 0] > 1)
    quick = explain(model, X)
    monkeypatch.setattr(shapley, "_nodes_needed", lambda factors, change: factors)
    assert (explain(model, X).features - quick.features).abs().max().max() < quick.tolerance


def test_the_background_holds_no_row():
    X = np.random.default_rng(0).normal(size=(300, 6))
    model = RBFClassifier(designer="kmeans:units=5", keep_rows=0).fit(X, X[:, 0] > 1).model_
    encoded, values = model.encoding.transform(model.schema.read(X)), model.info.background.values
    assert (np.diff(values, axis=1) >= 0).all()
    assert not np.isclose(values.reshape(-1, 1, 6), encoded, atol=1e-5).all(axis=2).any()
    assert not np.isin(values, encoded.astype(np.float32)).any()
    assert values[:, :, 0].max() < encoded[X[:, 0] > 1, 0].min()


@pytest.mark.filterwarnings("ignore::rbfflow.Note")
@pytest.mark.parametrize("kept", [True, False])
def test_a_model_of_format_1_gives_reasons(kept):
    folder = Path(__file__).parent / "formats"
    model = load_model(folder / "1.rbf")
    model = model if kept else replace(model, info=replace(model.info, kept=None))
    explained = explain(model, pd.read_csv(folder / "1.csv"))
    total = explained.features.sum(axis=1) + explained.rows.baseline_score
    np.testing.assert_allclose(total, explained.rows.score, rtol=0, atol=explained.tolerance)
    assert explain(model).relevance.sum() == pytest.approx(1)
