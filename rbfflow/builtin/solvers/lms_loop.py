"""The row-by-row LMS rule, compiled. Importing this module loads numba."""

import numpy as np

from rbfflow.builtin.compiling import compiled
from rbfflow.plugin import Floats, Ints


@compiled
def adapt(
    activations: Floats,
    y: Ints,
    order: Ints,
    rates: Floats,
    weights: Floats,
    bias: Floats,
    constant: float,
) -> None:
    """Update the weights and bias in place for each row of `order`, at its class's rate.

    `constant` is the input of the bias: 1, or 0 for a network without one.
    """
    units, classes = weights.shape
    for row in order:
        squared_norm = constant
        for unit in range(units):
            squared_norm += activations[row, unit] ** 2
        if squared_norm < 1e-24:
            continue
        rate = rates[y[row]] / max(np.sqrt(squared_norm), squared_norm)
        for output in range(classes):
            error = (y[row] == output) - bias[output]
            for unit in range(units):
                error -= activations[row, unit] * weights[unit, output]
            step = rate * error
            bias[output] += step * constant
            for unit in range(units):
                weights[unit, output] += step * activations[row, unit]
