"""From raw outputs to probabilities at the real class frequencies."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from rbfflow.core.arrays import Floats
from rbfflow.learning.evidence import Evidence


@dataclass(frozen=True, eq=False)
class Calibration:
    """softmax(slope · outputs + intercepts). With two classes this is Platt's sigmoid."""

    slope: float
    intercepts: Floats

    def probabilities(self, outputs: Floats) -> Floats:
        return np.exp(_log_softmax(self.slope * outputs.T + self.intercepts[:, None])).T


def calibrate(evidence: Evidence) -> Calibration:
    """The calibration of greatest likelihood. Its slope is positive, so rankings are kept."""
    counts, y = evidence.counts, evidence.y
    outputs = np.ascontiguousarray(evidence.outputs.T, dtype=np.float64)
    outputs = outputs - outputs.mean(axis=0)
    # A few wild outputs, as an unpenalized solver can give, must not set the slope.
    reach = max(float(np.quantile(np.abs(outputs), 0.9)), 1e-3)
    outputs = (outputs / reach).clip(-20, 20)
    # Platt's targets fall just short of 0 and 1, which keeps separable classes' slope finite.
    doubt = 1 / (counts[y] + 2)
    targets = np.tile(doubt / (len(counts) - 1), (len(counts), 1))
    targets[y, np.arange(len(y))] = 1 - doubt
    weights = evidence.weights / counts.min()

    def loss(parameters: Floats) -> tuple[float, Floats]:
        logs = _log_softmax(parameters[0] * outputs + parameters[1:, None])
        errors = (np.exp(logs) - targets) * weights
        gradient = np.append(np.vdot(errors, outputs), errors.sum(axis=1))
        return -float((targets * logs).sum(axis=0) @ weights), gradient

    start = np.append(1.0, np.log(counts / counts.sum()))
    bounds = [(1e-3, None)] + [(None, None)] * len(counts)
    best = minimize(loss, start, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-8).x
    return Calibration(float(best[0] / reach), best[1:])


def _log_softmax(scores: Floats) -> Floats:
    """Over the first axis, along which numpy reduces a few long rows fastest."""
    scores = scores - scores.max(axis=0)
    return scores - np.log(np.exp(scores).sum(axis=0))
