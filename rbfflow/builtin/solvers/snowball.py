"""The snowball method, as Fu, Wang, Chua and Chu (2002) describe it in their section 1."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, PositiveInt
from sklearn.base import BaseEstimator

from rbfflow.builtin.solvers.lms import descend
from rbfflow.plugin import Context, Ints, Problem, Rows, Solution


@dataclass
class Snowball(BaseEstimator):
    """LMS on the minority alone, then with the other rows added in equal steps.

    Args:
        steps: In how many steps the other rows are added.
        epochs: Passes over the minority alone, and after each step. One is made when going on
            from given weights.
        rate: The learning rate α.
        bias: Whether each output has a constant term.
    """

    steps: PositiveInt = 4
    epochs: PositiveInt = 2
    rate: Annotated[float, Field(gt=0, lt=2)] = 0.3
    bias: bool = False

    thread_safe: ClassVar[bool] = True

    def solve(self, problem: Problem, context: Context, start: Solution | None = None) -> Solution:
        epochs = self._epochs(problem.rows, self.epochs if start is None else 1, context.rng)
        rates = np.full(problem.rows.n_classes, float(self.rate))
        return descend(problem, context, start, epochs, rates, self.bias)

    def _epochs(self, rows: Rows, passes: int, rng: np.random.Generator) -> Iterator[Ints]:
        is_minority = rows.y == rows.counts.argmin()
        minority = np.flatnonzero(is_minority)
        others = rng.permutation(np.flatnonzero(~is_minority))
        for step in range(self.steps + 1):
            admitted = np.concatenate([minority, others[: len(others) * step // self.steps]])
            for _ in range(passes):
                yield rng.permutation(admitted)
