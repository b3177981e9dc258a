"""Centers on random rows."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import PositiveInt
from sklearn.base import BaseEstimator

from rbfflow.builtin.designers.geometry import average_width, distinct_rows
from rbfflow.plugin import Context, Design, Rows, Solver, Units


@dataclass
class Random(BaseEstimator):
    """Centers on random rows, with one width: half the mean distance between them.

    Args:
        units: How many units, at most one for each distinct row.
    """

    units: PositiveInt = 50

    reads_labels: ClassVar[bool] = False
    thread_safe: ClassVar[bool] = True

    def design(self, rows: Rows, solver: Solver, context: Context) -> Design:
        centers = rows.X[distinct_rows(rows.X, self.units, context.rng)]
        return Design(Units(centers, np.full(len(centers), average_width(centers, rows.X))))
