"""The global solver of Pérez-Godoy et al. (2014)."""

from dataclasses import dataclass

from sklearn.base import BaseEstimator

from rbfflow.builtin.solvers.least_squares import least_squares
from rbfflow.plugin import Context, Problem, Solution


@dataclass
class SVD(BaseEstimator):
    """Plain least squares by the pseudo-inverse, with no regard for class sizes.

    W = Φ⁺T, with singular values under eps·max(N, m)·s_max dropped.

    Args:
        bias: Whether each output has a constant term. The 2014 network has none.
    """

    bias: bool = False

    def solve(self, problem: Problem, context: Context, start: Solution | None = None) -> Solution:
        return least_squares(problem, self.bias)
