"""Permutation importance: how much worse held-out rows are scored when one feature is shuffled."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.sampling import balanced_sample
from rbfflow.data.schema import Features
from rbfflow.model.background import Players, column_widths
from rbfflow.model.model import Model
from rbfflow.model.parallel import SERIAL_BLAS
from rbfflow.plugin.arguments import balanced_weights
from rbfflow.training.training_set import TrainingSet

# Rows × features, for all folds together.
_MAX_CELLS = 30_000
_MIN_ROWS, _MAX_ROWS = 40, 1_000


def permutation_importance(
    model: Model, training_set: TrainingSet, held_out: Ints, folds: int
) -> dict[str, float]:
    """Return how much the class-balanced Brier score rises when each feature is shuffled.

    Args:
        held_out: Rows that the model has not seen, of which a sample is used.
        folds: How many such calls will be averaged. The more there are, the smaller the sample.
    """
    rng, features = np.random.default_rng(0), training_set.features
    y = pd.Index(model.labels).get_indexer(pd.Index(training_set.labels))[training_set.y]
    known = held_out[y[held_out] >= 0]
    if len(np.unique(y[known])) < 2:
        return {}
    size = np.clip(_MAX_CELLS // folds // len(features.kinds), _MIN_ROWS, _MAX_ROWS)
    rows = rng.permutation(known[balanced_sample(y[known], size, rng)])
    # The rows are in random order, so each takes the value of the one before it.
    order = np.roll(np.arange(len(rows)), 1)
    with SERIAL_BLAS:
        shuffler = _Shuffler(model, features.take(rows), order)
        before = _balanced_brier(model, shuffler.outputs, y[rows])
        return {
            name: _balanced_brier(model, shuffler.outputs_with(name), y[rows]) - before
            for name in features.kinds
        }


def mean_importance(of_folds: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Average each feature's importance over the folds that measured it."""
    return {str(name): float(mean) for name, mean in pd.DataFrame(of_folds).mean().items()}


class _Shuffler:
    """Computes a network's outputs with one feature shuffled at a time.

    A unit's activation is exp(−Σⱼ ((xⱼ − cⱼ) / dⱼ)²). Shuffling a feature changes only a few terms
    of that sum, so only those are recomputed. Scoring the rows anew for each feature would take
    time in proportion to the square of the number of features.
    """

    def __init__(self, model: Model, features: Features, order: Ints) -> None:
        self.model, self.features, self.order = model, features, order
        network, players = model.network, Players.of(model.encoding, features.kinds)
        shares = players.shares[players.of_columns]
        self.columns = dict(zip(features.kinds, map(np.flatnonzero, shares.T), strict=True))
        self.X = model.encoding.transform(features)
        self.read, self.ramps = np.isfinite(column_widths(network.units)), network.units.ramps
        self.precision = np.broadcast_to(network.units.bell_precisions, self.read.shape)
        self.slopes = 2 * self.precision * network.units.centers
        constants = (self.precision * network.units.centers**2).sum(axis=1, keepdims=True)
        self.exponents = self.slopes @ self.X.T - self.precision @ self.X.T**2 - constants
        self.squares = self.ramps.squares(self.X.T)
        np.subtract.at(self.exponents, self.ramps.units, self.squares)
        self.activations = _activations(self.exponents)
        self.outputs = self.activations.T @ network.weights + network.bias

    def outputs_with(self, shuffled: str) -> Floats:
        columns = self.columns[shuffled]
        units = np.flatnonzero(self.read[:, columns].any(axis=1))
        X = self._encoded(shuffled)
        old, new = self.X[:, columns].T, X[:, columns].T
        coefficients = np.hstack([self.slopes[:, columns], -self.precision[:, columns]])[units]
        exponents = self.exponents[units] + coefficients @ np.vstack([new - old, new**2 - old**2])
        if (moved := np.isin(self.ramps.columns, columns)).any():
            rises = self.ramps.take(moved).squares(X.T) - self.squares[moved]
            np.subtract.at(exponents, np.searchsorted(units, self.ramps.units[moved]), rises)
        change = _activations(exponents) - self.activations[units]
        return self.outputs + change.T @ self.model.network.weights[units]

    def _encoded(self, shuffled: str) -> Floats:
        """Encode the shuffled rows. Only the columns that derive from that feature are valid."""
        features, encoding, X = self.features, self.model.encoding, self.X[self.order]
        for term, span in zip(encoding.terms, encoding.term_spans, strict=True):
            if shuffled in term.inputs and len(term.inputs) > 1:
                columns = {name: features.column(name) for name in features.kinds}
                columns[shuffled] = columns[shuffled][self.order]
                X[:, span] = term.transform(Features.of(features.kinds, columns, len(X)))
                encoding.clip(X)
        return X


def _activations(exponents: Floats) -> Floats:
    # Without a floor, the results would include subnormal numbers, which are slow.
    return np.exp(exponents.clip(-60, 0))


def _balanced_brier(model: Model, outputs: Floats, y: Ints) -> float:
    """Return the Brier score as it would be if the classes were equally frequent."""
    odds = model.calibration.probabilities(outputs) / model.info.class_counts
    errors = odds / odds.sum(axis=1, keepdims=True) - (y[:, None] == np.arange(odds.shape[1]))
    return float(balanced_weights(y) @ (errors**2).sum(axis=1))
