"""From raw outputs to probabilities at the real class frequencies."""

from dataclasses import dataclass

import numpy as np

from rbfflow.data.arrays import Floats


@dataclass(frozen=True, eq=False)
class Calibration:
    """softmax(slope · outputs + intercepts). With two classes this is Platt's sigmoid."""

    slope: float
    intercepts: Floats

    def probabilities(self, outputs: Floats) -> Floats:
        return np.exp(log_softmax(self.slope * outputs.T + self.intercepts[:, None])).T


def log_softmax(scores: Floats) -> Floats:
    """Over the first axis, along which numpy reduces a few long rows fastest."""
    scores = scores - scores.max(axis=0)
    return scores - np.log(np.exp(scores).sum(axis=0))
