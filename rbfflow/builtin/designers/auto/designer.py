"""The default designer: a blend of networks, weighted by how they score on held-out rows."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from pydantic import PositiveInt
from sklearn.base import BaseEstimator

from rbfflow.builtin.designers.auto.bagging import FOLDS, grown_member
from rbfflow.builtin.designers.auto.blending import Member, average, blend, hinge_shares
from rbfflow.builtin.designers.auto.density import density_member
from rbfflow.builtin.designers.auto.ridges import ridge_members
from rbfflow.builtin.designers.auto.sampling import rare_rows
from rbfflow.builtin.solvers.ridge import held_out_classes
from rbfflow.plugin import (
    Context,
    Design,
    InnerFold,
    Ints,
    Rows,
    Solution,
    Solver,
    balanced_sample,
    note,
    parallel_map,
)

_MAX_ROWS = 24_000
# The ridge networks hold their sample's activations whole, so many units get fewer rows.
_MAX_ACTIVATIONS = 10_000_000


@dataclass
class Auto(BaseEstimator):
    """Chooses centers, per-feature widths and size by itself, from held-out scores.

    It blends smooth ridge networks, logistic ones that are grown on a few features a unit, and a
    density network. Given `units`, a ridge penalty or a solver that does not defer, it returns
    its best ridge network alone.

    Args:
        units: The size of a single network. By default the size grows with the data.
    """

    units: PositiveInt | None = None

    encoding: ClassVar[str] = "robust"
    holds_rows_out: ClassVar[bool] = True

    def design(self, rows: Rows, solver: Solver, context: Context) -> Design:
        # BLAS's own threads would slow these small products, and change how they round.
        with parallel_map(threaded=False):
            return self._design(rows, solver, context)

    def _design(self, rows: Rows, solver: Solver, context: Context) -> Design:
        most = max(_MAX_ACTIVATIONS // (self.units or 1), self.units or 1)
        sample, sampled = _sample(rows, min(most, _MAX_ROWS), context.rng)
        judged = held_out_classes(sample)
        rare = rare_rows(judged)
        size = self.units or int(np.clip(14 * np.sqrt(rare), 100, 400))
        defers = getattr(solver, "defers", False)
        penalty = getattr(solver, "penalty", None) if defers else None
        blended = defers and not (self.units or penalty) and rare >= FOLDS

        # Half-balanced classes rank better, and the blend then restores the balance.
        balance = 0.5 if blended else 1.0
        ridges: list[Member] = []
        for member in ridge_members(sample, size, penalty, balance, context.rng):
            context.report(len(ridges), ridge_loss=member.hinge_loss)
            ridges.append(member)
        # Early rounds may have fewer centers than were asked for.
        result = min(ridges[-3:] if self.units else ridges, key=lambda m: m.hinge_loss)
        if not defers:
            if not self.units:
                note(
                    "This solver fits the weights itself, so `auto` gave it one small network. "
                    "The full blend needs a solver whose `defers` is true, as `ridge`'s is."
                )
            return Design(result.network.units)
        if blended:
            ridge = average(ridges, hinge_shares(ridges, tolerance=0.5))
            # The best may be of the first round, whose widths do not tell the features apart.
            ranking = np.argsort(ridges[-1].network.units.widths[0], kind="stable")
            grown = grown_member(rows, sample, sampled, result.network, ranking, context)
            largest = int(np.bincount(judged).argmax())
            result = blend([ridge, grown, density_member(sample, largest, context.rng)])
        network, held_out = result.network, result.held_out if len(judged) else None
        return Design(network.units, Solution(network.weights, network.bias, held_out))


def _sample(rows: Rows, most: int, rng: np.random.Generator) -> tuple[Rows, Ints]:
    """At most about `most` of the rows, with their inner folds cut down alike, and their places."""

    def thinned(part: Rows, size: int) -> Rows:
        return replace(part.take(balanced_sample(part.y, size, rng)), inner_folds=None)

    sampled = balanced_sample(rows.y, most, rng)
    if rows.inner_folds is None:
        return rows.take(sampled), sampled
    folds = [
        InnerFold(thinned(fold.train, most), thinned(fold.held_out, most // FOLDS))
        for fold in rows.inner_folds
    ]
    return replace(rows.take(sampled), inner_folds=folds), sampled
