"""Forward selection, after Chen, Cowan and Grant (1991) and Hong, Chen and Harris (2007)."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt
from sklearn.base import BaseEstimator

from rbfflow.builtin.designers.geometry import average_width, within_limit
from rbfflow.plugin import Context, Design, Floats, InnerFold, Rows, Solver, Units, balanced_sample


@dataclass(frozen=True, eq=False)
class _Step:
    """A candidate that was selected, and each row's squared leave-one-out error once it is in."""

    candidate: int
    errors: Floats


@dataclass
class OLS(BaseEstimator):
    """Orthogonal least squares: add the unit that helps most, one at a time, for a small network.

    A unit is judged by the class-balanced squared error of exact leave-one-out. Where rows are
    not independent, inner folds say when to stop.

    Args:
        units: The most units.
        width: Every unit's width, as a multiple of half the mean distance between rows.
        penalty: λ, the ridge on the weight of each orthogonalized unit.
        tolerance: Selection stops when a unit lowers the error by less than this share of it.
        candidates: How many rows are tried as centers, drawn equally from the classes.
        sample: The most rows to select on, as a matrix of rows × candidates is held.
    """

    units: PositiveInt = 30
    width: PositiveFloat = 2.0
    penalty: PositiveFloat = 0.1
    tolerance: Annotated[float, Field(ge=0, lt=1)] = 0.01
    candidates: PositiveInt = 200
    sample: PositiveInt = 10_000

    thread_safe: ClassVar[bool] = True

    def design(self, rows: Rows, solver: Solver, context: Context) -> Design:
        rows = within_limit(rows, self.sample, "ols", context.rng)
        pool = self._candidates(rows, context.rng)
        steps = select(
            pool.activations(rows.X), rows.targets, _unit_mean(rows.weights), self.penalty
        )
        judges = [self._held_out_errors(fold, context.rng) for fold in rows.inner_folds or ()]
        chosen: list[int] = []
        last = np.inf
        for step, *judged in islice(zip(steps, *judges, strict=False), self.units):
            error = float(
                np.mean(judged) if judged else np.average(step.errors, weights=rows.weights)
            )
            if error >= last * (1 - self.tolerance):
                break
            chosen.append(step.candidate)
            last = error
            context.report(len(chosen), squared_error=error, units=len(chosen))
        return Design(Units(pool.centers[chosen], pool.widths[chosen]))

    def _candidates(self, rows: Rows, rng: np.random.Generator) -> Units:
        centers = rows.X[balanced_sample(rows.y, self.candidates, rng)]
        return Units(centers, np.full(len(centers), self.width * average_width(centers, rows.X)))

    def _held_out_errors(self, fold: InnerFold, rng: np.random.Generator) -> Iterator[float]:
        """Yield the error on a fold's held-out rows after each step of selection on its others."""
        train = fold.train.take(balanced_sample(fold.train.y, self.sample, rng))
        held_out = fold.held_out.take(balanced_sample(fold.held_out.y, self.sample, rng))
        activations = self._candidates(train, rng).activations(np.vstack([train.X, held_out.X]))
        # Rows of no weight are predicted at each step, and have no say in it.
        weights = np.concatenate([_unit_mean(train.weights), np.zeros(len(held_out))])
        targets = np.vstack([train.targets, held_out.targets])
        for step in select(activations, targets, weights, self.penalty):
            yield float(np.average(step.errors[len(train) :], weights=held_out.weights))


def select(activations: Floats, targets: Floats, v: Floats, penalty: float) -> Iterator[_Step]:
    """Yield the columns of `activations` in order of merit, after a bias, under row weights v.

    A candidate q, orthogonal to those before it, has κ = Σvq² + λ and weight g = Σvqe/κ. It leaves
    residuals e − gq and slack η − vq²/κ, and a row's leave-one-out error is their quotient.
    """
    Q = activations - np.average(activations, axis=0, weights=v)
    residuals = targets - np.average(targets, axis=0, weights=v)
    slack = 1 - v / v.sum()
    taken = np.zeros(Q.shape[1], dtype=bool)
    while not taken.all():
        squares = Q * Q
        norms = v @ squares
        gains = Q.T @ (v[:, None] * residuals) / (norms + penalty)[:, None]
        slacks = slack[:, None] - v[:, None] * squares / (norms + penalty)
        errors = squares * (gains**2).sum(axis=1) - Q * (residuals @ (2 * gains.T))
        errors += (residuals**2).sum(axis=1)[:, None]
        errors /= np.maximum(slacks, 1e-12) ** 2
        best = int(np.where(taken, np.inf, v @ errors).argmin())
        yield _Step(best, errors[:, best].copy())
        q, slack, taken[best] = Q[:, best].copy(), slacks[:, best], True
        residuals = residuals - np.outer(q, gains[best])
        if norms[best] > 1e-20:
            Q -= np.outer(q, (v * q) @ Q / norms[best])


def _unit_mean(weights: Floats) -> Floats:
    return weights / weights.mean()
