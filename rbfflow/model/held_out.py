"""Held-out outputs, on which a model's threshold and calibration are fitted, and which it keeps."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.sampling import balanced_sample

# A model stores at most this many outputs: 200 kB.
_MAX_STORED_OUTPUTS = 50_000
# With fewer rows of a class than this, a threshold would be set by luck.
_MIN_STORED_PER_CLASS = 20
_WEIGHT_BITS = 8


@dataclass(frozen=True, eq=False)
class ValidationScores:
    """A network's outputs for a sample of the original rows, drawn at any rate for each class.

    Attributes:
        y: Each row's class. A class may be absent.
        outputs: Held-out outputs, of shape (rows, classes).
        counts: The rows of each class in the whole, before any sampling or resampling. Where rows
            have weights, their sums, at a mean weight of 1.
        sample_weight: The weights of the rows that are here, if they have any.
        clusters: Numbers the rows that share their luck. None if the rows are independent.
        in_time: Whether the clusters are periods, of which the next will have its own luck.
    """

    y: Ints
    outputs: Floats
    counts: Ints | Floats
    sample_weight: Floats | None = None
    clusters: Ints | None = None
    in_time: bool = False

    @cached_property
    def sampled(self) -> Ints:
        """The rows of each class that are here."""
        return np.bincount(self.y, minlength=len(self.counts))

    @cached_property
    def weights(self) -> Floats:
        """How many rows of the whole each row stands for, with its weight. Count rows by this."""
        return share_out(self.counts, self.y, self.sample_weight)

    @cached_property
    def leads(self) -> Floats:
        """How far each class's output is above the best of the others', as (rows, classes)."""
        return leads(self.outputs)

    def sample(self, size: int, seed: int) -> "ValidationScores":
        """Draw at most `size` rows, equally many of each class where possible."""
        return self._take(balanced_sample(self.y, size, np.random.default_rng(seed)))

    def _take(self, rows: Ints) -> "ValidationScores":
        weights = None if self.sample_weight is None else self.sample_weight[rows]
        clusters = None if self.clusters is None else self.clusters[rows]
        y, outputs = self.y[rows], self.outputs[rows]
        return replace(self, y=y, outputs=outputs, sample_weight=weights, clusters=clusters)

    def compact(self, seed: int) -> "ValidationScores | None":
        """Shrink the scores for a model to store, or return None if too few rows would fit."""
        classes = len(self.counts)
        size = _MAX_STORED_OUTPUTS // classes
        if size < min(len(self.y), _MIN_STORED_PER_CLASS * classes):
            return None
        some = self.sample(size, seed)
        # In the table's order, the classes would tell each row's label.
        some = some._take(np.lexsort([some.outputs[:, 0], some.y]))
        if some.sample_weight is not None:
            # A weight may be someone's amount.
            fractions, exponents = np.frexp(some.sample_weight)
            fractions = np.round(fractions * 2**_WEIGHT_BITS) / 2**_WEIGHT_BITS
            some = replace(some, sample_weight=np.ldexp(fractions, exponents))
        return some._typed(np.min_scalar_type(classes), np.float32)

    def widened(self) -> "ValidationScores":
        """Convert compact scores to 64-bit types, in which arithmetic does not overflow."""
        return self._typed(np.int64, np.float64)

    def _typed(self, integer: DTypeLike, real: DTypeLike) -> "ValidationScores":
        weights = None if self.sample_weight is None else self.sample_weight.astype(real)
        y, outputs = self.y.astype(integer), self.outputs.astype(real)
        clusters = None if self.clusters is None else self.clusters.astype(integer)
        return replace(self, y=y, outputs=outputs, sample_weight=weights, clusters=clusters)


def leads(outputs: Floats) -> Floats:
    """Return how far each class's output is above the best of the others'."""
    if outputs.shape[1] == 2:
        return outputs - outputs[:, ::-1]
    second, first = np.partition(outputs, -2, axis=1)[:, -2:].T[:, :, None]
    return outputs - np.where(outputs == first, second, first)


def share_out(totals: Ints | Floats, y: Ints, sample_weight: Floats | None) -> Floats:
    """Divide each class's total among its rows, in proportion to their weights."""
    sums = np.bincount(y, sample_weight, len(totals))
    shares = (totals / np.where(sums > 0, sums, 1))[y]
    return shares if sample_weight is None else shares * sample_weight
