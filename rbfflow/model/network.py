"""Gaussian units and the network made of them: arrays only."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from rbfflow.data.arrays import Bools, Floats
from rbfflow.model.parallel import parallel_map

BLOCK_ROWS = 1024
MANY_ACTIVATIONS = 30_000_000

_SPAN_ROWS = 4 * BLOCK_ROWS
# The estimated error in an output that float32 may cost.
_TOLERANCE = 1e-4
_SPARSE_SHARE = 0.1
# Activations are floored, since products that underflow to subnormals are slow.
LOWEST_EXPONENT = -300.0
_LOWEST_FLOAT32 = np.float32(-30)

_FloatType = type[np.floating[Any]]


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

    def activations(self, X: Floats, dtype: _FloatType = np.float64) -> Floats:
        """Compute φ for every row of X and every unit, of shape (rows, units)."""
        origin, coefficients = self.expansion
        powers = np.empty((len(X), len(coefficients)), dtype)
        shifted = np.subtract(X, origin, out=powers[:, : len(origin)], casting="same_kind")
        if self.widths.ndim == 2:
            np.square(shifted, out=powers[:, len(origin) : -1])
        else:
            powers[:, -2] = np.einsum("ij,ij->i", shifted, shifted)
        powers[:, -1] = 1
        if self._sparse is None:
            exponent = powers @ coefficients.astype(dtype, copy=False)
        else:
            exponent = (self._sparse[dtype] @ powers.T).T
        lowest = LOWEST_EXPONENT if dtype is np.float64 else _LOWEST_FLOAT32
        return np.exp(exponent.clip(lowest, 0, out=exponent), out=exponent)

    def blocks(self, X: Floats, dtype: _FloatType = np.float64) -> Iterator[tuple[slice, Floats]]:
        """Yield each block of rows of X, as a slice, with its activations."""
        for start in range(0, len(X), BLOCK_ROWS):
            block = slice(start, start + BLOCK_ROWS)
            yield block, self.activations(X[block], dtype)

    def is_large_job(self, rows: int) -> bool:
        """Return whether this many rows make threads and float32 worth their setting up."""
        return rows * len(self) >= MANY_ACTIVATIONS

    @cached_property
    def float32_error(self) -> Floats:
        """About how far each unit's activation may be off in float32.

        Near the center, the exponent is a difference of terms as large as its constant one.
        """
        return np.finfo(np.float32).eps * (1 - self.expansion[1][-1])

    @cached_property
    def reads_few(self) -> Bools:
        """Which units ignore so many features that skipping those is quicker than BLAS."""
        read = np.isfinite(self.widths.reshape(len(self), -1)).mean(axis=1)
        return read <= _SPARSE_SHARE

    @cached_property
    def _sparse(self) -> dict[_FloatType, csr_array] | None:
        """The expansion's matrix without its zeros, if every unit reads few features."""
        if not self.reads_few.all():
            return None
        matrix = csr_array(self.expansion[1].T)
        return {np.float64: matrix, np.float32: matrix.astype(np.float32)}

    @cached_property
    def expansion(self) -> tuple[Floats, Floats]:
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
        """Compute the raw outputs for encoded rows, of shape (rows, classes)."""
        return self.outputs_on_demand(len(X), lambda span: X[span])

    def outputs_on_demand(self, rows: int, encoded: Callable[[slice], Floats]) -> Floats:
        """Compute the outputs of `rows` rows, calling `encoded` for a slice of them at a time.

        A large job runs on several threads, and in float32 for the units that it suits.
        """
        many = self.units.is_large_job(rows)
        parts = self._mixed_parts if many else self._float64_parts
        outputs = np.full((rows, len(self.bias)), self.bias, np.float64)

        def score(start: int) -> None:
            span = slice(start, start + _SPAN_ROWS)
            X = encoded(span)
            for units, weights in parts:
                for block, activations in units.blocks(X, weights.dtype.type):
                    outputs[span][block] += activations @ weights

        with parallel_map(rows > _SPAN_ROWS) as mapped:
            list(mapped(score, range(0, rows, _SPAN_ROWS)))
        return outputs

    @cached_property
    def _float64_parts(self) -> list[tuple[Units, Floats]]:
        return self._parts(np.zeros(len(self.units), bool))

    @cached_property
    def _mixed_parts(self) -> list[tuple[Units, Floats]]:
        """The groups of units, with as many in float32 as keep the error within tolerance."""
        errors = self.units.float32_error * np.abs(self.weights).max(axis=1)
        order, coarse = np.argsort(errors, kind="stable"), np.empty(len(errors), bool)
        coarse[order] = np.cumsum(errors[order] ** 2) <= _TOLERANCE**2
        return self._parts(coarse)

    def _parts(self, coarse: Bools) -> list[tuple[Units, Floats]]:
        """Group the units that are evaluated alike, with weights in float32 where `coarse`."""
        centers, widths, few = self.units.centers, self.units.widths, self.units.reads_few
        return [
            (Units(centers[some], widths[some]), self.weights[some].astype(dtype))
            for typed, dtype in [(coarse, "float32"), (~coarse, "float64")]
            for some in (typed & few, typed & ~few)
            if some.any()
        ]
