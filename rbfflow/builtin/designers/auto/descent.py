"""Moves a committee's centers, widths and weights downhill by Adam."""

import numpy as np

from rbfflow.builtin.designers.auto.committee import (
    Committee,
    Sample,
    exp_product,
    penalties,
    sigmoid,
)
from rbfflow.plugin import Floats

_BATCH_ROWS = 512
_RATE = 0.07
# A width of about 0.01. Any narrower, and float32 loses the exponent to cancellation.
_HIGHEST_LOG_PRECISION = 9


class Parameters:
    """A committee as one vector: centers, log-precisions, then weights.

    Only the features that a unit already reads are here, so descent keeps it as sparse as it was.
    """

    def __init__(self, committee: Committee) -> None:
        self._start = committee
        networks, units, features = committee.centers.shape
        network, unit, feature = self._cells = np.nonzero(committee.precisions)
        self._owner = network * units + unit
        self._coefficients = np.zeros((networks, units, 2 * features + 1), np.float32)
        linear = self._owner * (2 * features + 1) + feature
        self._places = linear, linear + features, linear - feature + 2 * features
        self._penalties = penalties(units)
        logs = np.log(committee.precisions[self._cells])
        self.values = np.concatenate(
            [committee.centers[self._cells], logs, committee.weights.ravel()]
        )
        self.centers, self.logs, weights = np.split(self.values, [len(logs), 2 * len(logs)])
        self.weights = weights.reshape(committee.weights.shape)

    def gradient(self, powers: Floats, targets: Floats, row_weights: Floats) -> Floats:
        """Of the penalized loss on these rows, in the order of `values`."""
        centers, precisions, weights = self.centers, np.exp(self.logs), self.weights
        coefficients, (linear, square, constant) = self._coefficients, self._places
        coefficients.put(linear, 2 * precisions * centers)
        coefficients.put(square, -precisions)
        coefficients.put(constant, -np.bincount(self._owner, precisions * centers**2)[self._owner])
        activations = exp_product(coefficients, powers)
        errors = (sigmoid(weights @ activations) - targets) * row_weights
        by_weight = errors @ activations.mT + self._penalties * weights
        # The product of a column and a row is quicker without BLAS.
        activations *= weights.mT * errors if len(targets) == 1 else weights.mT @ errors
        moments = activations.reshape(-1, powers.shape[1]) @ powers.T
        m0, m1, m2 = moments.take(constant), moments.take(linear), moments.take(square)
        by_center = 2 * precisions * (m1 - centers * m0)
        by_log = -precisions * (m2 - centers * (2 * m1 - centers * m0))
        return np.concatenate([by_center, by_log, by_weight.ravel()])

    def committee(self) -> Committee:
        centers, precisions = self._start.centers.copy(), self._start.precisions.copy()
        centers[self._cells], precisions[self._cells] = self.centers, np.exp(self.logs)
        return Committee(centers, precisions, self.weights)


def descend(committee: Committee, sample: Sample, steps: int, first_batch: int) -> Committee:
    """Take steps on consecutive batches of the rows, at a rate that falls over the last half."""
    parameters, rows = Parameters(committee), sample.powers.shape[1]
    mean, variance = np.zeros((2, len(parameters.values)), np.float32)
    batches = -(-rows // _BATCH_ROWS)
    for step in range(1, steps + 1):
        turn = (first_batch + step) % batches
        batch = slice(turn * rows // batches, (turn + 1) * rows // batches)
        gradient = parameters.gradient(
            sample.powers[:, batch], sample.targets[:, batch], batches * sample.weights[..., batch]
        )
        mean += 0.1 * (gradient - mean)
        variance += 0.01 * (gradient * gradient - variance)
        rate = _RATE * min(1, 2 - 2 * step / (steps + 1))
        move = rate * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step) * mean / (np.sqrt(variance) + 1e-3)
        # A center moves in proportion to its width.
        move[: len(parameters.logs)] *= np.exp(-np.maximum(parameters.logs, 0) / 2) / 2
        parameters.values -= move
        np.minimum(parameters.logs, _HIGHEST_LOG_PRECISION, out=parameters.logs)
    return parameters.committee()
