"""Gaussian units and the network made of them: arrays only."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rbfflow.arrays import Floats

BLOCK_ROWS = 1024

# Activations are floored at exp(-300), since products that underflow to subnormals are slow.
_LOWEST_EXPONENT = -300.0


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

    def activations(self, X: Floats) -> Floats:
        """φ for every row of X and every unit, of shape (rows, units)."""
        origin, coefficients = self._expansion
        X = X - origin
        squares = X * X if self.widths.ndim == 2 else np.einsum("ij,ij->i", X, X)
        exponent = np.column_stack([X, squares, np.ones(len(X))]) @ coefficients
        return np.exp(np.clip(exponent, _LOWEST_EXPONENT, 0, out=exponent), out=exponent)

    def blocks(self, X: Floats) -> Iterator[tuple[slice, Floats]]:
        """The activations a block of rows at a time, each with the rows of X that it covers."""
        for start in range(0, len(X), BLOCK_ROWS):
            block = slice(start, start + BLOCK_ROWS)
            yield block, self.activations(X[block])

    @cached_property
    def _expansion(self) -> tuple[Floats, Floats]:
        """An origin, and the matrix that takes [x, x², 1] about it to the exponents.

        Expanding the square cancels badly far from zero, so the origin is amid the centers.
        """
        origin = self.centers.mean(axis=0)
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
        outputs = np.empty((len(X), len(self.bias)))
        for block, activations in self.units.blocks(X):
            outputs[block] = activations @ self.weights + self.bias
        return outputs
