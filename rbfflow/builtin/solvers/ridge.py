"""Class-balanced ridge regression, tuned on honest outputs."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field
from sklearn.base import BaseEstimator

from rbfflow.plugin import Context, Floats, HeldOut, Ints, Problem, Rows, Solution

PENALTIES = np.logspace(1, -6, 15)

# For rows too few to hold any out.
_UNTUNED_PENALTY = 1e-2
# This many rows of a class place a threshold to about half a point of recall.
_JUDGED_PER_CLASS = 10_000
# Keeps the penalty positive along directions in which units duplicate each other.
_JITTER = 1e-7


@dataclass
class Ridge(BaseEstimator):
    """Class-balanced least squares, with a penalty chosen by exact leave-one-out.

    Minimizes the mean over classes of each class's mean squared error, plus λ·wᵀΩw. Ω is
    (ΦΦᵀ)^½ for the activations Φ among the centers. With one shared width that is Φ itself, and
    the fit is kernel ridge regression on those centers. The bias is not penalized.

    Args:
        penalty: λ. By default, the best of 15 values from 1e-6 to 10 by leave-one-out, or by
            inner folds when the rows are resampled, grouped or ordered in time.
    """

    penalty: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None

    threshold: ClassVar[str] = "gmean"

    def solve(self, problem: Problem, context: Context, start: Solution | None = None) -> Solution:
        rows = problem.rows
        path = RidgePath(problem)
        penalties = PENALTIES if self.penalty is None else np.array([self.penalty])
        if rows.inner_folds is None:
            judged = sample_per_class(rows.y, _JUDGED_PER_CLASS, context.rng)
            y, outputs = rows.y[judged], path.leave_one_out(judged, penalties)
        elif rows.inner_folds:
            y, outputs = _fold_outputs(problem, penalties, context.rng)
        else:
            return path.solution(self.penalty or _UNTUNED_PENALTY)
        best = int(np.argmin(hinge_loss(y, outputs)))
        return path.solution(penalties[best], HeldOut(y, outputs[best]))


class RidgePath:
    """The solutions for every penalty, from one pass over the rows and one eigendecomposition."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._mean, covariance, cross = _moments(problem)
        whitener = _whitener(problem.units.activations(problem.units.centers))
        spectrum, rotation = np.linalg.eigh(whitener.T @ covariance @ whitener)
        self._spectrum = np.maximum(spectrum, 0)
        self._basis = whitener @ rotation
        self._cross = self._basis.T @ cross

    def solution(self, penalty: float, held_out: HeldOut | None = None) -> Solution:
        weights = self._basis @ (self._cross / (self._spectrum + penalty)[:, None])
        return Solution(weights, 1 / weights.shape[1] - self._mean @ weights, held_out)

    def outputs(self, X: Floats, penalties: Floats) -> tuple[Floats, Floats]:
        """Outputs, as (penalties, rows, classes), and leverages per unit of a row's weight."""
        n_classes = self._cross.shape[1]
        shrinkage = 1 / (self._spectrum[:, None] + penalties)
        weights = (shrinkage[:, :, None] * self._cross[:, None]).reshape(len(shrinkage), -1)
        outputs = np.empty((len(X), len(penalties), n_classes))
        leverages = np.empty((len(X), len(penalties)))
        for block, activations in self._problem.units.blocks(X):
            scores = (activations - self._mean) @ self._basis
            outputs[block] = (scores @ weights).reshape(len(scores), -1, n_classes)
            leverages[block] = np.square(scores, out=scores) @ shrinkage
        return outputs.swapaxes(0, 1) + 1 / n_classes, leverages.T + 1

    def leave_one_out(self, index: Ints, penalties: Floats) -> Floats:
        """What each of these rows would score had it been left out: (penalties, rows, classes)."""
        rows = self._problem.rows
        y = rows.y[index]
        targets = np.eye(rows.n_classes)[y]
        outputs, leverages = self.outputs(rows.X[index], penalties)
        slack = np.maximum(1 - leverages * _class_weights(rows)[y], 1e-12)
        return targets - (targets - outputs) / slack[..., None]


def hinge_loss(y: Ints, outputs: Floats) -> Floats:
    """The class-balanced squared hinge of each row's lead over its best rival class.

    `outputs` is of shape (..., rows, classes), and the result of shape (...).
    """
    own = outputs[..., np.arange(len(y)), y]
    rival = np.full_like(own, -np.inf)
    for k in range(outputs.shape[-1]):
        np.maximum(rival, outputs[..., k], out=rival, where=y != k)
    weights = 1 / np.bincount(y)[y]
    return np.maximum(1 - own + rival, 0) ** 2 @ (weights / weights.sum())


def sample_per_class(y: Ints, most: int, rng: np.random.Generator) -> Ints:
    """The positions, in order, of up to `most` random rows of each class."""
    counts = np.bincount(y)
    kept = counts[y] <= most
    for k in np.flatnonzero(counts > most):
        kept[rng.choice(np.flatnonzero(y == k), most, replace=False)] = True
    return np.flatnonzero(kept)


def _fold_outputs(
    problem: Problem, penalties: Floats, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """The classes of the inner folds' held-out rows, and their outputs for every penalty."""
    folds = problem.rows.inner_folds or ()
    y = np.concatenate([fold.held_out.y for fold in folds])
    fold_of = np.repeat(np.arange(len(folds)), [len(fold.held_out) for fold in folds])
    judged = sample_per_class(y, _JUDGED_PER_CLASS, rng)
    outputs = []
    for i, fold in enumerate(folds):
        index = judged[fold_of[judged] == i] - np.searchsorted(fold_of, i)
        path = RidgePath(Problem(fold.train, problem.units))
        outputs.append(path.outputs(fold.held_out.X[index], penalties)[0])
    return y[judged], np.concatenate(outputs, axis=1)


def _class_weights(rows: Rows) -> Floats:
    """The weight of one row of each class, such that all rows sum to one."""
    return 1 / (rows.n_classes * rows.counts)


def _moments(problem: Problem) -> tuple[Floats, Floats, Floats]:
    """The activations' class-balanced mean, covariance, and covariance with the targets."""
    rows, size = problem.rows, len(problem.units)
    roots = np.sqrt(_class_weights(rows))
    gram, cross = np.zeros((size, size)), np.zeros((size, rows.n_classes))
    for block, activations in problem.blocks():
        y = rows.y[block]
        scaled = activations * roots[y, None]
        gram += scaled.T @ scaled
        cross += scaled.T @ np.diag(roots)[y]
    mean = cross.sum(axis=1)
    return mean, gram - np.outer(mean, mean), cross - mean[:, None] / rows.n_classes


def _whitener(among_centers: Floats) -> Floats:
    """A matrix B such that BᵀΩB = I, under which the penalty is a plain sum of squares."""
    vectors, values, _ = np.linalg.svd(among_centers)
    return vectors / np.sqrt(values + _JITTER)
