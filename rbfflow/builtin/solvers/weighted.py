"""The class-weighted solver of Fu, Wang, Chua and Chu (2002), equations 10 to 17."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveFloat
from sklearn.base import BaseEstimator

from rbfflow.builtin.solvers.svd import least_squares
from rbfflow.plugin import Context, Floats, InputError, Problem, Rows, Solution, unknown


@dataclass
class Weighted(BaseEstimator):
    """Least squares in which every class counts the same, or as much as its given cost.

    Each row of Φ and T, of class i, is multiplied by √(N/Nᵢ); then W = Φ⁺T.

    Args:
        costs: What an error costs on a row of each class, in place of N/Nᵢ. Either by label,
            as {"fraud":10} with 1 for the rest, or a list in the order of the model's classes.
        bias: Whether each output has a constant term. The 2002 network has one.
    """

    costs: dict[Any, PositiveFloat] | list[PositiveFloat] | None = None
    bias: bool = True

    thread_safe: ClassVar[bool] = True

    def solve(self, problem: Problem, context: Context, start: Solution | None = None) -> Solution:
        return least_squares(problem, self.bias, self._row_weights(problem.rows))

    def _row_weights(self, rows: Rows) -> Floats:
        if self.costs is None:
            return rows.weights
        costs = _in_order(self.costs, rows.classes) if isinstance(self.costs, dict) else self.costs
        if len(costs) != rows.n_classes:
            raise InputError(
                f"The solver 'weighted' has {len(costs)} costs for {rows.n_classes} classes. "
                'Give one for each class, or name them, as in costs={"fraud":10}.'
            )
        by_row = np.asarray(costs, dtype=float)[rows.y]
        return by_row if rows.sample_weight is None else by_row * rows.sample_weight


def _in_order(costs: dict[Any, float], classes: tuple[str, ...]) -> list[float]:
    # The classes of a target of whole floats are named as integers.
    by_label = {
        str(label).removesuffix(".0") if isinstance(label, float) else str(label): cost
        for label, cost in costs.items()
    }
    for label in by_label:
        if label not in classes:
            raise unknown("class in the costs of the solver 'weighted':", label, classes)
    return [by_label.get(label, 1.0) for label in classes]
