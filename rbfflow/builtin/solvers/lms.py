"""The local solver of Pérez-Godoy et al. (2014)."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt
from sklearn.base import BaseEstimator

from rbfflow.builtin.solvers.descent import descend
from rbfflow.plugin import Context, Problem, Solution


@dataclass
class LMS(BaseEstimator):
    """Least mean squares: each row in turn corrects the weights of the units near it.

    e = t − Wᵀφ, then W += α·φeᵀ / max(‖φ‖, ‖φ‖²). KEEL divides by ‖φ‖, which diverges when many
    units respond, and the textbook by ‖φ‖², which explodes when none does.

    Args:
        rate: The learning rate α.
        epochs: Passes over the shuffled rows. One is made when going on from given weights.
        balanced: Whether a row's rate falls in proportion to the size of its class.
        bias: Whether each output has a constant term. The 2014 network has none.
    """

    rate: Annotated[float, Field(gt=0, lt=2)] = 0.3
    epochs: PositiveInt = 10
    balanced: bool = False
    bias: bool = False

    def solve(self, problem: Problem, context: Context, start: Solution | None = None) -> Solution:
        rows = problem.rows
        rates = np.full(rows.n_classes, float(self.rate))
        if self.balanced:
            rates *= rows.totals.min() / rows.totals
        passes = self.epochs if start is None else 1
        epochs = (context.rng.permutation(len(rows)) for _ in range(passes))
        return descend(problem, context, start, epochs, rates, self.bias)
