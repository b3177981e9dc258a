from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit, logsumexp
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from rbfflow.builtin.designers.auto import loops
from rbfflow.builtin.designers.auto.bagging import Effort, GrowthFold, grow
from rbfflow.builtin.designers.auto.blending import Member, blend, union
from rbfflow.builtin.designers.auto.centers import Centers
from rbfflow.builtin.designers.auto.designer import with_forecast
from rbfflow.builtin.designers.auto.growth import (
    PENALTY,
    Bumps,
    Grown,
    GrowthRows,
    Stage,
    descend,
    extend,
)
from rbfflow.builtin.designers.auto.merging import mean_of, merged
from rbfflow.builtin.designers.auto.ridges import density_member
from rbfflow.builtin.designers.auto.sampling import difficult_sample
from rbfflow.plugin import Context, HeldOut, InnerFold, Network, Rows, Units


def sample_of(X, targets, weights=None):
    weights = np.ones(len(X)) if weights is None else weights
    X, targets, weights = (np.ascontiguousarray(a, np.float32) for a in (X.T, targets, weights))
    bumps = Bumps.covering(X)
    return GrowthRows(X, bumps.bins(X), targets, weights), bumps


def grown_of(outputs):
    rng = np.random.default_rng(0)
    precisions = rng.uniform(0.5, 2, (4, 3)) * (rng.random((4, 3)) < 0.7)
    precisions[0] = 0
    arrays = rng.normal(size=(4, 3)) / 2, precisions, rng.normal(size=(4, outputs))
    centers, precisions, weights = (array.astype(np.float32) for array in arrays)
    sides = np.int8([[0, 0, 0], [1, 0, -1], [0, 0, 0], [-1, 1, 0]])
    X, y = rng.normal(size=(80, 3)), rng.integers(3, size=80)
    sample, _ = sample_of(X, np.eye(3)[:outputs, y], rng.random(80))
    return Grown(centers, precisions, sides, weights, np.zeros(4, np.int8)), X, sample


@pytest.mark.parametrize("outputs", [1, 3])
def test_the_loss_and_its_gradient_match_the_definition(outputs):
    grown, X, sample = grown_of(outputs)
    cells = np.nonzero(grown.precisions)

    def loss(values):
        centers, precisions = np.zeros((2, *grown.centers.shape))
        centers[cells], logs, weights = np.split(values, [len(cells[0]), 2 * len(cells[0])])
        precisions[cells] = np.exp(logs)
        gaps = X - centers[:, None]
        gaps[gaps * grown.sides[:, None] > 0] = 0
        phi = np.exp(-(precisions[:, None] * gaps**2).sum(axis=2))
        logits = weights.reshape(4, outputs).T @ phi
        total = np.logaddexp(0, logits[0]) if outputs == 1 else logsumexp(logits, axis=0)
        return (total - (logits * sample.targets).sum(axis=0)) @ sample.weights

    parts = grown.centers[cells], np.log(grown.precisions[cells]), grown.weights.ravel()
    values = np.concatenate(parts, dtype=float)
    found, room = np.empty(len(values), np.float32), np.empty((4, 80), np.float32)
    arrays = sample.X, sample.targets, sample.weights
    loops.gradient(arrays, 0, grown.cells, grown.weights, room, found)
    np.testing.assert_allclose(found, approx_fprime(values, loss, 1e-6), atol=5e-3)
    assert grown.loss(sample) == pytest.approx(loss(values), rel=1e-4)


def test_descent_reaches_scikit_learns_logistic_regression_on_its_units():
    grown, X, sample = grown_of(outputs=1)
    moved = descend(grown, sample, 3_000, 0, np.random.default_rng(0))
    peer = LogisticRegression(C=1 / PENALTY, tol=1e-8)
    peer.fit(moved.activations(sample.X, 0, 80)[1:].T, sample.targets[0], sample.weights)
    np.testing.assert_allclose(moved.weights[:, 0], [*peer.intercept_, *peer.coef_[0]], atol=5e-3)

    network = moved.network(np.array([0, 2, 3]), n_features=4)
    margins = network.outputs(np.insert(X, 1, 99, axis=1)) @ [-1, 1]
    np.testing.assert_allclose(margins, moved.logits(sample.X)[0], atol=1e-4)


def test_descent_leaves_fixed_units_alone():
    grown, _, sample = grown_of(outputs=3)
    moved = descend(grown, sample, 20, 3, np.random.default_rng(0))
    for part in ("centers", "precisions", "weights"):
        changed = (getattr(moved, part) != getattr(grown, part)).any(axis=1)
        assert changed.tolist() == [False, False, False, True]


@pytest.mark.parametrize("rare", [-5, 5])
def test_growth_finds_a_rare_value_on_either_side_and_drops_a_unit_that_does_nothing(rare):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1_000, 2))
    X[:, 1] = np.where(np.arange(1_000) % 100 == 0, rare, 0)
    sample, bumps = sample_of(X, [(X[:, 1] == rare) | (rng.random(1_000) < 0.1)])
    idle = Grown.seed(sample).take([0, 0])
    idle.precisions[1, 0], idle.weights[1] = 1, 0
    grown = extend(idle, sample, bumps, 1, Stage(*np.ones((2, 2), bool)), rng)
    assert (grown.precisions > 0).tolist() == [[False, False], [False, True]]
    assert grown.centers[1, 1] == rare


def test_held_out_labels_do_not_reach_a_round_of_growth():
    X = np.random.default_rng(0).normal(size=(200, 4))
    y, effort = X[:, 0] > 1, Effort(rows=200, rounds=1, units=8, steps=8)
    train, bumps = sample_of(X[50:], [y[50:]])

    def weights(labels):
        folds = [GrowthFold(train, bumps, sample_of(X[:50], [labels])[0])]
        [[grown]] = grow(folds, np.zeros(4, bool), effort, Context(np.random.default_rng(0)))
        return grown.weights

    np.testing.assert_array_equal(weights(y[:50]), weights(~y[:50]))


@pytest.mark.parametrize(("least_gain", "expected"), [(0.0, [0, 2, 1]), (0.5, [0, 2])])
def test_selection_passes_over_a_twin_and_stops_at_the_least_gain(least_gain, expected):
    gram, pulls = np.float32([[1, 0.99, 0], [0.99, 1, 0], [0, 0, 1]]), np.float32([[3], [2.9], [1]])
    chosen = loops.select(gram, pulls, np.ones(3), np.zeros(3, np.int8), 0.1, 3, least_gain)
    assert chosen.tolist() == expected


@pytest.mark.parametrize("outputs", [1, 3])
def test_merging_keeps_one_of_near_twins_and_gives_the_mean_of_the_logits(outputs):
    grown, _, sample = grown_of(outputs)
    grown = replace(grown, weights=grown.weights / 6)
    committee = [replace(grown, centers=grown.centers + np.float32(d)) for d in (-0.01, 0, 0.01)]
    expected = np.mean([each.logits(sample.X) for each in committee], axis=0)
    mean = mean_of(committee)
    np.testing.assert_allclose(mean.logits(sample.X), expected, atol=1e-5)
    [one] = merged([mean], sample)
    assert (len(mean), len(one)) == (10, 4)
    np.testing.assert_allclose(one.logits(sample.X), expected, atol=5e-3)


def test_a_difficult_sample_estimates_sums_without_bias():
    rng = np.random.default_rng(0)
    values = rng.random(2_000)
    rows = Rows(values[:, None], (np.arange(2_000) < 20).astype(int), 2)
    samples = [difficult_sample(rows, 0.1 + values**4, 200, rng) for _ in range(200)]
    estimate = np.mean([values[drawn] @ weights for drawn, weights in samples])
    assert estimate == pytest.approx(values.sum(), rel=0.015)
    drawn, _ = samples[0]
    assert np.bincount(rows.y[drawn]).tolist() == [180, 20]
    assert values[drawn].mean() > 0.6


def network_of(seed):
    rng = np.random.default_rng(seed)
    units = Units(rng.normal(size=(5, 2)), rng.uniform(1, 2, (5, 2)))
    return Network(units, 3 * rng.normal(size=(5, 2)), rng.normal(size=2))


def test_a_union_is_the_weighted_sum():
    X, first, second = np.random.default_rng(0).normal(size=(20, 2)), network_of(1), network_of(2)
    expected = 0.3 * first.outputs(X) + 0.7 * second.outputs(X)
    np.testing.assert_allclose(union([first, second], np.array([0.3, 0.7])).outputs(X), expected)


def test_a_forecast_is_the_mean_over_the_past_and_leaves_the_past_alone():
    X, network = np.random.default_rng(0).uniform(-2, 2, (2_000, 2)), network_of(1)
    forecast = with_forecast(network, X, {0: 2.1})
    np.testing.assert_allclose(forecast.outputs(X), network.outputs(X), atol=1e-9)
    past = network.outputs(np.column_stack([X[:, 0], np.full(len(X), 0.5)])).mean(axis=0)
    np.testing.assert_allclose(forecast.outputs(np.array([[2.1, 0.5]]))[0], past, atol=2e-3)


def test_a_blend_recovers_the_log_odds_and_drops_a_useless_member():
    rng = np.random.default_rng(0)
    X, truth = rng.normal(size=(20_000, 2)), network_of(1)
    log_odds = truth.outputs(X) @ [-1, 1]
    y = (rng.random(len(X)) < expit(log_odds)).astype(int)
    shrunk = Network(truth.units, truth.weights / 10, np.zeros(2))
    blended = blend([Member(n, HeldOut(y, n.outputs(X))) for n in (shrunk, network_of(2))])
    assert len(blended.network.units) == 5
    np.testing.assert_allclose(blended.network.outputs(X), blended.held_out.outputs, atol=1e-3)
    balanced = log_odds - np.log(y.mean() / (1 - y.mean()))
    np.testing.assert_allclose(blended.held_out.outputs @ [-1, 1], balanced, atol=0.15, rtol=0.1)


def two_blobs(count, seed=0):
    y = (np.arange(count) % 10 == 0).astype(int)
    return Rows(np.random.default_rng(seed).normal(size=(count, 2)) + 3 * y[:, None], y, 2)


def density_of(rows):
    rng = np.random.default_rng(0)
    return density_member(rows, Centers(rows, 1, rng), 0)


def test_the_density_network_suspects_a_rare_row_of_a_new_kind():
    network = density_of(two_blobs(400)).network
    common, new, known = network.outputs(np.array([[0, 0], [-4, -4], [3, 3]])) @ [-1, 1]
    assert common < new < known
    assert new - common > known - new


def test_the_density_network_leaves_out_each_rows_own_weight():
    member = density_of(rows := two_blobs(50))
    units = member.network.units
    squares = ((rows.X[:, None] - units.centers) ** 2).sum(axis=2)
    near = np.exp(-squares[:, squares.argmin(axis=1)] / units.widths[0, 0] ** 2) * (1 - np.eye(50))
    expected = near @ rows.targets / rows.counts * [1, 0.2]
    np.testing.assert_allclose(member.held_out.outputs, expected, atol=1e-12)


def test_the_density_network_is_judged_on_inner_folds_where_there_are_any():
    train, held_out = two_blobs(50), two_blobs(20, seed=1)
    both = np.vstack([train.X, held_out.X])

    def judged(labels):
        folds = [InnerFold(train, replace(held_out, y=labels))]
        return density_of(Rows(both, np.append(train.y, labels), 2, folds)).held_out.outputs

    outputs = judged(held_out.y)
    # Only the centers have seen the held-out rows, so the wrong labels change little.
    np.testing.assert_allclose(judged(held_out.y[::-1]), outputs, atol=0.15)
    assert roc_auc_score(held_out.y, outputs @ [-1, 1]) == 1
