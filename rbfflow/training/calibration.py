"""Fitting the calibration that turns a network's outputs into probabilities."""

import numpy as np
from scipy.optimize import minimize

from rbfflow.data.arrays import Floats
from rbfflow.data.sampling import balanced_sample
from rbfflow.model.decision import Calibration, log_softmax
from rbfflow.model.held_out import ValidationScores
from rbfflow.model.network import Network
from rbfflow.model.parallel import SERIAL_BLAS
from rbfflow.plugin.arguments import Rows

# Rows × classes. Only hundreds of classes come to more.
_MAX_OUTPUTS = 2_000_000
# The training rows that may set the intercepts. With fewer, the network has overfitted them.
_FEWEST_ROWS, _MOST_ROWS = 40_000, 200_000


def calibrate(validation: ValidationScores, slope: float | None = None) -> Calibration:
    """Fit the calibration of greatest likelihood. Its slope, unless given, keeps the rankings."""
    validation = validation.sample(_MAX_OUTPUTS // len(validation.counts), seed=0)
    counts, y = validation.counts, validation.y
    outputs = np.ascontiguousarray(validation.outputs.T, dtype=np.float64)
    outputs = outputs - outputs.mean(axis=0)
    # A few wild outputs, as an unpenalized solver can give, must not set the slope.
    reach = max(float(np.quantile(np.abs(outputs), 0.9)), 1e-3)
    outputs = (outputs / reach).clip(-20, 20)
    # Platt's targets fall just short of 0 and 1, which keeps separable classes' slope finite.
    doubt = 1 / (counts[y] / _one_row(validation) + 2)
    targets = np.tile(doubt / (len(counts) - 1), (len(counts), 1))
    targets[y, np.arange(len(y))] = 1 - doubt
    weights = validation.weights / counts.min()

    def loss(parameters: Floats) -> tuple[float, Floats]:
        logs = log_softmax(parameters[0] * outputs + parameters[1:, None])
        errors = (np.exp(logs) - targets) * weights
        gradient = np.append(np.vdot(errors, outputs), errors.sum(axis=1))
        return -float((targets * logs).sum(axis=0) @ weights), gradient

    start = np.append(1.0, np.log(counts / counts.sum()))
    slopes = (1e-3, None) if slope is None else (slope * reach, slope * reach)
    bounds = [slopes] + [(None, None)] * len(counts)
    with SERIAL_BLAS:
        best = minimize(loss, start, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-8).x
    return Calibration(float(best[0] / reach), best[1:])


def recalibrate_in_the_large(
    calibration: Calibration, held_out: int, network: Network, rows: Rows, rng: np.random.Generator
) -> Calibration:
    """Refit the intercepts on the training rows, if those far outnumber the `held_out` ones.

    A rare class's mean probability rests on the few common rows that score high. A small sample
    has too many or too few of them, by a tenth or more.
    """
    size = min(len(rows), _MOST_ROWS, _MAX_OUTPUTS // rows.n_classes)
    if size < max(2 * held_out, _FEWEST_ROWS):
        return calibration
    drawn = balanced_sample(rows.y, size, rng)
    outputs = network.outputs_on_demand(len(drawn), lambda span: rows.X[drawn[span]])
    weights = None if rows.sample_weight is None else rows.sample_weight[drawn]
    scores = ValidationScores(rows.y[drawn], outputs, rows.totals, weights)
    return calibrate(scores, calibration.slope)


def _one_row(validation: ValidationScores) -> float:
    """Return the weight that counts as one row in Platt's targets: the lightest class's mean."""
    if validation.sample_weight is None:
        return 1.0
    here = validation.sampled > 0
    totals = np.bincount(validation.y, validation.sample_weight, len(here))
    return float((totals[here] / validation.sampled[here]).min())
