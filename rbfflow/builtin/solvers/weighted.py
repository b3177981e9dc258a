"""The class-weighted solver of Fu, Wang, Chua and Chu (2002), equations 10 to 17."""

from dataclasses import dataclass

import numpy as np
from pydantic import PositiveFloat
from sklearn.base import BaseEstimator

from rbfflow.builtin.solvers.least_squares import least_squares
from rbfflow.plugin import Context, Floats, InputError, Problem, Rows, Solution


@dataclass
class Weighted(BaseEstimator):
    """Least squares in which every class counts the same, or as much as its given cost.

    Each row of Φ and T, of class i, is multiplied by √(N/Nᵢ); then W = Φ⁺T.

    Args:
        costs: What an error costs on a row of each class, in place of N/Nᵢ: one number a class,
            in the order of the sorted labels, such as [1, 10].
        bias: Whether each output has a constant term. The 2002 network has one.
    """

    costs: list[PositiveFloat] | None = None
    bias: bool = True

    def solve(self, problem: Problem, context: Context, start: Solution | None = None) -> Solution:
        return least_squares(problem, self.bias, self._row_weights(problem.rows))

    def _row_weights(self, rows: Rows) -> Floats:
        if self.costs is None:
            return rows.weights
        if len(self.costs) != rows.n_classes:
            raise InputError(
                f"The solver 'weighted' has {len(self.costs)} costs for {rows.n_classes} classes. "
                "Give one for each class, in the order of the sorted labels."
            )
        return np.asarray(self.costs, dtype=float)[rows.y]
