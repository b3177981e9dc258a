"""A solver."""

from dataclasses import dataclass

import numpy as np
from pydantic import PositiveFloat
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression

from rbfflow.plugin import Context, Problem, Solution


@dataclass
class Logistic(BaseEstimator):
    """Logistic regression on the activations, with every class counting the same.

    Args:
        penalty: The strength of the penalty on squared weights.
    """

    penalty: PositiveFloat = 0.1

    def solve(self, problem: Problem, context: Context, start: Solution | None = None) -> Solution:
        regression = LogisticRegression(C=1 / self.penalty, max_iter=1000)
        # These weights balance the classes, and follow any that the user gave the rows.
        rows = problem.rows
        regression.fit(problem.activations(), rows.y, rows.weights / rows.n_classes)
        weights, bias = regression.coef_.T, regression.intercept_
        if rows.n_classes == 2:
            # scikit-learn fits one output for two classes, and a network has one for each.
            halves = np.array([-0.5, 0.5])
            weights, bias = weights * halves, bias * halves
        return Solution(weights, bias)
