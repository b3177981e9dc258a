"""Gaussian units and the network made of them: arrays only."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rbfflow.data.arrays import Floats
from rbfflow.model.parallel import parallel_map

BLOCK_ROWS = 1024
# From this many rows × units on, threads and float32 are worth their setting up.
MANY_ACTIVATIONS = 30_000_000

_SPAN_ROWS = 4 * BLOCK_ROWS
# The estimated error in an output that float32 may cost.
_TOLERANCE = 1e-4
# Activations are floored, since products that underflow to subnormals are slow.
_LOWEST_FLOAT64, _LOWEST_FLOAT32 = -300.0, np.float32(-30)

FloatType = type[np.floating[Any]]


@dataclass(frozen=True, eq=False)
class Units:
    """Gaussian units: φ(x) = exp(−Σⱼ ((xⱼ − cⱼ) / dⱼ)²).

    Attributes:
        centers: c, of shape (units, features).
        widths: d, of shape (units,) or (units, features). An infinite width ignores a feature.
    """

    centers: Floats
    widths: Floats

    def __len__(self) -> int:
        return len(self.centers)

    def activations(self, X: Floats, dtype: FloatType = np.float64) -> Floats:
        """φ for every row of X and every unit, of shape (rows, units)."""
        origin, coefficients = self._expansion
        powers = np.empty((len(X), len(coefficients)), dtype)
        shifted = np.subtract(X, origin, out=powers[:, : len(origin)], casting="same_kind")
        if self.widths.ndim == 2:
            np.square(shifted, out=powers[:, len(origin) : -1])
        else:
            powers[:, -2] = np.einsum("ij,ij->i", shifted, shifted)
        powers[:, -1] = 1
        exponent = powers @ coefficients.astype(dtype, copy=False)
        lowest = _LOWEST_FLOAT64 if dtype is np.float64 else _LOWEST_FLOAT32
        return np.exp(exponent.clip(lowest, 0, out=exponent), out=exponent)

    def blocks(self, X: Floats, dtype: FloatType = np.float64) -> Iterator[tuple[slice, Floats]]:
        """The activations a block of rows at a time, each with the rows of X that it covers."""
        for start in range(0, len(X), BLOCK_ROWS):
            block = slice(start, start + BLOCK_ROWS)
            yield block, self.activations(X[block], dtype)

    @cached_property
    def float32_error(self) -> Floats:
        """About how far each unit's activation may be off in float32.

        Near the center, the exponent is a difference of terms as large as its constant one.
        """
        return np.finfo(np.float32).eps * (1 - self._expansion[1][-1])

    @cached_property
    def _expansion(self) -> tuple[Floats, Floats]:
        """An origin, and the matrix that takes [x, x², 1] about it to the exponents.

        Expanding the square cancels badly far from zero, so the origin is amid the centers.
        """
        origin = self.centers.mean(axis=0, dtype=np.float64)
        centers = self.centers - origin
        precision = self.widths.reshape(len(self), -1) ** -2.0
        constant = (precision * centers**2).sum(axis=1)
        return origin, np.vstack([2 * (precision * centers).T, -precision.T, -constant])


@dataclass(frozen=True, eq=False)
class Network:
    """Units with output weights: one output per class, and the largest wins.

    Attributes:
        weights: Of shape (units, classes).
        bias: Of shape (classes,).
    """

    units: Units
    weights: Floats
    bias: Floats

    def outputs(self, X: Floats) -> Floats:
        """The raw outputs for encoded rows, of shape (rows, classes)."""
        return self.outputs_on_demand(len(X), lambda span: X[span])

    def outputs_on_demand(self, rows: int, encoded: Callable[[slice], Floats]) -> Floats:
        """As `outputs`, for rows that are encoded a span at a time.

        A large job runs on several threads, and in float32 for the units that it suits.
        """
        many = rows * len(self.units) >= MANY_ACTIVATIONS
        parts = self._by_float_type if many else [(self.units, self.weights.astype(np.float64))]
        outputs = np.full((rows, len(self.bias)), self.bias, np.float64)

        def score(start: int) -> None:
            span = slice(start, start + _SPAN_ROWS)
            X = encoded(span)
            for units, weights in parts:
                for block, activations in units.blocks(X, weights.dtype.type):
                    outputs[span][block] += activations @ weights

        with parallel_map() if many else nullcontext(map) as mapped:
            list(mapped(score, range(0, rows, _SPAN_ROWS)))
        return outputs

    @cached_property
    def _by_float_type(self) -> list[tuple[Units, Floats]]:
        """The most units whose float32 errors stay in tolerance, and the rest, with weights."""
        errors = self.units.float32_error * np.abs(self.weights).max(axis=1)
        order = np.argsort(errors, kind="stable")
        suited = np.cumsum(errors[order] ** 2) <= _TOLERANCE**2
        centers, widths = self.units.centers, self.units.widths
        return [
            (Units(centers[some], widths[some]), self.weights[some].astype(dtype))
            for some, dtype in [(order[suited], "float32"), (order[~suited], "float64")]
            if len(some)
        ]
