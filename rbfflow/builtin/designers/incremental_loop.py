"""The row-by-row rule of the resource-allocating network, compiled. This module loads numba."""

import numpy as np

from rbfflow.builtin.compiling import compiled
from rbfflow.plugin import Floats, Ints


@compiled
def learn_until_novel(
    X: Floats,
    y: Ints,
    order: Ints,
    centers: Floats,
    sigmas: Floats,
    weights: Floats,
    size: int,
    epsilon: float,
    rate: float,
    delta: float,
    least_delta: float,
) -> tuple[int, float]:
    """Adapt the first `size` units in place, until a row adds one more or the rows run out.

    Returns the new size and δ. No unit is added once the arrays are full.
    """
    features, classes = X.shape[1], weights.shape[1]
    error = np.empty(classes)
    for row in order:
        error[:] = 0.0
        error[y[row]] = 1.0
        nearest, least, response = 0, np.inf, 0.0
        for unit in range(size):
            squared = 0.0
            for j in range(features):
                squared += (X[row, j] - centers[unit, j]) ** 2
            activation = np.exp(-squared / (2 * sigmas[unit] ** 2))
            for k in range(classes):
                error[k] -= activation * weights[unit, k]
            if squared < least:
                nearest, least, response = unit, squared, activation
        wrong = np.abs(error).max() > epsilon
        novel = wrong and np.sqrt(least) > delta and size < len(sigmas)
        if novel:
            centers[size] = X[row]
            sigmas[size] = np.sqrt(least) if size else delta
            weights[size] = error
        elif wrong:
            pull = 2 * rate / sigmas[nearest] * response * (error * weights[nearest]).sum()
            for j in range(features):
                centers[nearest, j] += pull * (X[row, j] - centers[nearest, j])
            for k in range(classes):
                weights[nearest, k] += rate * response * error[k]
        delta = max(least_delta, delta * np.exp(-1 / 17))
        if novel:
            return size + 1, delta
    return size, delta
