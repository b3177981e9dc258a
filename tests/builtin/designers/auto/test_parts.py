import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from rbfflow.builtin.designers.auto.blending import Member, blend, union
from rbfflow.builtin.designers.auto.committee import PENALTY, Committee, Sample, reweigh
from rbfflow.builtin.designers.auto.density import density_member
from rbfflow.builtin.designers.auto.descent import Parameters
from rbfflow.builtin.designers.auto.growth import Effort, grow
from rbfflow.builtin.designers.auto.sampling import difficult_sample
from rbfflow.plugin import HeldOut, InnerFold, Network, Rows, Units


def sample_of(X, targets, weights):
    powers = np.vstack([X.T, X.T**2, np.ones(len(X))])
    return Sample(*(np.asarray(array, np.float32) for array in (powers, targets, weights)))


def committee_of(outputs):
    rng = np.random.default_rng(0)
    precisions = rng.uniform(0.5, 2, (2, 4, 3)) * (rng.random((2, 4, 3)) < 0.7)
    precisions[:, 0] = 0
    arrays = rng.normal(size=(2, 4, 3)) / 2, precisions, rng.normal(size=(2, outputs, 4))
    X, targets = rng.normal(size=(80, 3)), rng.random((outputs, 80)) < 0.3
    committee = Committee(*(array.astype(np.float32) for array in arrays))
    return committee, X, sample_of(X, targets, rng.random((2, 1, 80)))


@pytest.mark.parametrize("outputs", [1, 3])
def test_the_gradient_matches_finite_differences(outputs):
    committee, X, sample = committee_of(outputs)
    cells = np.nonzero(committee.precisions)

    def loss(values):
        centers, precisions = np.zeros((2, *committee.centers.shape))
        centers[cells], logs, weights = np.split(values, [len(cells[0]), 2 * len(cells[0])])
        precisions[cells], weights = np.exp(logs), weights.reshape(committee.weights.shape)
        phi = np.exp(-(precisions[:, :, None] * (X - centers[:, :, None]) ** 2).sum(axis=3))
        logits = weights @ phi
        losses = (np.logaddexp(0, logits) - logits * sample.targets) * sample.weights
        return losses.sum() + PENALTY * (weights[..., 1:] ** 2).sum() / 2

    parameters = Parameters(committee)
    gradient = parameters.gradient(sample.powers, sample.targets, sample.weights)
    expected = approx_fprime(parameters.values.astype(float), loss, 1e-6)
    np.testing.assert_allclose(gradient, expected, atol=5e-3)


def test_newton_steps_reach_scikit_learns_logistic_regression():
    committee, X, sample = committee_of(outputs=1)
    weights, activations = committee.weights, committee.activations(sample.powers)
    for _ in range(8):
        weights, logits = reweigh(weights, activations, sample)
    peer = LogisticRegression(C=1 / PENALTY, tol=1e-8)
    peer.fit(activations[1, 1:].T, sample.targets[0], sample.weights[1, 0])
    np.testing.assert_allclose(weights[1, 0], [*peer.intercept_, *peer.coef_[0]], atol=2e-3)

    fitted = Committee(committee.centers, committee.precisions, weights)
    network = fitted.networks(np.array([0, 2, 3]), n_features=4)[1]
    margins = network.outputs(np.insert(X, 1, 99, axis=1)) @ [-1, 1]
    np.testing.assert_allclose(margins, logits[1, 0], atol=1e-4)


def test_held_out_labels_do_not_reach_a_round_of_growth():
    X = np.random.default_rng(0).normal(size=(200, 4))
    y, held = X[:, 0] > 1, np.arange(200) < 50
    effort = Effort(rows=200, rounds=1, units=8, steps=8)
    judging = held[None, None].astype(np.float32)
    committees = [
        grow(sample_of(X, [labels], 1 - judging), judging, effort, np.random.default_rng(0))[0]
        for labels in (y, y ^ held)
    ]
    np.testing.assert_array_equal(committees[0].weights, committees[1].weights)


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


def test_the_density_network_suspects_a_rare_row_of_a_new_kind():
    network = density_member(two_blobs(400), 0, np.random.default_rng(0)).network
    common, new, known = network.outputs(np.array([[0, 0], [-4, -4], [3, 3]])) @ [-1, 1]
    assert common < new < known
    assert new - common > known - new


def test_the_density_network_leaves_out_each_rows_own_unit():
    rows = two_blobs(40)
    member = density_member(rows, 0, np.random.default_rng(0))
    width = member.network.units.widths[0, 0]
    near = np.exp(-((rows.X[:, None] - rows.X) ** 2).sum(axis=2) / width**2) * (1 - np.eye(40))
    expected = near @ rows.targets / rows.counts * [1, 0.2]
    np.testing.assert_allclose(member.held_out.outputs, expected, atol=1e-12)


def test_the_density_network_is_judged_on_inner_folds_where_there_are_any():
    train, held_out, rng = two_blobs(40), two_blobs(20, seed=1), np.random.default_rng(0)
    both = np.vstack([train.X, held_out.X]), np.append(train.y, held_out.y)
    member = density_member(Rows(*both, 2, [InnerFold(train, held_out)]), 0, rng)
    expected = density_member(train, 0, rng).network.outputs(held_out.X)
    np.testing.assert_allclose(member.held_out.outputs, expected)
