"""The contract of a solver."""

from dataclasses import replace

import numpy as np

from rbfflow.data.errors import listing
from rbfflow.model.network import Network, Units
from rbfflow.plugin.arguments import Problem, Rows, Solution
from rbfflow.plugin.catalogue import installed
from rbfflow.plugin.components import parse_spec
from rbfflow.plugin.contracts import check_solution
from rbfflow.plugin.hookspecs import Solver
from rbfflow.testing import samples
from rbfflow.testing.requirements import (
    given,
    require,
    require_held_out,
    require_learned,
    require_repeated,
    require_unchanged,
)


def returns_a_valid_solution(solver: Solver) -> None:
    """Weights and biases are finite, and of the right shape."""
    for rows in samples.ordinary():
        _solve(solver, _problem(rows))


def accepts_a_start(solver: Solver) -> None:
    """It takes an earlier solution as `start`."""
    problem = _problem(samples.overlapping())
    start = _solve(solver, problem)
    with given("an earlier solution to start from"):
        _solve(solver, problem, start)


def copes_with_awkward_problems(solver: Solver) -> None:
    """It copes with a designer's awkward rows, and with awkward units.

    Those are one unit, doubled units, dead units, or a width for each feature.
    """
    problems = {case: _problem(rows) for case, rows in samples.awkward().items()}
    usual = _problem(samples.overlapping())
    centers, widths = usual.units.centers, usual.units.widths
    awkward_units = {
        "a single unit": Units(centers[:1], widths[:1]),
        "the same units twice": Units(np.tile(centers, (2, 1)), np.tile(widths, 2)),
        "units that no row activates": Units(np.vstack([centers[2:], centers[:2] + 99]), widths),
        "a width for each feature": Units(centers, np.outer(widths, [1, 2, np.inf])),
    }
    problems |= {case: replace(usual, units=units) for case, units in awkward_units.items()}
    for case, problem in problems.items():
        with given(case):
            _solve(solver, problem)


def repeats_with_the_same_seed(solver: Solver) -> None:
    """Two calls with the same seed give the same arrays."""
    first, second = (_solve(solver, _problem(samples.overlapping())) for _ in range(2))
    require_repeated([first.weights, first.bias], [second.weights, second.bias], "context.rng")


def leaves_its_input_alone(solver: Solver) -> None:
    """It writes into nothing that it was handed."""
    problem = _problem(rows := samples.overlapping())
    activations = problem.activations()
    start = _solve(solver, problem)
    weights = start.weights.copy()
    _solve(solver, handed := replace(problem, known_activations=activations.copy()), start)
    require_unchanged(rows, samples.overlapping())
    require(
        np.array_equal(handed.activations(), activations)
        and np.array_equal(start.weights, weights),
        "wrote into the activations or the start that it was handed, which a designer reuses",
    )


def separates_easy_classes(solver: Solver) -> None:
    """It reaches a balanced accuracy of 0.8 on two distant clouds."""
    problem = _problem(rows := samples.blobs(50, 30))
    solution = _solve(solver, problem)
    require_learned(rows, Network(problem.units, solution.weights, solution.bias).outputs(rows.X))


def holds_rows_out_honestly(solver: Solver) -> None:
    """Its held-out outputs do not predict random labels."""
    # A narrow unit on every row lets any fit memorize the labels.
    rows = samples.noise()
    require_held_out(_solve(solver, Problem(rows, Units(rows.X, np.ones(len(rows))))).held_out)


def keeps_the_constraints_that_it_claims_to(solver: Solver) -> None:
    """If it sets `keeps_constraints`, its weights are within their bounds, and still learn."""
    if not getattr(solver, "keeps_constraints", False):
        return
    rows, sides = samples.constrained(), np.random.default_rng(0).integers(-1, 2, (30, 3))
    widths = np.where(np.arange(30)[:, None] % 4 == np.arange(3), np.inf, 0.5)
    widths[::5, :2] = np.inf
    with given("monotonic constraints"):
        solution = _solve(solver, Problem(rows, units := Units(rows.X[:30], widths, sides)))
        require_learned(rows, Network(units, solution.weights, solution.bias).outputs(rows.X))


def prefers_a_known_threshold(solver: Solver) -> None:
    """Its `threshold` names a rule."""
    name, _ = parse_spec(getattr(solver, "threshold", "none"))
    known = installed().of_kind("threshold")
    require(name in known, f"prefers the threshold {name!r}, not {listing(known, 10)}")


def _problem(rows: Rows) -> Problem:
    return Problem(rows, Units(rows.X[:10].copy(), np.full(10, 0.3 * rows.X.shape[1] ** 0.5)))


def _solve(solver: Solver, problem: Problem, *start: Solution) -> Solution:
    solution = solver.solve(problem, samples.context(), *start)
    check_solution(solution, problem.units, problem.rows)
    return solution


CHECKS = (
    returns_a_valid_solution,
    accepts_a_start,
    copes_with_awkward_problems,
    repeats_with_the_same_seed,
    leaves_its_input_alone,
    separates_easy_classes,
    holds_rows_out_honestly,
    keeps_the_constraints_that_it_claims_to,
    prefers_a_known_threshold,
)
