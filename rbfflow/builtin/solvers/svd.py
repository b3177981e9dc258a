"""The global solver of Pérez-Godoy et al. (2014)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.linalg import lapack
from sklearn.base import BaseEstimator

from rbfflow.plugin import Context, Floats, Problem, Solution

_EPSILON = float(np.finfo(np.float64).eps)


@dataclass
class SVD(BaseEstimator):
    """Plain least squares by the pseudo-inverse, with no regard for class sizes.

    W = Φ⁺T, with singular values under eps·max(N, m)·s_max dropped.

    Args:
        bias: Whether each output has a constant term. The 2014 network has none.
    """

    bias: bool = False

    thread_safe: ClassVar[bool] = True

    def solve(self, problem: Problem, context: Context, start: Solution | None = None) -> Solution:
        return least_squares(problem, self.bias, problem.rows.sample_weight)


def least_squares(problem: Problem, bias: bool, row_weights: Floats | None = None) -> Solution:
    """Find the smallest W that minimizes Σ v·‖t − Wᵀφ‖², for row weights v.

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
