"""Integrated gradients (Sundararajan, Taly and Yan, 2017), in closed form."""

import numpy as np
from scipy.special import erf

from rbfflow.analysis.explanation.merging import column_widths
from rbfflow.data.arrays import Floats
from rbfflow.model.network import Units


def integrated_gradients(units: Units, weights: Floats, start: Floats, end: Floats) -> Floats:
    """Each column's part in the change of Σ weight·φ along the line from `start` to `end`.

    On that line a unit is exp(−(at² + 2bt + c)) for t from 0 to 1, so the integrals of φ and tφ
    come from erf. A sum over steps could miss a narrow unit altogether.

    Args:
        weights: Of shape (rows, units).
        start: Of shape (rows, columns), or (1, columns) for one baseline.
        end: Of shape (rows, columns).
    """
    origin = units.centers.mean(axis=0)
    precision = column_widths(units) ** -2.0
    pull = precision * (units.centers - origin)
    step, start = end - start, start - origin

    # A unit that ignores every column that changes has a = 0, and no part in the change.
    a = np.maximum(step**2 @ precision.T, 1e-100)
    b = (step * start) @ precision.T - step @ pull.T
    c = start**2 @ precision.T - 2 * start @ pull.T + (pull * (units.centers - origin)).sum(axis=1)
    root = np.sqrt(a)
    shift = b / root
    peak = np.exp(-np.clip(c - shift**2, 0, 300))
    area = peak * np.sqrt(np.pi) / (2 * root) * (erf(root + shift) - erf(shift))
    fall = np.exp(-np.clip(c, 0, 300)) - np.exp(-np.clip(a + 2 * b + c, 0, 300))
    moment = (fall / 2 - b * area) / a

    area, moment = weights * area, weights * moment
    return -2 * step * (start * (area @ precision) - area @ pull + step * (moment @ precision))
