"""What both evolutionary designers owe to the solver that they are handed."""

from dataclasses import replace

import numpy as np
import pytest
from imblearn.metrics import geometric_mean_score

from rbfflow.builtin.designers import CO2RBFN, Genetic
from rbfflow.builtin.solvers import LMS, Ridge, Weighted
from rbfflow.data.errors import Note
from rbfflow.plugin import Context, InnerFold, Network, Problem, Rows

pytestmark = pytest.mark.parametrize(
    "designer", [CO2RBFN(generations=30), Genetic(generations=15, population=12)], ids=repr
)

X = np.random.default_rng(0).random((200, 2))
ROWS = Rows(X, (np.sin(7 * X[:, 0]) * X[:, 1] > 0.4).astype(int), 2)


class Watched:
    def __init__(self, solver):
        self.solver, self.problems, self.starts, self.networks = solver, [], [], []

    def solve(self, problem, context, start=None):
        solution = self.solver.solve(problem, context, start)
        self.problems.append(problem)
        self.starts.append(start)
        self.networks.append(Network(problem.units, solution.weights, solution.bias))
        return solution


def design(designer, solver, rows=ROWS):
    return designer.design(rows, solver, Context(np.random.default_rng(0)))


def gmean(network):
    return geometric_mean_score(ROWS.y, network.outputs(X).argmax(axis=1))


def test_the_best_network_that_the_solver_made_is_returned_with_its_weights(designer):
    solver = Watched(LMS())
    result = design(designer, solver)
    scores = [gmean(network) for network in solver.networks]
    best = Network(result.units, result.solution.weights, result.solution.bias)
    assert len(scores) > designer.generations
    assert gmean(best) == pytest.approx(max(scores))
    assert gmean(best) > scores[0]
    assert solver.starts[-1] is not None


def test_the_solver_is_shown_the_true_activations(designer):
    solver = Watched(Weighted())
    result = design(designer, solver)
    for problem in solver.problems:
        np.testing.assert_allclose(problem.activations(), problem.units.activations(X), atol=1e-10)
    again = Weighted().solve(Problem(ROWS, result.units), None)
    np.testing.assert_allclose(result.solution.weights, again.weights, rtol=1e-6)


def test_ridge_is_spared_the_inner_folds_and_left_to_tune_on_them_afterward(designer):
    solver, folded = Watched(Ridge()), replace(ROWS, inner_folds=[InnerFold(ROWS, ROWS)])
    assert design(designer, solver, folded).solution is None
    assert all(problem.rows.inner_folds is None for problem in solver.problems)
    assert design(designer, LMS(), folded).solution is not None


def test_leave_one_out_scores_are_not_passed_off_as_honest_after_a_search(designer):
    assert design(designer, Ridge()).solution.held_out is None


def test_every_class_gets_a_unit(designer):
    with pytest.warns(Note, match="one unit for each class"):
        result = design(replace(designer, units=2), LMS(), Rows(X, np.arange(200) % 4, 4))
    assert len(result.units) == 4
