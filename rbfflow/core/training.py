"""The objects that designers and solvers are handed, and those they hand back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rbfflow.core.arrays import Floats, Ints
from rbfflow.core.network import Units


@dataclass(frozen=True, eq=False)
class Rows:
    """Encoded training rows, after any resampling.

    Attributes:
        X: Finite features, of shape (rows, features).
        y: Each row's class, from 0 to n_classes − 1. Every class has a row, except among the
            held-out rows of an inner fold.
        inner_folds: None when the rows are original and independent, so that leave-one-out or
            any random split of them is honest. Otherwise whatever is tuned must be judged on
            these folds, which are built on first use. Empty when the rows are too few to split.
        classes: The labels as text, for options that name a class.
    """

    X: Floats
    y: Ints
    n_classes: int
    inner_folds: "Sequence[InnerFold] | None" = None
    classes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def counts(self) -> Ints:
        """Rows per class."""
        return np.bincount(self.y, minlength=self.n_classes)

    @cached_property
    def targets(self) -> Floats:
        """The classes one-hot, of shape (rows, classes)."""
        return np.eye(self.n_classes)[self.y]

    @cached_property
    def weights(self) -> Floats:
        """N/Nᵢ for each row of class i, under which every class counts the same."""
        return (len(self) / np.maximum(self.counts, 1))[self.y]

    def take(self, index: Ints) -> "Rows":
        """Some of the rows. The inner folds stay those of the whole."""
        return replace(self, X=self.X[index], y=self.y[index])


@dataclass(frozen=True, eq=False)
class InnerFold:
    """Rows to fit on, resampled by themselves, and original rows to judge that fit on.

    Both are in the same feature space as the rows that they were split from.
    """

    train: Rows
    held_out: Rows


@dataclass(frozen=True, eq=False)
class Problem:
    """What a solver is asked: output weights for these units on these rows.

    Attributes:
        known_activations: The whole matrix, from a designer that already holds it.
    """

    rows: Rows
    units: Units
    known_activations: Floats | None = None

    def activations(self) -> Floats:
        """The whole matrix, of shape (rows, units). Prefer `blocks` for large tables."""
        if self.known_activations is not None:
            return self.known_activations
        return self.units.activations(self.rows.X)

    def blocks(self) -> Iterator[tuple[slice, Floats]]:
        """The activations a block at a time, each with its slice of the rows. Read-only."""
        if self.known_activations is not None:
            return iter([(slice(0, len(self.rows)), self.known_activations)])
        return self.units.blocks(self.rows.X)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Outputs for original rows, each from a fit that did not see that row or a copy of it.

    The rows may be a sample, at a different rate for each class, if it is random within a class.

    Attributes:
        y: Each row's class.
        outputs: Of shape (rows, classes).
    """

    y: Ints
    outputs: Floats


@dataclass(frozen=True, eq=False)
class Solution:
    """Output weights for some units.

    Attributes:
        weights: Of shape (units, classes).
        bias: Of shape (classes,).
        held_out: Honest outputs, where fitting gave them anyway. They spare the threshold and
            the calibration a cross-validation of their own.
    """

    weights: Floats
    bias: Floats
    held_out: HeldOut | None = None


@dataclass(frozen=True, eq=False)
class Design:
    """A designer's units and, if it selected them together with their weights, those too."""

    units: Units
    solution: Solution | None = None


@dataclass(frozen=True, eq=False)
class Context:
    """What a designer or solver may use besides its data.

    Attributes:
        rng: The only source of randomness, so that a seed repeats a fit.
        listener: Receives what is passed to `report`; None when nobody listens.
    """

    rng: np.random.Generator
    listener: Callable[[int, dict[str, float]], None] | None = None

    def report(self, step: int, **values: float) -> None:
        """Record progress at a generation or epoch. A tracked run shows each name as a curve."""
        if self.listener is not None:
            self.listener(step, values)

    def quiet(self) -> "Context":
        """The same context without reporting, for a solver called inside a designer's loop."""
        return replace(self, listener=None)
