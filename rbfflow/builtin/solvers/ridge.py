"""Class-balanced ridge regression, with its penalty tuned on held-out outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field
from scipy.linalg import cholesky, eigh, solve_triangular
from scipy.optimize import nnls
from sklearn.base import BaseEstimator

from rbfflow.plugin import (
    Bools,
    Context,
    Floats,
    HeldOut,
    InnerFold,
    Ints,
    Problem,
    Rows,
    Solution,
    Units,
    balanced_sample,
    balanced_weights,
    parallel_map,
)

PENALTIES = np.logspace(1, -6, 15)
# Fewer, as with bounded weights each takes a fit of its own.
_BOUNDED_PENALTIES = np.logspace(-0.5, -4.5, 5)

# For rows too few to hold any out.
_UNTUNED_PENALTY = 1e-2
# Between two classes, this many rows place a threshold to about half a point of recall.
_JUDGED_ROWS = 10_000
# Classes × penalties × rows. With hundreds of classes, a sample of the rows chooses the penalty.
_MAX_OUTPUTS = 10_000_000
# Keeps the penalty positive along directions in which units duplicate each other.
_JITTER = 1e-7
_BLOCK_ROWS = 4096


@dataclass
class Ridge(BaseEstimator):
    """Class-balanced least squares, with a penalty chosen by exact leave-one-out.

    Minimizes the mean over classes of each class's (weighted) mean squared error, plus λ·wᵀΩw. Ω is
    (ΦΦᵀ)^½ for the activations Φ among the centers. With one shared width that is Φ itself, and
    the fit is kernel ridge regression on those centers. The bias is not penalized.

    Under monotonic constraints the weights are bounded in sign, and 5 penalties are tried.

    Args:
        penalty: λ. By default, the best of 15 values from 1e-6 to 10 by leave-one-out, or by
            inner folds when the rows are resampled, grouped or ordered in time.
    """

    penalty: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None

    threshold: ClassVar[str] = "gmean"
    thread_safe: ClassVar[bool] = True
    keeps_constraints: ClassVar[bool] = True

    @property
    def defers(self) -> bool:
        """Whether a designer may fit the weights itself: not if a subclass has its own `solve`."""
        return type(self).solve is Ridge.solve

    def solve(self, problem: Problem, context: Context, start: Solution | None = None) -> Solution:
        size = max(_JUDGED_ROWS, 20 * problem.rows.n_classes)
        judged = balanced_sample(held_out_classes(problem.rows), size, context.rng)
        return fit_ridge(problem, self.penalty, judged)


def fit_ridge(
    problem: Problem, penalty: float | None, judged: Ints | None = None, balance: float = 1.0
) -> Solution:
    """Solve with the given penalty, or else the best, and attach the held-out outputs.

    Args:
        judged: Ascending positions in `held_out_classes` of the rows to hold out, if not all.
        balance: A class of Nᵢ rows weighs Nᵢ^(1 − balance), which its rows share by their weights.
    """
    most = _MAX_OUTPUTS // (problem.rows.n_classes * len(PENALTIES))
    every = np.arange(len(held_out_classes(problem.rows))) if judged is None else judged
    if penalty is None and len(every) > most:
        some = np.sort(np.random.default_rng(0).choice(every, most, replace=False))
        penalty = _tuned(problem, None, some, balance)[0]
    return _tuned(problem, penalty, judged, balance)[1]


def _tuned(
    problem: Problem, penalty: float | None, judged: Ints | None, balance: float
) -> tuple[float | None, Solution]:
    rows = problem.rows
    penalties = _BOUNDED_PENALTIES if rows.directions else PENALTIES
    if penalty is not None or (rows.inner_folds is not None and not rows.inner_folds):
        penalties = np.array([penalty or _UNTUNED_PENALTY])
    path = _path(problem, penalties, balance)
    if rows.inner_folds is None:
        y, outputs = path.leave_one_out(judged)
    elif rows.inner_folds:
        y, outputs = _fold_outputs(rows.inner_folds, problem.units, judged, penalties, balance)
    else:
        return penalty, path.solution(penalties[0])
    weights = held_out_weights(rows)
    if weights is not None and judged is not None:
        weights = weights[judged]
    best = int(np.argmin(hinge_loss(y, outputs, weights)))
    held_out = HeldOut(y, outputs[:, best].T.copy(), weights)
    return penalties[best], path.solution(penalties[best], held_out)


def _path(problem: Problem, penalties: Floats, balance: float) -> "_RidgePath":
    return (_BoundedPath if problem.rows.directions else _RidgePath)(problem, penalties, balance)


class _RidgePath:
    """The solutions for every penalty, from one pass over the rows and one eigendecomposition."""

    def __init__(self, problem: Problem, penalties: Floats, balance: float) -> None:
        self._problem, self._penalties = problem, penalties
        counts, omega = problem.rows.counts, _roughness(problem.units)
        self._prior = counts ** (1 - balance) / (counts ** (1 - balance)).sum()
        self._row_weight = self._prior / problem.rows.totals
        gram, cross = _products(problem, self._row_weight, penalties.min() * omega)
        self._mean = cross.sum(axis=1)
        covariance = gram - np.outer(self._mean, self._mean)
        self._factorize(covariance, cross - np.outer(self._mean, self._prior), omega)

    def _factorize(self, covariance: Floats, cross: Floats, omega: Floats) -> None:
        spectrum, self._basis = eigh(covariance, omega, check_finite=False)
        self._spectrum = np.maximum(spectrum, 0)
        self._cross = self._basis.T @ cross

    def solution(self, penalty: float, held_out: HeldOut | None = None) -> Solution:
        weights = self._basis @ (self._cross / (self._spectrum + penalty)[:, None])
        return Solution(weights, self._prior - self._mean @ weights, held_out)

    def outputs(self, problem: Problem) -> tuple[Floats, Floats]:
        """Return outputs as (classes, penalties, rows), and leverages per unit of row weight."""
        shrinkage = 1 / (self._spectrum + self._penalties[:, None])
        weights = self._cross.T[:, None] * shrinkage
        outputs = np.empty((*weights.shape[:2], len(problem.rows)))
        leverages = np.empty(outputs.shape[1:])
        for block, activations in problem.blocks():
            typed = partial(np.asarray, dtype=activations.dtype)
            scores = typed(self._basis.T) @ (activations - typed(self._mean)).T
            outputs[..., block] = np.tensordot(typed(weights), scores, 1)
            leverages[:, block] = typed(shrinkage) @ np.square(scores, out=scores)
        outputs += self._prior[:, None, None]
        return outputs, leverages + 1

    def leave_one_out(self, judged: Ints | None) -> tuple[Ints, Floats]:
        """Return these rows' classes, and the outputs that each would get if it were left out."""
        problem = self._problem
        if judged is not None and len(judged) < len(problem.rows):
            problem = Problem(problem.rows.take(judged), problem.units)
        y, targets = problem.rows.y, np.ascontiguousarray(problem.rows.targets.T)[:, None]
        outputs, leverages = self.outputs(problem)
        if problem.rows.sample_weight is not None:
            leverages *= problem.rows.sample_weight
        outputs -= targets
        outputs /= np.maximum(1 - leverages * self._row_weight[y], 1e-12)
        return y, np.add(outputs, targets, out=outputs)


class _BoundedPath(_RidgePath):
    """The solutions whose weights keep the monotonic constraints, between two classes.

    Leave-one-out takes the weights that are held at zero to stay there, and so is approximate.
    """

    def _factorize(self, covariance: Floats, cross: Floats, omega: Floats) -> None:
        problem = self._problem
        least, most = problem.units.weight_bounds(problem.rows.column_directions)
        signs = np.isinf(most) * 1.0 - np.isinf(least)
        self._fits = {}
        for penalty in self._penalties:
            matrix = covariance + penalty * omega
            weights = _bounded_solve(matrix, cross[:, 1], signs, (signs == 0) & (least < most))
            used = np.flatnonzero(weights)
            root = np.linalg.cholesky(matrix[np.ix_(used, used)])
            whitener = solve_triangular(root, np.eye(len(weights))[used], lower=True)
            self._fits[penalty] = weights, whitener

    def solution(self, penalty: float, held_out: HeldOut | None = None) -> Solution:
        weights = np.outer(self._fits[penalty][0], [-1, 1])
        return Solution(weights, self._prior - self._mean @ weights, held_out)

    def outputs(self, problem: Problem) -> tuple[Floats, Floats]:
        scores, leverages = np.empty((2, len(self._penalties), len(problem.rows)))
        for block, activations in problem.blocks():
            centered = activations - self._mean
            # Leverages need few digits, and take most of the time.
            coarse = centered.astype(np.float32)
            for step, (weights, whitener) in enumerate(self._fits.values()):
                whitened = coarse @ whitener.T.astype(np.float32)
                scores[step, block] = centered @ weights
                leverages[step, block] = 1 + np.einsum("ij,ij->i", whitened, whitened)
        return np.multiply.outer([-1, 1], scores) + self._prior[:, None, None], leverages


def _bounded_solve(matrix: Floats, cross: Floats, signs: Floats, free: Bools) -> Floats:
    """Minimize wᵀMw − 2·wᵀcross, where each weight has its sign, is free, or else is zero."""
    order, first = np.append(np.flatnonzero(free), np.flatnonzero(signs)), int(free.sum())
    root = cholesky(matrix[np.ix_(order, order)], check_finite=False)
    target, bounded = solve_triangular(root, cross[order], trans="T"), order[first:]
    weights = np.zeros(len(cross))
    # The free weights come first, so they can zero their rows of the triangle whatever the rest.
    if len(bounded):
        sizes = nnls(root[first:, first:] * signs[bounded], target[first:], maxiter=30 * len(order))
        weights[bounded] = sizes[0] * signs[bounded]
    rest = target[:first] - root[:first, first:] @ weights[bounded]
    weights[free] = solve_triangular(root[:first, :first], rest)
    return weights


def held_out_classes(rows: Rows) -> Ints:
    """Return the classes of the rows that can be held out: all, or those of the inner folds."""
    if rows.inner_folds is None:
        return rows.y
    return np.concatenate([rows.y[:0], *(fold.held_out.y for fold in rows.inner_folds)])


def held_out_weights(rows: Rows) -> Floats | None:
    """Return the `sample_weight` of the rows of `held_out_classes`."""
    parts = [rows] if rows.inner_folds is None else [fold.held_out for fold in rows.inner_folds]
    weights = [part.sample_weight for part in parts if part.sample_weight is not None]
    return np.concatenate(weights) if weights else None


def margins(y: Ints, outputs: Floats) -> Floats:
    """Return how far each row's own class is above its best rival, from (classes, ..., rows)."""
    if len(outputs) == 2:
        return (outputs[1] - outputs[0]) * (2 * y - 1)
    own, rival = np.empty_like(outputs[0]), np.full_like(outputs[0], -np.inf)
    for k, output in enumerate(outputs):
        np.copyto(own, output, where=y == k)
        np.maximum(rival, output, out=rival, where=y != k)
    return own - rival


def hinge_loss(y: Ints, outputs: Floats, sample_weight: Floats | None = None) -> Floats:
    """Return the class-balanced squared hinge loss of outputs of shape (classes, ..., rows)."""
    return np.maximum(1 - margins(y, outputs), 0) ** 2 @ balanced_weights(y, sample_weight)


def _fold_outputs(
    folds: Sequence[InnerFold], units: Units, judged: Ints | None, penalties: Floats, balance: float
) -> tuple[Ints, Floats]:
    """Return the classes of the inner folds' held-out rows, and their outputs at each penalty."""
    y, outputs, start = [], [], 0
    for fold in folds:
        held_out, end = fold.held_out, start + len(fold.held_out)
        if judged is not None:
            held_out = held_out.take(judged[(start <= judged) & (judged < end)] - start)
        path = _path(Problem(fold.train, units), penalties, balance)
        outputs.append(path.outputs(Problem(held_out, units))[0])
        y.append(held_out.y)
        start = end
    return np.concatenate(y), np.concatenate(outputs, axis=-1)


def _products(problem: Problem, row_weight: Floats, least_penalty: Floats) -> tuple[Floats, Floats]:
    """Compute ΦᵀVΦ and ΦᵀVT, where V holds the weight of each row's class times its own.

    Each block is of one class, so that weight is a single factor. Blocks are multiplied in float32
    if the penalty is large in every direction beside the rounding, and summed in float64.
    """
    rows, units, known = problem.rows, problem.units, problem.known_activations
    many = units.is_large_job(len(rows))
    coarse = many and np.linalg.eigvalsh(least_penalty)[0] > 10 * units.float32_error.max()
    dtype = np.float32 if coarse else np.float64

    def multiply(block: Ints) -> tuple[int, Floats, Floats]:
        phi = units.activations(rows.X.take(block, 0), dtype) if known is None else known[block]
        phi = phi.astype(dtype, copy=False)
        roots: Floats = np.ones(len(phi), dtype)
        if rows.sample_weight is not None:
            roots = np.sqrt(rows.sample_weight[block]).astype(dtype)
            phi *= roots[:, None]
        return rows.y[block[0]], phi.T @ phi, roots @ phi

    classes = [np.flatnonzero(rows.y == k) for k in range(rows.n_classes)]
    blocks = [c[i : i + _BLOCK_ROWS] for c in classes for i in range(0, len(c), _BLOCK_ROWS)]
    gram, cross = np.zeros((len(units), len(units))), np.zeros((len(units), rows.n_classes))
    with parallel_map(many) as mapped:
        for k, products, sums in mapped(multiply, blocks):
            gram += row_weight[k] * products
            cross[:, k] += row_weight[k] * sums
    return gram, cross


def _roughness(units: Units) -> Floats:
    """Compute Ω, the penalty's matrix, with enough on its diagonal to outweigh any rounding."""
    omega = units.activations(units.centers)
    if units.ramps or (units.widths != units.widths[0]).any():
        vectors, values, _ = np.linalg.svd(omega)
        omega = vectors * values @ vectors.T
    return omega + _JITTER * (1 + units.float32_error.sum()) * np.eye(len(units))
