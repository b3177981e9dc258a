"""The objects that designers, solvers, thresholds and metrics are handed, and hand back."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.history import Clock
from rbfflow.model.held_out import share_out
from rbfflow.model.network import Units


@dataclass(frozen=True, eq=False)
class Rows:
    """Encoded training rows, after any resampling. `len` gives their number.

    Attributes:
        X: Finite features, of shape (rows, features).
        y: Each row's class, from 0 to n_classes − 1. Every class has a row, except among the
            held-out rows of an inner fold.
        n_classes: How many classes there are.
        inner_folds: None when the rows are original and independent, so that leave-one-out or any
            random split of them is honest. Otherwise whatever is tuned must be judged on these
            folds, which are built on first use. Empty when the rows are too few to split.
        classes: The labels as text, for options that name a class.
        sample_weight: How much each row counts, above zero. None if all count alike.
        horizons: For each column of X that is a position in time, the value that it has in every
            row from after the period of training.
        directions: The monotonic constraints, by column of X: 1 if the output of class 1 less that
            of class 0 may only rise with the column, and −1 if it may only fall. Only components
            that set `keeps_constraints` are handed any.
        names: For each column of X, the features that it is computed from.
    """

    X: Floats
    y: Ints
    n_classes: int
    inner_folds: "Sequence[InnerFold] | None" = None
    classes: tuple[str, ...] = ()
    sample_weight: Floats | None = None
    horizons: Mapping[int, float] = field(default_factory=dict)
    directions: Mapping[int, int] = field(default_factory=dict)
    names: tuple[tuple[str, ...], ...] = ()

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def column_directions(self) -> Ints:
        """The `directions` as an array, with 0 for each free column."""
        return np.array([self.directions.get(j, 0) for j in range(self.X.shape[1])], np.int8)

    @cached_property
    def counts(self) -> Ints:
        """Rows per class."""
        return np.bincount(self.y, minlength=self.n_classes)

    @cached_property
    def totals(self) -> Ints | Floats:
        """The sum of each class's weights, or `counts` if rows have none."""
        return np.bincount(self.y, self.sample_weight, self.n_classes)

    @cached_property
    def targets(self) -> Floats:
        """The classes one-hot, of shape (rows, classes)."""
        return np.eye(self.n_classes)[self.y]

    @cached_property
    def weights(self) -> Floats:
        """N/Nᵢ for each row of class i, under which every class counts the same.

        Within a class, they are in proportion to `sample_weight`.
        """
        return share_out(np.full(self.n_classes, len(self)), self.y, self.sample_weight)

    def take(self, index: Ints) -> "Rows":
        """Return some of the rows. The inner folds stay those of the whole."""
        return replace(
            self, X=self.X[index], y=self.y[index], sample_weight=_at(self.sample_weight, index)
        )


@dataclass(frozen=True, eq=False)
class InnerFold:
    """Rows to fit on, resampled by themselves, and original rows to judge that fit on.

    Both are in the same feature space as the rows that they were split from.

    Attributes:
        train: The rows to fit on.
        held_out: The rows to judge on, which may lack a class.
    """

    train: Rows
    held_out: Rows


@dataclass(frozen=True, eq=False)
class Problem:
    """What a solver is asked: output weights for these units on these rows.

    Attributes:
        rows: The training rows.
        units: The units to fit weights for.
        known_activations: The whole matrix of activations, from a designer that already holds it.
    """

    rows: Rows
    units: Units
    known_activations: Floats | None = None

    def activations(self) -> Floats:
        """Return the whole matrix, of shape (rows, units). Prefer `blocks` for large tables."""
        if self.known_activations is not None:
            return self.known_activations
        return self.units.activations(self.rows.X)

    def blocks(self) -> Iterator[tuple[slice, Floats]]:
        """Yield each slice of the rows with its activations, which must not be written to."""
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
        sample_weight: Those rows' weights. If the training rows have weights and these are left
            out, the outputs go unused.
    """

    y: Ints
    outputs: Floats
    sample_weight: Floats | None = None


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
    """A designer's units and, if it selected them together with their weights, those too.

    Attributes:
        units: The units that it chose.
        solution: Their weights. If it is None, the user's solver fits them.
    """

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
        """Return the context without reporting, for a solver inside a designer's loop."""
        return replace(self, listener=None)


@dataclass(frozen=True, eq=False)
class Predictions:
    """A model's answers for held-out rows, beside the truth. Classes are indices into `classes`.

    Attributes:
        classes: The labels.
        positive: The positive class: the minority, unless the user named another.
        truth: Each row's class. A class may be absent.
        predicted: Each row's predicted class.
        scores: Of shape (rows, classes): how far each class's output is above the best other's.
        probabilities: Of shape (rows, classes).
        columns: The rows' raw features and the columns carried beside them.
        sample_weight: How much each row counts. None if all count alike.
        stands_for: Where the rows are a sample, how many of the table's each one stands for.
            `sample_weight` allows for it already.
        clock: The one of `columns` that says when rows arose, if any is known to.
        clusters: Numbers the rows that share their luck, as those of one group or of one stretch
            of time do. None if the rows are independent.
    """

    classes: tuple[str, ...]
    positive: int
    truth: Ints
    predicted: Ints
    scores: Floats
    probabilities: Floats
    columns: pd.DataFrame = field(default_factory=pd.DataFrame)
    sample_weight: Floats | None = None
    stands_for: Floats | None = None
    clock: Clock | None = None
    clusters: Ints | None = None


def take(predictions: Predictions, rows: Ints) -> Predictions:
    """Return the predictions for some of the rows, which may repeat."""
    return replace(
        predictions,
        truth=predictions.truth[rows],
        predicted=predictions.predicted[rows],
        scores=predictions.scores[rows],
        probabilities=predictions.probabilities[rows],
        columns=predictions.columns.take(rows),
        sample_weight=_at(predictions.sample_weight, rows),
        stands_for=_at(predictions.stands_for, rows),
        clusters=None if predictions.clusters is None else predictions.clusters[rows],
    )


def balanced_weights(y: Ints, sample_weight: Floats | None = None) -> Floats:
    """Return row weights that sum to 1, under which every class that is present counts the same.

    Examples:
        >>> balanced_weights(np.array([0, 0, 1])).tolist()
        [0.25, 0.25, 0.5]
    """
    weights = (1 if sample_weight is None else sample_weight) / np.bincount(y, sample_weight)[y]
    return weights / weights.sum()


def _at(sample_weight: Floats | None, rows: Ints) -> Floats | None:
    return None if sample_weight is None else sample_weight[rows]
