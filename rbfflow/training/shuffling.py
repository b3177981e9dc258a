"""Shuffle one feature at a time, to measure how much a model depends on it."""

import numpy as np
from numpy.typing import DTypeLike

from rbfflow.data.arrays import Floats
from rbfflow.data.sampling import balanced_sample
from rbfflow.data.schema import Features
from rbfflow.model.background import Players, column_widths
from rbfflow.model.model import Model
from rbfflow.model.parallel import SERIAL_BLAS
from rbfflow.model.reliance import Reliance, missing_cells
from rbfflow.training.training_set import TrainingSet

# Rows × features.
_MAX_CELLS = 2_000
_MIN_ROWS, _MAX_ROWS = 40, 100
# Every feature that varies counts for something, so that an empty row never gets an answer.
_LEAST_VARIANCE = 1e-12


def measure_reliance(model: Model, training_set: TrainingSet, X: Floats) -> Reliance:
    """Measure how much the probabilities vary with each feature, on a sample of training's rows.

    Args:
        X: The rows as training encoded them, in which no category reveals its own row's label.
    """
    rng, features = np.random.default_rng(0), training_set.features
    size = np.clip(_MAX_CELLS // len(features.kinds), _MIN_ROWS, _MAX_ROWS)
    rows = rng.permutation(balanced_sample(training_set.y, size, rng))
    with SERIAL_BLAS:
        shuffler = Shuffler(model, features.take(rows), X[rows], np.float32)
        before = balanced_probabilities(model, shuffler.outputs)
        after = (balanced_probabilities(model, shuffler.outputs_with(n)) for n in features.kinds)
        variances = np.array([np.mean((each - before) ** 2) for each in after])
    assert model.encoding.limits is not None
    ranges = np.ptp(model.encoding.limits, axis=0)
    varies = np.array([ranges[columns].any() for columns in shuffler.columns.values()])
    variances = (variances + _LEAST_VARIANCE) * varies
    complete = missing_cells(features).sum(axis=0) == 0
    return Reliance(variances / (variances.sum() or 1), complete)


def balanced_probabilities(model: Model, outputs: Floats) -> Floats:
    """Return the probabilities as they would be if the classes were equally frequent."""
    odds = model.calibration.probabilities(outputs) / model.info.class_counts
    return odds / odds.sum(axis=1, keepdims=True)


class Shuffler:
    """Computes a network's outputs with one feature shuffled at a time.

    A unit's activation is exp(−Σⱼ ((xⱼ − cⱼ) / dⱼ)²). Shuffling a feature changes only a few terms
    of that sum, so only those are recomputed. Scoring the rows anew for each feature would take
    time in proportion to the square of the number of features.

    Args:
        features: Rows in random order. Shuffling gives each the value of the one before it.
        X: The same rows, encoded.
        dtype: The precision of the work for each feature.
    """

    def __init__(
        self, model: Model, features: Features, X: Floats, dtype: DTypeLike = np.float64
    ) -> None:
        self.dtype = dtype
        self.model, self.features, self.order = model, features, np.roll(np.arange(len(X)), 1)
        network, players = model.network, Players.of(model.encoding, features.kinds)
        shares = players.shares[players.of_columns]
        self.columns = dict(zip(features.kinds, map(np.flatnonzero, shares.T), strict=True))
        self.X, self.shuffled = X, X[self.order]
        self.read, self.ramps = np.isfinite(column_widths(network.units)), network.units.ramps
        precision = np.broadcast_to(network.units.bell_precisions, self.read.shape)
        slopes = 2 * precision * network.units.centers
        constants = (precision * network.units.centers**2).sum(axis=1, keepdims=True)
        exponents = slopes @ self.X.T - precision @ self.X.T**2 - constants
        self.squares = self.ramps.squares(self.X.T)
        np.subtract.at(exponents, self.ramps.units, self.squares)
        self.slopes, self.precision, self.exponents, self.weights = (
            array.astype(dtype) for array in (slopes, precision, exponents, network.weights)
        )
        self.activations = _activations(self.exponents.copy())
        self.outputs = self.activations.T @ network.weights + network.bias

    def outputs_with(self, shuffled: str) -> Floats:
        columns = self.columns[shuffled]
        units = np.flatnonzero(self.read[:, columns].any(axis=1))
        X = self._encoded(shuffled)
        old, new = self.X[:, columns].T, X[:, columns].T
        coefficients = np.hstack([self.slopes[:, columns], -self.precision[:, columns]])[units]
        exponents = coefficients @ np.vstack([new - old, new**2 - old**2], dtype=self.dtype)
        exponents += self.exponents[units]
        if self.ramps and (moved := np.isin(self.ramps.columns, columns)).any():
            rises = self.ramps.take(moved).squares(X.T) - self.squares[moved]
            np.subtract.at(exponents, np.searchsorted(units, self.ramps.units[moved]), rises)
        change = _activations(exponents) - self.activations[units]
        return self.outputs + (self.weights[units].T @ change).T

    def _encoded(self, shuffled: str) -> Floats:
        """Encode the shuffled rows. Only the columns that derive from that feature are valid."""
        features, encoding, X = self.features, self.model.encoding, self.shuffled
        for term, span in zip(encoding.terms, encoding.term_spans, strict=True):
            if shuffled in term.inputs and len(term.inputs) > 1:
                columns = {name: features.column(name) for name in features.kinds}
                columns[shuffled] = columns[shuffled][self.order]
                X[:, span] = term.transform(Features.of(features.kinds, columns, len(X)))
                encoding.clip(X)
        return X


def _activations(exponents: Floats) -> Floats:
    """Take the exponentials in place, above a floor that avoids slow subnormal numbers."""
    return np.exp(exponents.clip(-40, 0, out=exponents), out=exponents)
