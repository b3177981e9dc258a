import numpy as np
import pytest

from rbfflow.builtin.solvers import LMS, SVD, Snowball, Weighted
from rbfflow.plugin import Context, Problem, Rows, Units

X = np.random.default_rng(0).random((600, 2))
Y = (X[:, 0] + np.random.default_rng(1).normal(0, 0.3, 600) > 0.7).astype(int)
COPIES = np.where((Y == 1) == (X[:, 1] > 0.5), 6, 1)
UNITS = Units(X[:8], np.full(8, 0.5))


def outputs(solver, rows):
    solution = solver.solve(Problem(rows, UNITS), Context(np.random.default_rng(0)))
    return UNITS.activations(X) @ solution.weights + solution.bias


@pytest.mark.parametrize(
    ("solver", "tolerance"),
    [
        (SVD(), 1e-9),
        (Weighted(), 1e-9),
        (Weighted(costs=[1, 3]), 1e-9),
        (LMS(rate=0.02, epochs=200), 0.04),
        (LMS(rate=0.02, epochs=200, balanced=True), 0.04),
        (Snowball(rate=0.02, epochs=200), 0.04),
    ],
    ids=str,
)
def test_a_weight_counts_as_so_many_copies_of_the_row(solver, tolerance):
    expected = outputs(solver, Rows(X.repeat(COPIES, axis=0), Y.repeat(COPIES), 2))
    weighted = outputs(solver, Rows(X, Y, 2, sample_weight=COPIES / COPIES.mean()))
    assert np.abs(weighted - expected).mean() < tolerance
    assert np.abs(outputs(solver, Rows(X, Y, 2)) - expected).mean() > 0.1


def test_lms_stays_bounded_under_one_heavy_row():
    weights = np.where(np.arange(600) == 0, 500, 0.1)
    assert np.abs(outputs(LMS(), Rows(X, Y, 2, sample_weight=weights))).max() < 3
