"""The default designer: a blend of networks, weighted by how they score on held-out rows.

`ridges` makes the smooth members, `bagging` the grown ones, and `blending` weighs them. With dates,
the blend ends with units that forecast for rows later than training's.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from pydantic import PositiveInt
from sklearn.base import BaseEstimator

from rbfflow.builtin.designers.auto.blending import (
    Member,
    amended,
    average,
    blend,
    hinge_shares,
    union,
)
from rbfflow.builtin.designers.auto.centers import Centers
from rbfflow.builtin.designers.auto.monotone import monotone_member, unconstrained
from rbfflow.builtin.designers.auto.ridges import density_member, ridge_members
from rbfflow.builtin.designers.auto.sampling import FEW_RARE_ROWS, FOLDS, rare_rows, thinned
from rbfflow.builtin.solvers.ridge import held_out_classes
from rbfflow.plugin import (
    Context,
    Design,
    Floats,
    Ints,
    Network,
    Rows,
    Solution,
    Solver,
    note,
    parallel_map,
)

# Growth costs rows × classes at every step, and its few units cannot tell more classes apart.
_MAX_BLENDED_CLASSES = 100
_MAX_ROWS = 24_000
# The ridge networks hold their sample's activations whole, so many units get fewer rows.
_MAX_ACTIVATIONS = 10_000_000

# A forecasting unit's width in the column of time: about a thousandth of the period.
_FORECAST_WIDTH = 0.002
# The times at which the mean over training's period is taken.
_MOMENTS = 200
# A forecasting unit that adds less than this to the log-odds is left out.
_LEAST_FORECAST_WEIGHT = 1e-4


@dataclass
class Auto(BaseEstimator):
    """Chooses centers, per-feature widths and size by itself, from held-out scores.

    It blends smooth ridge networks, logistic ones that are grown on a few features a unit, and
    with few rare rows a density network. Given `units`, a ridge penalty or a solver that does not
    defer, it returns its best ridge network alone. No center is a row. It keeps monotonic
    constraints, by units that are one-sided in those features.

    Args:
        units: The size of a single network. By default the size grows with the data.
    """

    units: PositiveInt | None = None

    encoding: ClassVar[str] = "robust"
    holds_rows_out: ClassVar[bool] = True
    thread_safe: ClassVar[bool] = True
    keeps_constraints: ClassVar[bool] = True

    def design(self, rows: Rows, solver: Solver, context: Context) -> Design:
        # BLAS's own threads would slow these small products, and change how they round.
        with parallel_map(threaded=False):
            return self._design(rows, solver, context)

    def _design(self, rows: Rows, solver: Solver, context: Context) -> Design:
        most = max(_MAX_ACTIVATIONS // (self.units or 1), self.units or 1)
        sample, sampled = thinned(rows, min(most, _MAX_ROWS), context.rng)
        rare, defers = rare_rows(held_out_classes(sample)), getattr(solver, "defers", False)
        penalty = getattr(solver, "penalty", None) if defers else None
        blends = rare >= FOLDS and rows.n_classes <= _MAX_BLENDED_CLASSES
        centers = Centers(sample, self.units or 1, context.rng)
        if defers and blends and not (self.units or penalty):
            result = _blended(rows, sample, sampled, centers, context)
        else:
            size = self.units or int(np.clip(max(14 * np.sqrt(rare), rows.n_classes), 100, 400))
            free = unconstrained(sample, context.rng)
            ridges = ridge_members(free, centers, size, penalty, 1.0, context)
            # Early rounds may have fewer centers than were asked for.
            result = min(ridges[-3:] if self.units else ridges, key=lambda m: m.hinge_loss)
            if rows.directions:
                result = monotone_member(sample, ridges, penalty, 1.0, self.units)
        network = result.network
        if defers:
            held_out = result.held_out if len(held_out_classes(sample)) else None
            return Design(network.units, Solution(network.weights, network.bias, held_out))
        if not self.units:
            note(
                "This solver fits the weights itself, so `auto` gave it one small network. "
                "The full blend needs a solver whose `defers` is true, as `ridge`'s is."
            )
        return Design(network.units)


def _blended(rows: Rows, sample: Rows, sampled: Ints, centers: Centers, context: Context) -> Member:
    """Fit and blend the members, judged on `sample`: the rows at the positions `sampled`."""
    # Growth loads numba, which a process that only lists or scores should not wait for.
    from rbfflow.builtin.designers.auto.bagging import grown_members

    judged = held_out_classes(sample)
    rare = rare_rows(judged)
    size, timed = int(np.clip(8 * np.sqrt(rare), 100, 250)), list(rows.horizons)
    # Half-balanced classes rank better, and the blend then restores the balance.
    free = unconstrained(sample, context.rng)
    ridges = ridge_members(free, centers, size, None, 0.5, context, ignored=timed)
    best = min(ridges, key=lambda member: member.hinge_loss)
    # The best may be of the first round, whose widths do not tell the features apart.
    ranking = np.argsort(ridges[-1].network.units.widths[0], kind="stable")
    grown, *of_time = grown_members(rows, sample, sampled, best.network, ranking, context)
    if rows.directions:
        members = [monotone_member(sample, ridges, None, 0.5), grown]
    else:
        members = [average(ridges, hinge_shares(ridges, tolerance=0.5)), grown]
    if rare < FEW_RARE_ROWS and not rows.directions:
        largest = int(np.bincount(judged).argmax())
        members.append(density_member(sample, centers, largest))
    if not of_time:
        return blend(members)
    network = with_forecast(of_time[0].network, rows.X, rows.horizons)
    return amended(blend(members), replace(of_time[0], network=network))


def with_forecast(network: Network, X: Floats, horizons: Mapping[int, float]) -> Network:
    """Add units that score a row later than training's as the mean over training's period.

    They are active only at the `horizons`: the values that later rows have in columns of time.
    """
    parts = [network, *(_corrections(network, X[:, j], j, end) for j, end in horizons.items())]
    return union(parts, np.ones(len(parts)))


def _corrections(network: Network, times: Floats, column: int, horizon: float) -> Network:
    """Make a twin of each unit that reads the column, to restore its mean factor at the horizon."""
    units = network.units
    ranks = (np.arange(_MOMENTS) + 0.5) / _MOMENTS
    moments = np.append(np.quantile(times, ranks), horizon)[:, None]
    gaps = (moments - units.centers[:, column]) / units.widths[:, column]
    factors = np.exp(-(gaps**2) * (gaps * units.column_sides[:, column] <= 0))
    shortfalls = factors[:-1].mean(axis=0) - factors[-1]
    weights = shortfalls[:, None] * network.weights
    needed = abs(weights).max(axis=1) > _LEAST_FORECAST_WEIGHT
    twins = units.take(needed)
    twins.centers[:, column], twins.widths[:, column] = horizon, _FORECAST_WIDTH
    twins.column_sides[:, column] = 0
    return Network(twins, weights[needed], 0 * network.bias)
