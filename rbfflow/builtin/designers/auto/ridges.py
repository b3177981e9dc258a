"""The smooth members of the blend, whose units share their widths: ridge and density networks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from rbfflow.builtin.designers.auto.blending import Member, hinge_shares
from rbfflow.builtin.designers.auto.centers import Centers
from rbfflow.builtin.designers.auto.sampling import difficulty, held_out_rows, rare_rows, thinned
from rbfflow.builtin.solvers.ridge import fit_ridge, held_out_classes
from rbfflow.plugin import (
    Context,
    Floats,
    HeldOut,
    Network,
    Problem,
    Rows,
    Units,
)

# Each round tries these multiples of a sharpness: the exponent at the typical distance.
_STEPS = np.array([0.2, 1, 5])
_FIRST_SHARPNESS = 0.5
_FIRST_CENTERS = 100
_SCOUTED_ROWS = 1_500
_ROWS_PER_UNIT = 4

_DENSITY_UNITS = 250
_DENSITY_SHARPNESS = 4
# What a rare class's density counts for, beside the largest class's.
_RARE_WEIGHT = 0.2


@dataclass(frozen=True, eq=False)
class _RidgeNetwork:
    """A fitted network, with its activations on the training rows."""

    member: Member
    activations: Floats

    def slopes(self, rows: Rows) -> Floats:
        """Return the gradient of each row's own output, up to the widths: Σ wφ·(c − x)."""
        network, dtype = self.member.network, self.activations.dtype
        terms = self.activations * network.weights.T.astype(dtype)[rows.y]
        sums = terms @ np.insert(network.units.centers, 0, 1, axis=1).astype(dtype)
        return sums[:, 1:] - sums[:, :1] * rows.X


def ridge_members(
    rows: Rows,
    centers: Centers,
    size: int,
    penalty: float | None,
    balance: float,
    context: Context,
    ignored: Sequence[int] = (),
) -> list[Member]:
    """Fit two rounds of three widths, the last with `size` centers.

    The second learns from the first: it stretches the features by their relevance, centers its
    widths on the best so far, and draws its centers from the difficult rows. With many rows the
    first only scouts, on a sample, and the second fits one width. No unit reads the `ignored`
    features.
    """
    rng, most = context.rng, max(_SCOUTED_ROWS, _ROWS_PER_UNIT * size, 10 * rows.n_classes)
    scouting = len(rows) > most
    scouted = thinned(rows, most, rng)[0] if scouting else rows
    relevance = np.ones(rows.X.shape[1])
    relevance[list(ignored)] = 0
    shape = _Shape(relevance, _FIRST_SHARPNESS, np.ones(len(centers.pool)))
    layers = shape.layers(centers, min(size, _FIRST_CENTERS), _STEPS)
    fits = [_fit(scouted, penalty, balance, units) for units in layers]
    shape = shape.refined(scouted, fits, centers.pool)
    layers = shape.layers(centers, size, np.ones(1) if scouting else _STEPS)
    first = [fit.member for fit in fits]
    last = [_fit(rows, penalty, balance, units).member for units in layers]
    for step, members in enumerate([first, last]):
        context.report(step, ridge_loss=min(member.hinge_loss for member in members))
    return last if scouting else first + last


@dataclass(frozen=True, eq=False)
class _Shape:
    """What a round hands on: each feature's stretch, a sharpness, and the pool's difficulty."""

    relevance: Floats
    sharpness: float
    odds: Floats

    def layers(self, source: Centers, size: int, steps: Floats) -> list[Units]:
        """Draw centers, and return units on them for each multiple of the sharpness."""
        rows = source.pool
        centers = source.draw(size, self.odds, self.relevance)
        with np.errstate(divide="ignore"):
            widths = _typical_distance(rows.X, centers, self.relevance) / self.relevance
        return [
            Units(centers, np.tile(widths / np.sqrt(self.sharpness * step), (len(centers), 1)))
            for step in steps
        ]

    def refined(self, rows: Rows, fits: list[_RidgeNetwork], pool: Rows) -> "_Shape":
        """Learn the next round's shape from this round's networks."""
        shares = hinge_shares([fit.member for fit in fits], tolerance=0.2)
        slopes = sum(
            s * step * f.slopes(rows) for s, step, f in zip(shares, _STEPS, fits, strict=True)
        )
        relevance = self.relevance
        steepness = np.sqrt(rows.weights @ np.square(slopes)) * relevance
        if steepness.max() > 0:
            # Relevance learned from fewer rows than features is mostly noise, and would inflate
            # the held-out scores, so it is flattened.
            trust = min(1, rare_rows(held_out_classes(rows)) / len(relevance))
            relevance = (steepness / steepness.max()) ** trust
            relevance[relevance < 1e-6] = 0
        sharpness = self.sharpness * float(np.prod(_STEPS**shares))
        return _Shape(relevance, sharpness, difficulty(pool, fits[shares.argmax()].member.network))


def _fit(rows: Rows, penalty: float | None, balance: float, units: Units) -> _RidgeNetwork:
    # With few rows to a unit, leave-one-out divides by nearly zero, and needs every digit.
    many = len(rows) >= _ROWS_PER_UNIT * len(units)
    activations = units.activations(rows.X, np.float32 if many else np.float64)
    fit = fit_ridge(Problem(rows, units, activations), penalty, balance=balance)
    # With no inner folds to judge on, the training outputs must choose among the widths.
    held_out = fit.held_out or HeldOut(
        rows.y, activations @ fit.weights + fit.bias, rows.sample_weight
    )
    return _RidgeNetwork(Member(Network(units, fit.weights, fit.bias), held_out), activations)


def _typical_distance(X: Floats, centers: Floats, relevance: Floats | float = 1) -> float:
    """Return the median distance between a row and a center that differ, in stretched features."""
    squares = cdist(X[:: 1 + len(X) // 64] * relevance, centers * relevance, "sqeuclidean")
    squares = squares[squares > 1e-12]
    return float(np.sqrt(np.median(squares))) if len(squares) else 1.0


def density_member(rows: Rows, centers: Centers, largest: int) -> Member:
    """Fit the classes' densities, judged by leave-one-out or on the inner folds."""
    read = ~np.isin(np.arange(rows.X.shape[1]), list(rows.horizons))
    drawn = centers.draw(_DENSITY_UNITS, stretch=1.0 * read)
    width = _typical_distance(rows.X, drawn, 1.0 * read) / np.sqrt(_DENSITY_SHARPNESS)
    units = Units(drawn, np.tile(np.where(read, width, np.inf), (len(drawn), 1)))
    network, outputs = _parzen(rows, units, largest)
    if rows.inner_folds is not None:
        outputs = np.vstack(
            [_parzen(f.train, units, largest)[0].outputs(f.held_out.X) for f in rows.inner_folds]
        )
    return Member.judged_on(held_out_rows(rows), network, outputs)


def _parzen(rows: Rows, units: Units, largest: int) -> tuple[Network, Floats]:
    """Give each row's weight to its nearest unit. Return the outputs by leave-one-out too."""
    factors = np.where(np.arange(rows.n_classes) == largest, 1, _RARE_WEIGHT)
    shares = rows.targets * factors * rows.weights[:, None] / len(rows)
    activations, weights = units.activations(rows.X), np.zeros((len(units), rows.n_classes))
    np.add.at(weights, activations.argmax(axis=1), shares)
    outputs = activations @ weights - activations.max(axis=1, keepdims=True) * shares
    return Network(units, weights, np.zeros(rows.n_classes)), outputs
