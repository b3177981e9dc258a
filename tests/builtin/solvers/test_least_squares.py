from dataclasses import replace

import numpy as np
import pytest

from rbfflow import RBFClassifier
from rbfflow.builtin.solvers import SVD, Weighted
from rbfflow.model.network import BLOCK_ROWS
from rbfflow.plugin import Context, InputError, Problem, Rows, Units

CONTEXT = Context(np.random.default_rng(0))


def problem_of(rows=3 * BLOCK_ROWS + 7, units=12, width=0.4):
    rng = np.random.default_rng(0)
    X, y = rng.random((rows, 3)), rng.choice(3, rows, p=[0.7, 0.2, 0.1])
    y[:3] = range(3)
    geometry = Units(rng.random((units, 3)), np.full(units, width))
    return Problem(Rows(X, y, 3, classes=("a", "b", "c")), geometry)


def assert_is_lstsq(solution, problem, bias, row_weights=1.0):
    phi, y = problem.activations(), problem.rows.y
    design = np.column_stack([phi, np.full(len(y), float(bias))])
    roots = np.sqrt(np.broadcast_to(row_weights, len(y)))[:, None]
    expected = np.linalg.lstsq(roots * design, roots * np.eye(3)[y])[0]
    np.testing.assert_allclose(np.vstack([solution.weights, solution.bias]), expected, atol=1e-7)


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("rows", [5, 3 * BLOCK_ROWS + 7])
def test_svd_is_lstsq(bias, rows):
    problem = problem_of(rows)
    assert_is_lstsq(SVD(bias=bias).solve(problem, CONTEXT), problem, bias)


@pytest.mark.parametrize("bias", [False, True])
def test_weighted_is_lstsq_on_rows_scaled_by_class_size(bias):
    problem = problem_of()
    y = problem.rows.y
    solution = Weighted(bias=bias).solve(problem, CONTEXT)
    assert_is_lstsq(solution, problem, bias, len(y) / np.bincount(y)[y])


@pytest.mark.parametrize("costs", [[1, 7, 2], {"b": 7, "c": 2}])
def test_costs_take_the_place_of_class_sizes(costs):
    problem = problem_of()
    solution = Weighted(costs=costs).solve(problem, CONTEXT)
    assert_is_lstsq(solution, problem, True, np.array([1, 7, 2])[problem.rows.y])


@pytest.mark.parametrize("kind", [int, float, bool])
def test_costs_are_named_by_the_targets_own_labels(kind):
    X = np.random.default_rng(0).random((60, 2))
    by_label, in_order = (
        RBFClassifier(designer="random:units=5", solver=Weighted(costs=costs), random_state=0)
        .fit(X, (X[:, 0] > 0.7).astype(kind))
        .decision_function(X)
        for costs in ({kind(1): 5}, [1, 5])
    )
    np.testing.assert_array_equal(by_label, in_order)


@pytest.mark.parametrize(("costs", "cause"), [([1, 2], "2 costs for 3"), ({"z": 2}, "'z'")])
def test_costs_that_do_not_fit_the_classes_are_refused(costs, cause):
    with pytest.raises(InputError, match=cause):
        Weighted(costs=costs).solve(problem_of(), CONTEXT)


def test_twin_units_share_their_weight():
    problem = problem_of()
    twins = Units(np.tile(problem.units.centers, (2, 1)), np.tile(problem.units.widths, 2))
    halves = SVD().solve(replace(problem, units=twins), CONTEXT).weights
    whole = SVD().solve(problem, CONTEXT).weights
    np.testing.assert_allclose(halves, np.tile(whole / 2, (2, 1)), atol=1e-9)


def test_accuracy_survives_a_condition_number_that_normal_equations_could_not():
    problem = problem_of(units=30, width=4.0)
    phi = problem.activations()
    assert np.linalg.cond(phi) > 1e8
    expected = phi @ np.linalg.lstsq(phi, problem.rows.targets)[0]
    np.testing.assert_allclose(phi @ SVD().solve(problem, CONTEXT).weights, expected, atol=1e-5)
