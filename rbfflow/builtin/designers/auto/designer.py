"""The default designer: a blend of networks, weighted by how they score on held-out rows."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import PositiveInt
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.base import BaseEstimator
from sklearn.cluster import KMeans

from rbfflow.builtin.solvers.ridge import Ridge, hinge_loss, sample_per_class
from rbfflow.plugin import Context, Design, Floats, HeldOut, Problem, Rows, Solution, Solver, Units


@dataclass
class Auto(BaseEstimator):
    """Chooses centers, widths and size by itself, from held-out scores.

    Args:
        units: The number of centers. By default it grows with the data.
    """

    units: PositiveInt | None = None

    encoding: ClassVar[str] = "robust"

    def design(self, rows: Rows, solver: Solver, context: Context) -> Design:
        ridge = solver if isinstance(solver, Ridge) else Ridge()
        sample = rows.take(sample_per_class(rows.y, 10_000, context.rng))
        centers = _centers(sample, self.units or 100, context.rng)
        spread = np.median(cdist(sample.X[:: 1 + len(sample) // 500], centers, "sqeuclidean")) or 1
        seed = context.rng.integers(2**32)
        layers = [
            Units(centers, np.full(len(centers), (spread / g) ** 0.5)) for g in (0.06, 0.25, 1, 4)
        ]
        fits = [
            ridge.solve(Problem(sample, u), Context(np.random.default_rng(seed))) for u in layers
        ]
        held = [fit.held_out for fit in fits if fit.held_out is not None]
        if not held:
            return Design(layers[2], fits[2] if ridge is solver else None)
        losses = np.array([hinge_loss(h.y, h.outputs) for h in held])
        for step, loss in enumerate(losses):
            context.report(step, held_out_loss=float(loss))
        if ridge is not solver:
            return Design(layers[int(losses.argmin())])
        shares = softmax(-losses / (0.1 * losses.min() + 1e-9))
        return Design(
            Units(np.vstack([u.centers for u in layers]), np.hstack([u.widths for u in layers])),
            Solution(
                np.vstack([s * fit.weights for s, fit in zip(shares, fits, strict=True)]),
                shares @ np.array([fit.bias for fit in fits]),
                HeldOut(held[0].y, np.tensordot(shares, [h.outputs for h in held], 1)),
            ),
        )


def _centers(rows: Rows, size: int, rng: np.random.Generator) -> Floats:
    """k-means per class. From the rarest up, each takes an even share of the units left."""
    centers = []
    for done, k in enumerate(np.argsort(rows.counts, kind="stable")):
        share = max(1, size // (rows.n_classes - done))
        X = np.unique(rows.X[rows.y == k], axis=0)
        if len(X) > share:
            X = (
                KMeans(share, n_init=1, max_iter=10, random_state=rng.integers(2**31))
                .fit(X)
                .cluster_centers_
            )
        centers.append(X)
        size -= len(X)
    return np.vstack(centers)
