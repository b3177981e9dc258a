"""Least squares by a QR factorization that grows a block of rows at a time."""

import numpy as np
from scipy.linalg import lapack

from rbfflow.plugin import Floats, Problem, Solution

_EPSILON = float(np.finfo(np.float64).eps)


def least_squares(problem: Problem, bias: bool, row_weights: Floats | None = None) -> Solution:
    """The smallest W that minimizes Σ v·‖t − Wᵀφ‖², for row weights v.

    The triangular factor of [Φ | T] has Φ's singular values and holds QᵀT beside them, so the
    normal equations, which square the condition number, are never formed.
    """
    rows, units = problem.rows, len(problem.units)
    columns = units + bias
    triangle = np.empty((0, columns + rows.n_classes))
    for block, activations in problem.blocks():
        stacked = np.empty((len(triangle) + len(activations), triangle.shape[1]), order="F")
        stacked[: len(triangle)] = triangle
        added = stacked[len(triangle) :]
        added[:, :units] = activations
        added[:, units:columns] = 1.0
        added[:, columns:] = rows.targets[block]
        if row_weights is not None:
            added *= np.sqrt(row_weights[block])[:, None]
        factors = lapack.dgeqrf(stacked, lwork=64 * stacked.shape[1], overwrite_a=True)[0]
        triangle = np.triu(factors[:columns])
    cutoff = _EPSILON * max(len(rows), columns)
    weights = np.linalg.lstsq(triangle[:, :columns], triangle[:, columns:], rcond=cutoff)[0]
    return Solution(weights[:units], weights[units] if bias else np.zeros(rows.n_classes))
