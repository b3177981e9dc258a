import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from rbfflow.model.network import BLOCK_ROWS, Network, Units

MANY_ACTIVATIONS = 480_000
MANY = MANY_ACTIVATIONS // 12 + 3


@pytest.fixture(autouse=True)
def lower_limit(monkeypatch):
    """Makes a small batch count as a large one, which is scored in float32."""
    monkeypatch.setattr("rbfflow.model.network.MANY_ACTIVATIONS", MANY_ACTIVATIONS)


def by_definition(units, X):
    widths = units.widths.reshape(len(units), -1)
    gaps = X[:, None] - units.centers
    gaps[gaps * units.column_sides > 0] = 0
    return np.exp(-((gaps / widths) ** 2).sum(axis=2))


def network_of(shape=(12,), offset=0.0, weight=1.0, rows=200):
    rng = np.random.default_rng(0)
    units = Units(offset + rng.normal(size=(12, 3)), rng.uniform(0.5, 2, shape))
    network = Network(units, weight * rng.normal(size=(12, 2)), rng.normal(size=2))
    return network, offset + rng.normal(size=(rows, 3))


@pytest.mark.parametrize("shape", [(12,), (12, 3)])
@pytest.mark.parametrize("offset", [0, 1e8])
def test_activations_follow_the_definition_even_far_from_zero(shape, offset):
    network, X = network_of(shape, offset)
    expected = by_definition(network.units, X)
    np.testing.assert_allclose(network.units.activations(X), expected, atol=1e-12)


@pytest.mark.parametrize(("rows", "tolerance"), [(50, 1e-12), (MANY, 2e-4)])
def test_one_sided_units_follow_the_definition_beside_bells(rows, tolerance):
    network, X = network_of((12, 3), rows=rows)
    bells, sides = network.units, np.random.default_rng(0).integers(-1, 2, (6, 3))
    units = Units.joined(
        [bells.take(np.arange(6)), Units(bells.centers[6:], bells.widths[6:], sides)]
    )
    expected = by_definition(units, X[:50]) @ network.weights + network.bias
    outputs = Network(units, network.weights, network.bias).outputs(X)[:50]
    np.testing.assert_allclose(outputs, expected, atol=tolerance, rtol=0)
    assert not np.allclose(outputs, network.outputs(X[:50]), atol=0.01)


def test_an_infinite_width_ignores_its_feature():
    units = Units(np.zeros((1, 2)), np.array([[2.0, np.inf]]))
    np.testing.assert_allclose(units.activations(np.array([[2, 0], [2, 1e6]])), np.exp(-1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_distant_rows_give_no_subnormals_even_when_squared(dtype):
    X = np.geomspace(1, 1e6, 500)[:, None]
    activations = Units(np.zeros((1, 1)), np.ones(1)).activations(X, dtype)
    assert (activations**2).min() >= np.finfo(dtype).tiny
    assert activations[-1] < 1e-12


@pytest.mark.parametrize("shape", [(12,), (12, 3)])
@pytest.mark.parametrize("weight", [1, 100, 1e6])
def test_a_large_batch_stays_within_the_tolerance_whatever_the_weights(shape, weight):
    network, X = network_of(shape, offset=1e5, weight=weight, rows=MANY)
    expected = by_definition(network.units, X[::-100]) @ network.weights + network.bias
    np.testing.assert_allclose(network.outputs(X)[::-100], expected, atol=2e-4, rtol=0)


@pytest.mark.parametrize("rows", [1, 50, MANY_ACTIVATIONS // 400])
def test_units_that_read_few_features_score_as_defined_beside_those_that_read_all(rows):
    rng = np.random.default_rng(0)
    widths = np.where(rng.random((400, 40)) < 0.04, rng.uniform(0.5, 2, (400, 40)), np.inf)
    widths[::50] = 8
    network = Network(Units(rng.normal(size=(400, 40)), widths), rng.normal(size=(400, 2)), [0, 1])
    X = rng.normal(size=(rows, 40))
    expected = by_definition(network.units, X[:50]) @ network.weights + network.bias
    assert 300 < network.units.reads_few.sum() < 400
    np.testing.assert_allclose(network.outputs(X)[:50], expected, atol=1e-4)


def test_a_row_scores_the_same_alone_and_in_a_small_batch():
    network, X = network_of(rows=2 * BLOCK_ROWS + 5)
    alone = np.vstack([network.outputs(row[None]) for row in X[::100]])
    np.testing.assert_allclose(network.outputs(X)[::100], alone, atol=1e-12)
    assert network.outputs(X[:0]).shape == (0, 2)


def test_threads_do_not_change_the_outputs():
    network, X = network_of(rows=MANY)
    with threadpool_limits(2):
        threaded = network.outputs(X)
    with threadpool_limits(1):
        np.testing.assert_array_equal(network.outputs(X), threaded)


def test_runs_of_units_that_share_their_widths_score_as_defined():
    rng = np.random.default_rng(0)
    widths = np.repeat(rng.uniform(2, 6, (3, 8)), [5, 1, 6], axis=0)
    widths[:5, 0] = np.inf
    units, X = Units(rng.normal(size=(12, 8)), widths), rng.normal(size=(50, 8))
    np.testing.assert_allclose(units.activations(X), by_definition(units, X), atol=1e-12)


def test_a_given_tolerance_holds_whatever_the_size_of_the_batch():
    network, X = network_of((12, 3), rows=MANY)
    expected = by_definition(network.units, X[:50]) @ network.weights + network.bias
    np.testing.assert_allclose(network.outputs(X, tolerance=0)[:50], expected, atol=1e-12)
    assert 1e-9 < abs(network.outputs(X[:50], tolerance=1e-4) - expected).max() < 1e-4
