"""Shapley values of a model's score, against its background.

A player is a feature's encoded columns, or those of a pair of features.
A unit is a product over players, with factors a for the row and b for the background. Player j
gets w·(aⱼ − bⱼ)·∫₀¹ ∏ₖ≠ⱼ (t·aₖ + (1 − t)·bₖ) dt, a polynomial that Gauss–Legendre integrates
exactly. Players vary independently within a background group, so b is just the group's mean factor.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from math import lgamma, log

import numpy as np
from scipy.sparse import csr_array

from rbfflow.data.arrays import Floats, Ints
from rbfflow.model.background import Background, Players, column_widths, ordinary_rows
from rbfflow.model.model import Model
from rbfflow.model.network import Ramps, Units

# The error allowed in the values, as a share of the sum of the absolute weights.
_TOLERANCE = 1e-9
_BLOCK_ROWS = 128
# With a block's rows, this many factors stay in the processor's cache.
_BATCH_FACTORS = 192
# Factors are divided by, so none may be zero.
_LOWEST_EXPONENT = -50.0


@dataclass(frozen=True, eq=False)
class Reasons:
    """Each row's score, the output of one class less another's, divided among the features.

    Attributes:
        toward: With two classes the positive one, and with more the predicted one.
        against: The other class, or the runner-up.
        values: Of shape (rows, features). With `background_scores` they add up to `scores`.
    """

    toward: Ints
    against: Ints
    scores: Floats
    background_scores: Floats
    values: Floats


class Shapley:
    """Gives the reasons of one model. What does not depend on the rows is worked out once."""

    def __init__(self, model: Model) -> None:
        network = model.network
        self.model, self.players = model, Players.of(model.encoding, model.schema.features)
        self.background = model.info.background or _stand_in_background(model, self.players)
        self.tolerance = _TOLERANCE * max(1.0, float(np.abs(network.weights).sum()))
        groups = [_powers(group) for group in self.background.values]
        self._batches = list(_batches(network.units, self.players))
        self._means = [
            np.array([batch.factors(group).mean(axis=2, keepdims=True) for group in groups])
            for batch in self._batches
        ]
        activations = np.ones(len(network.units))
        for batch, means in zip(self._batches, self._means, strict=True):
            activations[batch.units] = means.prod(axis=1).mean(axis=(0, 2))
        self._background_outputs = activations @ network.weights + network.bias

    def reasons(self, X: Floats) -> Reasons:
        """Divide each encoded row's score among its features."""
        network, every = self.model.network, np.arange(len(X))
        outputs, values = network.outputs(X), np.empty((len(X), len(self.players)))
        toward, against = self._compared_classes(outputs)
        for start in range(0, len(X), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            weights = network.weights[:, toward[block]] - network.weights[:, against[block]]
            values[block] = self._player_values(_powers(X[block]), weights).T
        return Reasons(
            toward,
            against,
            outputs[every, toward] - outputs[every, against],
            self._background_outputs[toward] - self._background_outputs[against],
            values @ self.players.shares,
        )

    def _compared_classes(self, outputs: Floats) -> tuple[Ints, Ints]:
        """Return the two classes whose difference is each row's score."""
        if outputs.shape[1] == 2:
            toward = np.full(len(outputs), self.model.positive)
            return toward, 1 - toward
        ranks = np.argsort(-(outputs + self.model.offsets), axis=1, kind="stable")
        return ranks[:, 0], ranks[:, 1]

    def _player_values(self, powers: Floats, weights: Floats) -> Floats:
        values = np.zeros((len(self.players), weights.shape[1]))
        for batch, means in zip(self._batches, self._means, strict=True):
            factors, own = batch.factors(powers), weights[batch.units]
            for mean in means:
                values += batch.owners @ _product_values(factors, mean, own).reshape(
                    -1, own.shape[1]
                )
        return values / len(self.background.values)


def stand_in_rows(model: Model) -> tuple[Floats, Ints]:
    """Return encoded rows and classes to stand for training's, if need be from the centers."""
    if (kept := model.info.rows) is not None:
        return kept.encoded(model.encoding), kept.y
    units = model.network.units
    # Where a unit ignores a column, its center says nothing of the data.
    read = np.isfinite(column_widths(units)).sum(axis=1)
    X = np.unique(units.centers[read >= np.median(read)], axis=0)
    return X, model.winners(model.network.outputs(X))


def _stand_in_background(model: Model, players: Players) -> Background:
    """Draw a background for a model that stores none, as one of format 1."""
    X, y = stand_in_rows(model)
    ordinary = ordinary_rows(y, len(model.labels), model.positive)
    return Background.draw(X, ordinary, players, model.network.units)


@dataclass(frozen=True, eq=False)
class _Batch:
    """Some units with equally many factors: one for each player that a unit reads.

    Attributes:
        exponents: Takes [x, x², 1] to the factors' exponents: every unit's first, and so on.
        ramps: What those leave out, with the factor that each is part of in `ramp_places`.
        owners: Takes the factors to their players.
    """

    units: Ints
    exponents: csr_array
    ramps: Ramps
    ramp_places: Ints
    owners: csr_array

    def factors(self, powers: Floats) -> Floats:
        """Compute the factors, of shape (factors, units, rows)."""
        exponents = self.exponents @ powers
        if self.ramps:
            exponents -= self.ramps.sums(powers, self.ramp_places, len(exponents))
        exponents.clip(_LOWEST_EXPONENT, 0, out=exponents)
        return np.exp(exponents, out=exponents).reshape(-1, len(self.units), powers.shape[1])


def _batches(units: Units, players: Players) -> Iterator[_Batch]:
    read, precision = players.read_by(units) > 0, column_widths(units) ** -2.0
    sizes, bells = read.sum(axis=1), precision * (units.column_sides == 0)
    for size in np.unique(sizes[sizes > 0]):
        # Wide units need few nodes, so they go together.
        alike = np.flatnonzero(sizes == size)
        alike = alike[np.argsort(precision[alike].sum(axis=1), kind="stable")]
        step = max(1, _BATCH_FACTORS // size)
        for some in np.split(alike, range(step, len(alike), step)):
            owners = np.nonzero(read[some])[1].reshape(len(some), size).T.ravel()
            ranks = (read[some].cumsum(axis=1) - 1)[:, players.of_columns]
            places = ranks * len(some) + np.arange(len(some))[:, None]
            unit, column = np.nonzero(bells[some])
            p, c = precision[some[unit], column], units.centers[some[unit], column].astype(float)
            width = precision.shape[1]
            cells = (
                np.tile(places[unit, column], 3),
                np.concatenate([column, width + column, np.full_like(column, 2 * width)]),
            )
            factors, ramps = len(owners), units.take(some).ramps
            terms = np.concatenate([2 * p * c, -p, -p * c * c])
            yield _Batch(
                some,
                csr_array((terms, cells), (factors, 2 * width + 1)),
                ramps,
                places[ramps.units, ramps.columns],
                csr_array(
                    (np.ones(factors), (owners, np.arange(factors))), (len(players), factors)
                ),
            )


def _powers(X: Floats) -> Floats:
    columns = X.T.astype(np.float64)
    return np.ascontiguousarray(np.vstack([columns, columns**2, np.ones(len(X))]))


def _product_values(a: Floats, b: Floats, weights: Floats) -> Floats:
    """Compute Shapley values of weighted products, whose factors (axis 0) go from b to a."""
    steps = a - b
    total, mixed = np.zeros_like(a), np.empty_like(a)
    for t, share in _nodes(_nodes_needed(len(a), float(np.abs(steps).sum(axis=0).max()))):
        np.multiply(steps, t, out=mixed)
        mixed += b
        total += np.divide(share * weights * mixed.prod(axis=0), mixed, out=mixed)
    return np.multiply(total, steps, out=total)


def _nodes_needed(factors: int, change: float) -> int:
    """Return how many nodes integrate exactly, or fewer where Gauss's error term allows.

    No factor exceeds 1, so the integrand's mth derivative is at most `change` to the mth.
    """
    exact = (factors + 1) // 2
    for n in range(1, exact):
        constant = 4 * lgamma(n + 1) - log(2 * n + 1) - 3 * lgamma(2 * n + 1)
        if constant + (2 * n + 1) * log(change or 1e-300) < log(_TOLERANCE):
            return n
    return exact


@cache
def _nodes(count: int) -> list[tuple[float, float]]:
    """Return Gauss–Legendre's points and weights on [0, 1]."""
    points, weights = np.polynomial.legendre.leggauss(count)
    return list(zip((points + 1) / 2, weights / 2, strict=True))
