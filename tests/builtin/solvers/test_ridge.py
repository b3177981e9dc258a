from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import sqrtm

from rbfflow.builtin.solvers.ridge import PENALTIES, Ridge, hinge_loss
from rbfflow.model import network
from rbfflow.plugin import Context, InnerFold, Network, Problem, Rows, Units


def problem_of(rows=60, classes=2, widths=None, weighted=False):
    rng = np.random.default_rng(0)
    y = np.minimum(np.arange(rows) % 6, classes - 1)
    X = rng.normal(size=(rows, 4)) + y[:, None]
    units = Units(rng.normal(size=(8, 4)) + 1, np.full(8, 2.0) if widths is None else widths)
    weights = rng.lognormal(size=rows) if weighted else None
    return Problem(Rows(X, y, classes, sample_weight=weights), units)


def solve(problem, penalty=None):
    return Ridge(penalty).solve(problem, Context(np.random.default_rng(0)))


def normal_equations(problem, penalty, without=None):
    """The network that minimizes the documented objective, perhaps with one row unweighted."""
    rows, units = problem.rows, problem.units
    weights = np.ones(len(rows)) if rows.sample_weight is None else rows.sample_weight.copy()
    weights /= rows.n_classes * np.bincount(rows.y, weights)[rows.y]
    if without is not None:
        weights[without] = 0
    phi = np.column_stack([problem.activations(), np.ones(len(rows))])
    among = units.activations(units.centers)
    left = (phi.T * weights) @ phi
    left[:-1, :-1] += penalty * sqrtm(among @ among.T).real
    solved = np.linalg.solve(left, (phi.T * weights) @ rows.targets)
    return Network(units, solved[:-1], solved[-1])


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "widths", [None, np.linspace(1, 3, 8), np.linspace(1, 3, 32).reshape(8, 4)]
)
def test_weights_solve_the_normal_equations(classes, widths):
    problem = problem_of(2_500, classes, widths)
    solution, expected = solve(problem, 0.01), normal_equations(problem, 0.01)
    np.testing.assert_allclose(solution.weights, expected.weights, atol=1e-5)
    np.testing.assert_allclose(solution.bias, expected.bias, atol=1e-5)


@pytest.mark.parametrize("penalty", [0.01, 1e-7])
def test_many_rows_agree_with_float64_and_are_judged_on_a_sample(penalty, monkeypatch):
    monkeypatch.setattr(network, "MANY_ACTIVATIONS", 8 * 60_000)
    problem = problem_of(60_000)
    solution, X = solve(problem, penalty), problem.rows.X[:500]
    outputs = Network(problem.units, solution.weights, solution.bias).outputs(X)
    np.testing.assert_allclose(outputs, normal_equations(problem, penalty).outputs(X), atol=2e-5)
    assert np.bincount(solution.held_out.y).tolist() == [5_000, 5_000]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("classes", [2, 3])
def test_held_out_outputs_and_the_penalty_match_brute_force_leave_one_out(classes, weighted):
    problem = problem_of(30, classes, weighted=weighted)
    X, y, weights = problem.rows.X, problem.rows.y, problem.rows.sample_weight
    brute = [
        np.vstack([normal_equations(problem, penalty, i).outputs(X[[i]]) for i in range(len(X))])
        for penalty in PENALTIES
    ]
    best = min(brute, key=lambda outputs: hinge_loss(y, outputs.T, weights))
    held_out = solve(problem).held_out
    np.testing.assert_allclose(held_out.outputs, best, atol=1e-5)
    np.testing.assert_array_equal(held_out.sample_weight, weights)


def test_a_whole_weight_is_that_many_copies():
    problem, copies = problem_of(), 1 + np.arange(60) % 7
    weighted = Problem(replace(problem.rows, sample_weight=1.0 * copies), problem.units)
    repeated = Problem(problem.rows.take(np.repeat(np.arange(60), copies)), problem.units)
    np.testing.assert_allclose(solve(weighted, 0.01).weights, solve(repeated, 0.01).weights)


@pytest.mark.parametrize("folded", [False, True])
def test_a_judged_sample_keeps_its_rows_weights(folded):
    problem = problem_of(12_000)
    rows = replace(problem.rows, sample_weight=1.0 + problem.rows.y)
    if folded:
        first, second = (rows.take(part) for part in np.split(np.arange(12_000), [5_001]))
        rows = replace(rows, inner_folds=[InnerFold(first, second), InnerFold(second, first)])
    held_out = solve(Problem(rows, problem.units)).held_out
    assert len(held_out.y) == 10_000
    np.testing.assert_array_equal(held_out.sample_weight, 1 + held_out.y)


def test_inner_folds_replace_leave_one_out():
    problem = problem_of()
    first, second = (problem.rows.take(part) for part in np.split(np.arange(60), 2))
    folds = [InnerFold(first, second), InnerFold(second, first)]
    rows = Rows(problem.rows.X, problem.rows.y, 2, folds)
    held_out = solve(Problem(rows, problem.units), 0.01).held_out
    expected = [
        normal_equations(Problem(fold.train, problem.units), 0.01).outputs(fold.held_out.X)
        for fold in folds
    ]
    np.testing.assert_allclose(held_out.outputs, np.vstack(expected), atol=1e-5)
    np.testing.assert_array_equal(held_out.y, np.append(second.y, first.y))


def test_nothing_is_held_out_of_rows_too_few_to_split():
    problem = problem_of()
    rows = Rows(problem.rows.X, problem.rows.y, 2, inner_folds=[])
    assert solve(Problem(rows, problem.units)).held_out is None


def test_repeated_narrow_units_far_apart_still_give_a_solution():
    X = np.repeat([[0.0, 0.0], [1e4, 1e4 / 3]], 20, axis=0)
    rows, units = Rows(X, np.repeat([0, 1], 20), 2), Units(X, np.full(40, 0.01))
    solution = solve(Problem(rows, units))
    outputs = Network(units, solution.weights, solution.bias).outputs(X)
    np.testing.assert_array_equal(outputs.argmax(axis=1), rows.y)


def test_hinge_loss_worked_example():
    outputs = np.array([[1.0, 0.0, 0.0], [0.5, 0.0, 0.25], [0.0, 0.0, 1.0], [0.0, 0.0, 2.0]])
    # The leads are 1, 0.25, −1 and 2.
    assert hinge_loss(np.array([0, 0, 1, 2]), outputs.T) == pytest.approx((0.75**2 / 2 + 4) / 3)


def test_where_a_sample_chooses_the_penalty_every_row_is_still_held_out(monkeypatch):
    problem = problem_of(600, classes=6)
    monkeypatch.setattr("rbfflow.builtin.solvers.ridge._MAX_OUTPUTS", 6 * len(PENALTIES) * 200)
    tuned = solve(problem)
    same = min(PENALTIES, key=lambda p: np.abs(solve(problem, p).weights - tuned.weights).max())
    assert len(tuned.held_out.y) == 600
    np.testing.assert_allclose(tuned.held_out.outputs, solve(problem, same).held_out.outputs)
