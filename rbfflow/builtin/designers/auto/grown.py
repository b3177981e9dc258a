"""A logistic network whose units each read a few features, and how descent moves it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rbfflow.builtin.designers.auto import loops
from rbfflow.plugin import Floats, Ints, Network, Units

# On the squared weights, against a loss that is summed over the rows.
PENALTY = 1.5

_BATCH_ROWS = 256
_BLOCK_ROWS = 1024
_RATE = 0.07


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows in random order, in float32 and on the last axis.

    Attributes:
        X: Of shape (features, rows).
        bins: Each value's bin among the bumps', of the same shape.
        targets: One-hot, of shape (outputs, rows). Two classes need only the second's output.
    """

    X: Floats
    bins: Ints
    targets: Floats
    weights: Floats

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, index: Ints) -> "Sample":
        X, targets, weights = (a.take(index, -1) for a in (self.X, self.targets, self.weights))
        return Sample(X, self.bins.take(index, -1), targets, weights)


@dataclass(frozen=True, eq=False)
class Grown:
    """A network whose first unit ignores every feature, and so is the bias.

    Attributes:
        centers: Of shape (units, features).
        precisions: 1/d², of the same shape, and zero for the features that a unit ignores.
        weights: Of shape (units, outputs).
    """

    centers: Floats
    precisions: Floats
    weights: Floats

    @classmethod
    def seed(cls, sample: Sample) -> "Grown":
        """The bias alone."""
        hits, blank = sample.targets @ sample.weights + 1, np.zeros((1, len(sample.X)), np.float32)
        rest = sample.weights.sum() + 2 - hits if len(hits) == 1 else hits.mean()
        return cls(blank, blank, np.log(hits / rest)[None])

    @cached_property
    def cells(self) -> loops.Cells:
        places = np.flatnonzero(self.precisions > 0)
        units, width = self.centers.shape
        starts = places.searchsorted(width * np.arange(units + 1))
        return starts, places % width, self.centers.take(places), self.precisions.take(places)

    def activations(self, X: Floats, first: int, rows: int) -> Floats:
        """Of shape (units, rows), for that many of the columns of X from `first` on."""
        activations = np.empty((len(self.weights), rows), np.float32)
        loops.activate(X, first, self.cells, activations)
        return activations

    def logits(self, X: Floats) -> Floats:
        """Of shape (outputs, rows)."""
        logits = np.empty((self.weights.shape[1], X.shape[1]), np.float32)
        for first in range(0, X.shape[1], _BLOCK_ROWS):
            block = logits[:, first : first + _BLOCK_ROWS]
            block[:] = self.weights.T @ self.activations(X, first, block.shape[1])
        return logits

    def loss(self, sample: Sample) -> float:
        """The weighted sum of the rows' log losses."""
        p = self.logits(sample.X)
        loops.softmax(p)
        right = (
            abs(1 - sample.targets[0] - p[0]) if len(p) == 1 else (p * sample.targets).sum(axis=0)
        )
        return -float(np.log(right + 1e-7) @ sample.weights)

    def take(self, units: Ints) -> "Grown":
        return Grown(self.centers[units], self.precisions[units], self.weights[units])

    def joined(self, other: "Grown") -> "Grown":
        return Grown(
            np.vstack([self.centers, other.centers]),
            np.vstack([self.precisions, other.precisions]),
            np.vstack([self.weights, other.weights]),
        )

    def after(self, units: int) -> "Grown":
        """What the units after this many add, with a bias of zero."""
        rest = self.take(np.append(0, np.arange(units, len(self.weights))))
        rest.weights[0] = 0
        return rest

    def network(self, columns: Ints, n_features: int) -> Network:
        """As an ordinary network, on a table in which this one's features are `columns`."""
        shape = len(self.centers) - 1, n_features
        units = Units(np.zeros(shape), np.full(shape, np.inf))
        units.centers[:, columns] = self.centers[1:]
        with np.errstate(divide="ignore"):
            units.widths[:, columns] = self.precisions[1:] ** -0.5
        weights = per_class(self.weights.astype(float))
        return Network(units, weights[1:], weights[0])


def per_class(outputs: Floats) -> Floats:
    """With a column for each class, where two classes shared one."""
    return outputs * [-0.5, 0.5] if outputs.shape[1] == 1 else outputs


def descend(
    grown: Grown, sample: Sample, steps: int, fixed: int, rng: np.random.Generator
) -> Grown:
    """Move centers, widths and weights by Adam, at a rate that falls over the last half.

    The first `fixed` units stay as they are.
    """
    batch = min(_BATCH_ROWS, len(sample))
    batches = -(-len(sample) // batch)
    turns = (rng.integers(batches) + np.arange(steps)) % batches
    firsts = turns * (len(sample) - batch) // max(batches - 1, 1)
    rates = _RATE * np.minimum(1, 2 - 2 * np.arange(1, steps + 1) / (steps + 1))
    moved, read = grown.take(np.arange(len(grown.weights))), grown.precisions > 0
    room = np.empty((len(moved.weights), batch), np.float32)
    arrays = sample.X, sample.targets, sample.weights
    loops.descend(arrays, firsts, rates, moved.cells, moved.weights, room, PENALTY, fixed)
    moved.centers[read], moved.precisions[read] = moved.cells[2:]
    return moved
