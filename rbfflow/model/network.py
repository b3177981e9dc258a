"""Gaussian units and the network made of them: arrays only."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from rbfflow.data.arrays import Bools, Floats, Ints
from rbfflow.model.parallel import parallel_map

BLOCK_ROWS = 1024
MANY_ACTIVATIONS = 30_000_000

_SPAN_ROWS = 4 * BLOCK_ROWS
# The estimated error in an output that float32 may cost.
_TOLERANCE = 1e-4
_SPARSE_SHARE = 0.2
# Scoring passes over a block several times, so it keeps one this small, which stays in the cache.
_BLOCK_BYTES, _LEAST_BLOCK_ROWS = 2**20, 64
# Activations are floored, since products that underflow to subnormals are slow.
LOWEST_EXPONENT = -300.0
_LOWEST_FLOAT32 = np.float32(-30)

_FloatType = type[np.floating[Any]]


@dataclass(frozen=True, eq=False)
class Ramps:
    """The one-sided factors of some units, in the units' order. Each array has one value a factor.

    Attributes:
        slopes: The factor's side over its width.
    """

    units: Ints
    columns: Ints
    centers: Floats
    slopes: Floats

    def __len__(self) -> int:
        return len(self.units)

    def take(self, index: Ints | Bools) -> "Ramps":
        return Ramps(
            self.units[index], self.columns[index], self.centers[index], self.slopes[index]
        )

    def squares(self, columns: Floats) -> Floats:
        """Compute each factor's −log, as (factors, rows), from features as (features, rows)."""
        gaps = np.ascontiguousarray(columns)[self.columns]
        gaps -= self.centers.astype(gaps.dtype)[:, None]
        gaps *= self.slopes.astype(gaps.dtype)[:, None]
        return np.square(np.minimum(gaps, 0, out=gaps), out=gaps)

    def sums(self, columns: Floats, places: Ints, size: int) -> Floats:
        """Add up the `squares` at each factor's place, in an array of shape (size, rows)."""
        ones, factors = np.ones(len(self), columns.dtype), np.arange(len(self))
        return csr_array((ones, (places, factors)), (size, len(self))) @ self.squares(columns)


@dataclass(frozen=True, eq=False)
class Units:
    """Gaussian units: φ(x) = exp(−Σⱼ ((xⱼ − cⱼ) / dⱼ)²). `len` gives their number.

    A unit may be one-sided in a feature: that factor stays at 1 on one side of the center. So the
    unit only rises with the feature, or only falls, which is what keeps a monotonic constraint.

    Attributes:
        centers: c, of shape (units, features).
        widths: d, of shape (units,) or (units, features). An infinite width ignores a feature.
        sides: Of shape (units, features), as the widths must then be: 1 where a factor rises to
            its center and stays there, −1 where it falls from there, and 0 for a bell. None if
            all are bells.
    """

    centers: Floats
    widths: Floats
    sides: Ints | None = None

    def __len__(self) -> int:
        return len(self.centers)

    def take(self, index: Ints | Bools) -> "Units":
        """Return a copy of some of the units."""
        sides = None if self.sides is None else self.sides[index]
        return Units(self.centers[index], self.widths[index], sides)

    @classmethod
    def joined(cls, parts: Sequence["Units"]) -> "Units":
        """Return the units of all the parts, whose widths are all per unit or all per feature."""
        centers = np.concatenate([part.centers for part in parts])
        widths = np.concatenate([part.widths for part in parts])
        sides = np.concatenate([part.column_sides for part in parts])
        return cls(centers, widths, sides if sides.any() else None)

    def weight_bounds(self, directions: Ints) -> tuple[Floats, Floats]:
        """Return the least and greatest weight at which each unit keeps the constraints.

        Each is zero or infinite. A bell in a constrained feature has zero for both.

        Args:
            directions: For each feature, 1 if the output may only rise with it, −1 if it may only
                fall, and else 0.
        """
        read = np.isfinite(self.widths.reshape(len(self), -1)) & (directions != 0)
        ways = self.column_sides * directions
        along, against = (read & (ways >= 0)).any(axis=1), (read & (ways <= 0)).any(axis=1)
        return np.where(along, 0, -np.inf), np.where(against, 0, np.inf)

    @property
    def column_sides(self) -> Ints:
        """The sides as (units, features), even where all factors are bells."""
        return np.zeros(self.centers.shape, np.int8) if self.sides is None else self.sides

    @property
    def bell_precisions(self) -> Floats:
        """1/d² as (units, features) or (units, 1), and zero for the one-sided factors."""
        precision = np.square(1 / self.widths.reshape(len(self), -1))
        return precision if self.sides is None else precision * (self.sides == 0)

    @cached_property
    def ramps(self) -> Ramps:
        """The one-sided factors, which the `expansion` leaves out."""
        if self.sides is None:
            return Ramps(np.empty(0, int), np.empty(0, int), np.empty(0), np.empty(0))
        cells = np.nonzero(self.sides * np.isfinite(self.widths))
        return Ramps(
            cells[0], cells[1], self.centers[cells], self.sides[cells] / self.widths[cells]
        )

    def activations(self, X: Floats, dtype: _FloatType = np.float64) -> Floats:
        """Compute φ for every row of X and every unit, of shape (rows, units)."""
        origin, coefficients = self.expansion
        if self._shared is not None:
            precisions, coefficients = self._shared
        powers = np.empty((len(X), len(coefficients)), dtype)
        shifted = np.subtract(X, origin, out=powers[:, : len(origin)], casting="same_kind")
        if self._shared is None:
            np.square(shifted, out=powers[:, len(origin) : -1])
        else:
            powers[:, len(origin) : -1] = np.square(shifted) @ precisions.astype(dtype, copy=False)
        powers[:, -1] = 1
        if self._sparse is not None:
            exponent = (self._sparse[dtype] @ powers.T).T
        elif self.ramps:
            # The rows go last in memory, as they do in the ramps' sums.
            exponent = (coefficients.T.astype(dtype, copy=False) @ powers.T).T
        else:
            exponent = powers @ coefficients.astype(dtype, copy=False)
        if ramps := self.ramps:
            exponent -= ramps.sums(X.T.astype(dtype, order="C"), ramps.units, len(self)).T
        lowest = LOWEST_EXPONENT if dtype is np.float64 else _LOWEST_FLOAT32
        # Looking is quicker than clipping, and float32 is used only where rounding is harmless.
        if dtype is np.float64 or exponent.min(initial=0) < lowest:
            exponent.clip(lowest, 0, out=exponent)
        return np.exp(exponent, out=exponent)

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
        ramps = self.ramps
        steep = np.bincount(ramps.units, np.abs(ramps.slopes * ramps.centers), len(self))
        return np.finfo(np.float32).eps * (1 - self.expansion[1][-1] + steep)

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
    def _shared(self) -> tuple[Floats, Floats] | None:
        """A shorter expansion, if runs of units share their widths, as a ridge network's do.

        It is each run's 1/d² as (features, runs), and the matrix for [x, x² times those, 1].
        """
        origin, matrix = self.expansion
        if self.widths.ndim == 1:
            return np.ones((len(origin), 1)), matrix
        linear, squared, constant = np.split(matrix, [len(origin), -1])
        starts = np.append(True, (squared[:, 1:] != squared[:, :-1]).any(axis=0))
        if self._sparse is not None or 2 * starts.sum() > len(origin):
            return None
        runs = np.eye(starts.sum())[:, starts.cumsum() - 1]
        return -squared[:, starts], np.vstack([linear, -runs, constant])

    @cached_property
    def expansion(self) -> tuple[Floats, Floats]:
        """An origin, and the matrix that takes [x, x², 1] about it to the bells' exponents.

        Expanding the square cancels badly far from zero, so the origin is amid the centers.
        """
        origin = self.centers.mean(axis=0, dtype=np.float64)
        centers, precision = self.centers - origin, self.bell_precisions
        constant = (precision * centers**2).sum(axis=1)
        return origin, np.vstack([2 * (precision * centers).T, -precision.T, -constant])


@dataclass(frozen=True, eq=False)
class Network:
    """Units with output weights: one output per class, and the largest wins.

    Attributes:
        units: The hidden layer.
        weights: Of shape (units, classes).
        bias: Of shape (classes,).
    """

    units: Units
    weights: Floats
    bias: Floats

    def outputs(self, X: Floats, tolerance: float | None = None) -> Floats:
        """Compute the raw outputs for encoded rows, of shape (rows, classes).

        Args:
            tolerance: The error in an output that is worth float32's speed. By default 1e-4 in a
                large job, and none in a small one.
        """
        return self.outputs_on_demand(len(X), lambda span: X[span], tolerance)

    def outputs_on_demand(
        self, rows: int, encoded: Callable[[slice], Floats], tolerance: float | None = None
    ) -> Floats:
        """Compute the outputs of `rows` rows, calling `encoded` for a slice of them at a time."""
        if tolerance is None:
            tolerance = _TOLERANCE if self.units.is_large_job(rows) else 0
        if (parts := self._parts_by_tolerance.get(tolerance)) is None:
            parts = self._parts_by_tolerance[tolerance] = self._parts(tolerance)
        outputs = np.full((rows, len(self.bias)), self.bias, np.float64)

        def score(start: int) -> None:
            span = slice(start, start + _SPAN_ROWS)
            X = encoded(span)
            for units, weights in parts:
                step = max(_BLOCK_BYTES // weights[:, 0].nbytes, _LEAST_BLOCK_ROWS)
                for block in (slice(first, first + step) for first in range(0, len(X), step)):
                    activations = units.activations(X[block], weights.dtype.type)
                    outputs[span][block] += _weighted_sums(activations, weights)

        with parallel_map(rows > _SPAN_ROWS) as mapped:
            list(mapped(score, range(0, rows, _SPAN_ROWS)))
        return outputs

    @cached_property
    def _parts_by_tolerance(self) -> dict[float, list[tuple[Units, Floats]]]:
        return {}

    def _parts(self, tolerance: float) -> list[tuple[Units, Floats]]:
        """Group the units that are evaluated alike, with as many weights in float32 as may be."""
        coarse, few = np.zeros(len(self.units), bool), self.units.reads_few
        if tolerance:
            errors = self.units.float32_error * np.abs(self.weights).max(axis=1)
            order = np.argsort(errors, kind="stable")
            coarse[order] = np.cumsum(errors[order] ** 2) <= tolerance**2
        return [
            (self.units.take(some), self.weights[some].astype(dtype, order="F"))
            for typed, dtype in [(coarse, "float32"), (~coarse, "float64")]
            for some in (typed & few, typed & ~few)
            if some.any()
        ]


def _weighted_sums(activations: Floats, weights: Floats) -> Floats:
    # BLAS takes two vectors in half the time that it takes a matrix of two columns.
    if weights.shape[1] == 2:
        return np.matmul(activations, weights.T[..., None])[..., 0].T
    return activations @ weights
