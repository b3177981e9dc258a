"""The smooth member of a blend under monotonic constraints.

A bell rises and falls, so it cannot read a constrained feature. Here the bells of a free ridge
network keep the other features, and each constrained one gets a few wide ramps of its own. How
constrained features act together is left to growth.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rbfflow.builtin.designers.auto.blending import Member
from rbfflow.builtin.designers.auto.sampling import thinned
from rbfflow.builtin.solvers.ridge import fit_ridge
from rbfflow.plugin import Floats, HeldOut, InnerFold, Network, Problem, Rows, Units

# The most ramps that face each way, and their width as a share of the span that they cover.
_KNOTS = 4
_RAMP_WIDTH = 0.7
# The span ends this many standard deviations from the mean, or just inside the rows' range.
_REACH = 2.5
_GUIDING_ROWS = 6_000


def unconstrained(rows: Rows, rng: np.random.Generator) -> Rows:
    """Return the rows for free networks. Under constraints they only guide, so a sample does."""
    if not rows.directions:
        return rows
    rows = thinned(rows, _GUIDING_ROWS, rng)[0]
    folds = rows.inner_folds and [
        InnerFold(replace(fold.train, directions={}), fold.held_out) for fold in rows.inner_folds
    ]
    return replace(rows, directions={}, inner_folds=folds)


def monotone_member(
    rows: Rows,
    ridges: Sequence[Member],
    penalty: float | None,
    balance: float,
    size: int | None = None,
) -> Member:
    """Fit a ridge network of at most `size` units that keeps the rows' constraints.

    Args:
        ridges: Free ridge networks. The best of the last three gives the centers and widths.
    """
    free = min(ridges[-3:], key=lambda member: member.hinge_loss).network.units
    bells = Units(free.centers, np.where(rows.column_directions, np.inf, free.widths))
    knots = _KNOTS if size is None else int(np.clip(size // (4 * len(rows.directions)), 1, _KNOTS))
    ramps = [_ramps(rows.X, column, knots) for column in rows.directions]
    reading = np.flatnonzero(np.isfinite(bells.widths).any(axis=1))
    units = Units.joined([*ramps, bells.take(reading)])
    units = units.take(np.arange(len(units))[:size])
    activations = units.activations(rows.X)
    fit = fit_ridge(Problem(rows, units, activations), penalty, balance=balance)
    outputs = activations @ fit.weights + fit.bias
    held_out = fit.held_out or HeldOut(rows.y, outputs, rows.sample_weight)
    return Member(Network(units, fit.weights, fit.bias), held_out)


def _ramps(X: Floats, column: int, knots: int) -> Units:
    """Spread rising and falling ramps evenly over a column. Their weights' signs will differ."""
    values = X[:, column]
    mean, reach = values.mean(), _REACH * values.std()
    low, high = mean + (0.98 * (np.array([values.min(), values.max()]) - mean)).clip(-reach, reach)
    places, shape = np.linspace(low, high, knots + 1), (2 * knots, X.shape[1])
    centers, widths, sides = np.zeros(shape), np.full(shape, np.inf), np.zeros(shape, np.int8)
    centers[:, column] = np.append(places[1:], places[:-1])
    widths[:, column] = max(_RAMP_WIDTH * (high - low), 1e-3)
    sides[:, column] = np.repeat([1, -1], knots)
    return Units(centers, widths, sides)
