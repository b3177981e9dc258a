from dataclasses import replace

import numpy as np
import pytest

from rbfflow.builtin.solvers import LMS, Snowball, lms
from rbfflow.plugin import Context, Problem, Rows, Solution, Units


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    X = rng.random((60, 2))
    X[0] = 50  # No unit responds to this row.
    return Problem(Rows(X, np.repeat([0, 1, 2], [40, 5, 15]), 3), Units(X[1:9], np.full(8, 0.3)))


def context(listener=None):
    return Context(np.random.default_rng(1), listener)


def row_by_row(problem, orders, rates=(0.3, 0.3, 0.3), bias=False, start=0.0):
    design = np.column_stack([problem.activations(), np.full(60, float(bias))])
    weights = np.zeros((9, 3)) + start
    for row in np.concatenate(orders):
        phi, k = design[row], problem.rows.y[row]
        if (norm := np.linalg.norm(phi)) >= 1e-12:
            weights += rates[k] * np.outer(phi, np.eye(3)[k] - phi @ weights) / max(norm, norm**2)
    return weights


def shuffles(count):
    rng = context().rng
    return [rng.permutation(60) for _ in range(count)]


def assert_weights(solution, expected):
    np.testing.assert_allclose(np.vstack([solution.weights, solution.bias]), expected, atol=1e-12)


@pytest.mark.parametrize("bias", [False, True])
def test_lms_is_the_row_by_row_rule(problem, bias):
    expected = row_by_row(problem, shuffles(10), bias=bias)
    assert_weights(LMS(bias=bias).solve(problem, context()), expected)


def test_balanced_lms_slows_the_larger_classes(problem):
    expected = row_by_row(problem, shuffles(10), rates=(0.3 * 5 / 40, 0.3, 0.3 * 5 / 15))
    assert_weights(LMS(balanced=True).solve(problem, context()), expected)


def test_lms_makes_one_epoch_from_a_start_and_leaves_it_unchanged(problem):
    start = Solution(np.full((8, 3), 0.5), np.full(3, 0.5))
    expected = row_by_row(problem, shuffles(1), bias=True, start=0.5)
    assert_weights(LMS(bias=True).solve(problem, context(), start), expected)
    assert_weights(start, 0.5)


def test_lms_gives_the_same_weights_without_holding_the_activations(problem, monkeypatch):
    monkeypatch.setattr(lms, "_KEPT_ACTIVATIONS", 100)
    assert_weights(LMS().solve(problem, context()), row_by_row(problem, shuffles(10)))


def test_lms_stays_bounded_when_many_units_respond(problem):
    crowd = Units(np.full((400, 2), 0.5), np.full(400, 100.0))
    assert np.abs(LMS().solve(replace(problem, units=crowd), context()).weights).max() < 1


def test_snowball_starts_with_the_minority_and_admits_the_rest_in_steps(problem):
    rng, minority = context().rng, np.arange(40, 45)
    others = rng.permutation(np.setdiff1d(np.arange(60), minority))
    orders = [rng.permutation(np.r_[minority, others[:count]]) for count in (0, 0, 27, 27, 55, 55)]
    assert_weights(Snowball(steps=2).solve(problem, context()), row_by_row(problem, orders))


def test_each_epoch_reports_the_training_gmean(problem):
    reports = {}
    solution = LMS(epochs=3, balanced=True).solve(problem, context(reports.__setitem__))
    y, predicted = problem.rows.y, (problem.activations() @ solution.weights).argmax(axis=1)
    gmean = np.cbrt(np.prod([np.mean(predicted[y == k] == k) for k in range(3)]))
    assert list(reports) == [1, 2, 3]
    assert reports[3] == {"gmean": pytest.approx(gmean), "units": 8}
