"""The row-by-row loops of LMS and RAN, and the decorator that compiles them. It loads numba."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numba import njit

from rbfflow.plugin import Floats, Ints

_F = TypeVar("_F", bound=Callable[..., Any])


def compiled(loop: _F, **options: Any) -> _F:
    """Compile a loop, with a cache on disk as far as one can be written."""
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        dispatcher = njit(loop, cache=True, **options)
    except RuntimeError:
        return njit(loop, **options)
    compile_and_save = dispatcher.compile

    def compile_anyway(signature: Any) -> Any:
        try:
            return compile_and_save(signature)
        except OSError:
            # The disk is full. numba has kept the compiled code, and will not try to save it again.
            return compile_and_save(signature)

    dispatcher.compile = compile_anyway
    return dispatcher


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
