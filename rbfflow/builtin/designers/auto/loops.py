"""The inner loops of growth, compiled. Importing this module loads numba.

A grown unit reads two or three features out of hundreds, which matrix products cannot exploit.
Units come as `cells`: unit u owns positions starts[u] to starts[u + 1] of the features, centers,
precisions (1/d²) and sides. Tables are float32, with the rows on the last axis. Rows are indexed
without a sign, as the check for a negative index would keep a loop from being vectorized.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from rbfflow.builtin.compiled import compiled
from rbfflow.plugin import Floats, Ints

# Parents are scored this many at once, a constant so that their loop becomes a few instructions.
PARENTS = 32

Cells = tuple[Ints, Ints, Floats, Floats, Ints]
# Features, targets and row weights.
_Arrays = tuple[Floats, Floats, Floats]

_F = TypeVar("_F", bound=Callable[..., Any])
_f32 = np.float32
# That of a width of 0.007.
_HIGHEST_PRECISION = 20_000


def _compiled(function: _F) -> _F:
    """Compile a loop with its sums free to be reordered, and so to be vectorized.

    A loop that writes to an array has a scalar twin, which runs when the arrays happen to lie close
    in memory. So that both round alike, no such loop holds a sum, and divisions stay exact.
    """
    return compiled(function, fastmath={"reassoc", "contract", "nsz", "nnan"})


@_compiled
def _decay(x: np.float32) -> np.float32:
    """Compute exp(−x) for x > −1 as a Taylor series in x/32 squared five times, which vectorizes.

    For positive x it is off by under 1e-5. The floor keeps products of activations from being
    subnormal, and so slow.
    """
    t = min(x, _f32(18)) * _f32(-1 / 32)
    y = _f32(1) + t * (_f32(1) + t * (_f32(1 / 2) + t * _f32(1 / 6)))
    for _ in range(5):
        y *= y
    return y


@_compiled
def _gap(value: np.float32, center: np.float32, side: np.float32) -> np.float32:
    """Return how far a value is from a center, which is nothing on a one-sided cell's flat side."""
    gap = value - center
    # Asking for the side first lets the compiler give bells a loop without the rest of the test.
    return _f32(0) if side and gap * side > 0 else gap


@_compiled
def activate(X: Floats, first: int, cells: Cells, out: Floats) -> None:
    """Fill `out`, of shape (units, rows), with the activations of the rows from `first` on."""
    starts, features, centers, precisions, sides = cells
    rows, offset = out.shape[1], np.uint64(first)
    for unit in range(len(out)):
        for i in range(rows):
            out[unit, i] = 0
        for cell in range(starts[unit], starts[unit + 1]):
            feature, center, precision = features[cell], centers[cell], precisions[cell]
            side = _f32(sides[cell])
            for i in range(rows):
                gap = _gap(X[feature, offset + np.uint64(i)], center, side)
                out[unit, i] += precision * gap * gap
        for i in range(rows):
            out[unit, i] = _decay(out[unit, i])


@_compiled
def softmax(logits: Floats) -> None:
    """Turn logits of shape (outputs, rows) into probabilities. A lone output's rival is zero."""
    outputs, rows = logits.shape
    top, total = np.zeros(rows, _f32), np.zeros(rows, _f32)
    for k in range(outputs):
        for i in range(rows):
            top[i] = logits[k, i] if outputs > 1 and k == 0 else max(top[i], logits[k, i])
    if outputs == 1:
        for i in range(rows):
            total[i] = _decay(top[i])
    for k in range(outputs):
        for i in range(rows):
            logits[k, i] = _decay(top[i] - logits[k, i])
            total[i] += logits[k, i]
    for k in range(outputs):
        for i in range(rows):
            logits[k, i] /= total[i]


@_compiled
def _errors(sample: _Arrays, first: int, weights: Floats, activations: Floats) -> Floats:
    """Compute the weighted log loss's slope in each logit, of shape (outputs, rows)."""
    (_, targets, row_weights), (units, outputs) = sample, weights.shape
    rows, offset = activations.shape[1], np.uint64(first)
    errors = np.zeros((outputs, rows), _f32)
    for unit in range(units):
        for k in range(outputs):
            weight = weights[unit, k]
            for i in range(rows):
                errors[k, i] += weight * activations[unit, i]
    softmax(errors)
    for k in range(outputs):
        for i in range(rows):
            row = offset + np.uint64(i)
            errors[k, i] = (errors[k, i] - targets[k, row]) * row_weights[row]
    return errors


@_compiled
def gradient(
    sample: _Arrays, first: int, cells: Cells, weights: Floats, activations: Floats, out: Floats
) -> None:
    """Write into `out` the log loss's slope in the centers, the log-precisions and the weights.

    It is over as many rows from `first` on as `activations`, which is overwritten, has room for.
    """
    X, (starts, features, centers, precisions, sides) = sample[0], cells
    (units, outputs), rows, offset = weights.shape, activations.shape[1], np.uint64(first)
    activate(X, first, cells, activations)
    errors, pull = _errors(sample, first, weights, activations), np.empty(rows, _f32)
    for unit in range(units):
        for k in range(outputs):
            weight, total = weights[unit, k], _f32(0)
            for i in range(rows):
                total += errors[k, i] * activations[unit, i]
            for i in range(rows):
                product = errors[k, i] * activations[unit, i]
                pull[i] = weight * product + (pull[i] if k else _f32(0))
            out[2 * len(centers) + unit * outputs + k] = total
        for cell in range(starts[unit], starts[unit + 1]):
            feature, center, linear, square = features[cell], centers[cell], _f32(0), _f32(0)
            side = _f32(sides[cell])
            for i in range(rows):
                gap = _gap(X[feature, offset + np.uint64(i)], center, side)
                linear += pull[i] * gap
                square += pull[i] * gap * gap
            out[cell] = 2 * precisions[cell] * linear
            out[len(centers) + cell] = -precisions[cell] * square


@_compiled
def descend(
    sample: _Arrays,
    firsts: Ints,
    rates: Floats,
    cells: Cells,
    weights: Floats,
    signs: Ints,
    activations: Floats,
    penalty: float,
    fixed: int,
) -> None:
    """Move the cells and weights in place by Adam, a step for each batch's first row and rate.

    The penalty is on the squared weights, but for the first unit's, against the loss of all rows.
    The first `fixed` units stay as they are. A weight stops at zero before it would go against its
    unit's entry in `signs`.
    """
    starts, _, centers, precisions, _ = cells
    count, flat = len(centers), weights.reshape(-1)
    size, scale = 2 * count + len(flat), _f32(sample[0].shape[1] / activations.shape[1])
    move, mean, variance = np.zeros(size, _f32), np.zeros(size, _f32), np.zeros(size, _f32)
    for step in range(len(firsts)):
        gradient(sample, firsts[step], cells, weights, activations, move)
        for j in range(weights.shape[1], len(flat)):
            move[2 * count + j] += _f32(penalty) / scale * flat[j]
        for j in range(starts[fixed]):
            move[j] = move[count + j] = 0
        for j in range(fixed * weights.shape[1]):
            move[2 * count + j] = 0
        rate = _f32(rates[step] * (1 - 0.99 ** (step + 1)) ** 0.5 / (1 - 0.9 ** (step + 1)))
        for j in range(size):
            slope = scale * move[j]
            mean[j] += _f32(0.1) * (slope - mean[j])
            variance[j] += _f32(0.01) * (slope * slope - variance[j])
            move[j] = rate * mean[j] / (np.sqrt(variance[j]) + _f32(1e-3))
        for j in range(count):
            # A center moves in proportion to its width.
            centers[j] -= move[j] / (_f32(2) * np.sqrt(max(precisions[j], _f32(1))))
            factor = _decay(move[count + j])
            precisions[j] = min(precisions[j] * factor, _f32(_HIGHEST_PRECISION))
        for j in range(len(flat)):
            flat[j] -= move[2 * count + j]
        for unit in range(len(signs)):
            if signs[unit] * weights[unit, 0] < 0:
                weights[unit, 0] = 0


@_compiled
def masses(activations: Floats, curvature: Floats) -> Floats:
    """Sum φ²·curvature over the rows, for each unit."""
    sums = np.empty(len(activations), _f32)
    for unit in range(len(activations)):
        total = _f32(0)
        for i in range(len(curvature)):
            total += activations[unit, i] * activations[unit, i] * curvature[i]
        sums[unit] = total
    return sums


@_compiled
def digitize(X: Floats, edges: Floats, out: Ints) -> None:
    """Add to `out` the number of its feature's edges that each value is above."""
    for feature in range(len(X)):
        for edge in edges[feature]:
            for i in range(X.shape[1]):
                out[feature, i] += X[feature, i] > edge


@_compiled
def histograms(
    bins: Ints,
    first: int,
    features: Ints,
    usual: Ints,
    fit: tuple[Floats, Floats, Floats],
    parents: Ints,
    outputs: Ints,
    out: Floats,
) -> Floats:
    """Sum φ·residual and φ²·curvature for each parent, by bin of each feature, and return totals.

    `out` is (features, bins, 2·PARENTS). A feature's `usual` bin is skipped, to be had as what
    the others leave of the totals.
    """
    activations, residuals, curvature = fit
    terms, totals = np.zeros((64, 2 * PARENTS), _f32), np.zeros(2 * PARENTS, _f32)
    for start in range(0, len(curvature), len(terms)):
        rows, offset = min(len(terms), len(curvature) - start), np.uint64(start)
        for lane in range(len(parents)):
            parent, output = parents[lane], outputs[lane]
            for i in range(rows):
                row = offset + np.uint64(i)
                terms[i, lane] = activations[parent, row] * residuals[output, row]
                terms[i, PARENTS + lane] = activations[parent, row] ** 2 * curvature[row]
        for i in range(rows):
            for lane in range(2 * PARENTS):
                totals[lane] += terms[i, lane]
        for j in range(len(features)):
            feature = features[j]
            skipped = usual[feature]
            for i in range(rows):
                found = bins[feature, np.uint64(first + start + i)]
                if found != skipped:
                    for lane in range(2 * PARENTS):
                        out[j, found, lane] += terms[i, lane]
    return totals


@_compiled
def select(
    gram: Floats,
    pulls: Floats,
    favor: Floats,
    signs: Ints,
    penalty: float,
    count: int,
    least_gain: float,
) -> Ints:
    """Select up to `count` candidates forward under a quadratic loss, by a pivoted Cholesky.

    A candidate gains nothing from a pull against its entry in `signs`. `pulls` and `favor` are
    overwritten.
    """
    size = len(gram)
    chosen, factor = np.empty(count, np.int64), np.empty((count, size), gram.dtype)
    unexplained = np.empty(size, gram.dtype)
    for j in range(size):
        unexplained[j] = gram[j, j]
    for turn in range(count):
        best, most = -1, least_gain
        for j in range(size):
            gain = 1e-12
            for k in range(pulls.shape[1]):
                gain += pulls[j, k] ** 2 * (signs[j] * pulls[j, k] >= 0)
            gain *= favor[j] / (max(unexplained[j], 0) + penalty)
            if gain > most:
                best, most = j, gain
        if best < 0:
            return chosen[:turn]
        chosen[turn], favor[best] = best, 0
        column, root = factor[turn], np.sqrt(max(unexplained[best], 0) + penalty)
        for j in range(size):
            column[j] = gram[best, j]
        for earlier in range(turn):
            overlap = factor[earlier, best]
            for j in range(size):
                column[j] -= overlap * factor[earlier, j]
        for j in range(size):
            column[j] /= root
            unexplained[j] -= column[j] * column[j]
        for k in range(pulls.shape[1]):
            pull = pulls[best, k] / root
            for j in range(size):
                pulls[j, k] -= pull * column[j]
    return chosen
