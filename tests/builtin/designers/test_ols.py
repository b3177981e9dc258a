from itertools import islice

import numpy as np
import pytest

from rbfflow.builtin.designers import OLS
from rbfflow.builtin.designers.ols import select
from rbfflow.data.errors import Note
from rbfflow.plugin import Context, InnerFold, Rows, Units


def brute_force(columns, targets, v, penalty):
    """Each row's squared error from a ridge fit, on orthogonalized columns, that leaves it out."""
    design = np.column_stack([np.ones(len(v)), columns])
    triangle = np.linalg.qr(np.sqrt(v)[:, None] * design, mode="r")
    design = design @ np.linalg.inv(triangle) * np.diag(triangle)
    ridge = np.diag([0] + [penalty] * columns.shape[1])
    errors = []
    for row in range(len(v)):
        weighted = design.T * np.where(np.arange(len(v)) == row, 0, v)
        weights = np.linalg.solve(weighted @ design + ridge, weighted @ targets)
        errors.append(((targets[row] - design[row] @ weights) ** 2).sum())
    return np.array(errors)


@pytest.mark.parametrize("penalty", [1e-9, 0.5])
def test_each_step_takes_the_best_candidate_by_brute_force_leave_one_out(penalty):
    rng = np.random.default_rng(0)
    X = rng.random((40, 2))
    rows = Rows(X, np.digitize(X[:, 0], [0.6, 0.85]), 3)
    phi, v = Units(X[:10], np.full(10, 0.4)).activations(X), rows.weights.copy()
    v[-5:] = 0
    chosen = []
    for step in islice(select(phi, rows.targets, v, penalty), 4):
        errors = {
            j: brute_force(phi[:, [*chosen, j]], rows.targets, v, penalty)
            for j in set(range(10)) - set(chosen)
        }
        assert step.candidate == min(errors, key=lambda j: v @ errors[j])
        np.testing.assert_allclose(step.errors, errors[step.candidate], rtol=1e-7)
        chosen.append(step.candidate)
    assert len(chosen) == 4


def size_of(rows, **options):
    return len(OLS(**options).design(rows, None, Context(np.random.default_rng(0))).units)


def test_inner_folds_stop_the_growth_that_copied_rows_would_reward():
    rng = np.random.default_rng(0)
    noise = Rows(rng.random((60, 5)), np.arange(60) % 2, 2)
    halves = [np.arange(30), np.arange(30, 60)]
    folds = [
        InnerFold(noise.take(np.repeat(a, 8)), noise.take(b)) for a, b in (halves, halves[::-1])
    ]
    copies = noise.take(np.repeat(np.arange(60), 8))
    assert size_of(copies, width=1.0) > 15
    assert size_of(Rows(copies.X, copies.y, 2, folds), width=1.0) < 5


def test_limits_are_kept_and_told():
    X = np.random.default_rng(0).random((300, 2))
    with pytest.warns(Note, match="sample of 100 rows"):
        assert size_of(Rows(X, (X[:, 0] > 0.8).astype(int), 2), sample=100, units=2) == 2


@pytest.mark.filterwarnings("ignore::rbfflow.data.errors.Note")
def test_a_sampled_inner_fold_may_lack_a_class():
    X = np.random.default_rng(0).random((300, 2))
    rows = Rows(X, (X[:, 0] > 0.8).astype(int), 2)
    fold = InnerFold(rows, rows.take(np.flatnonzero(rows.y == 0)))
    assert size_of(Rows(X, rows.y, 2, [fold]), sample=100) >= 1
