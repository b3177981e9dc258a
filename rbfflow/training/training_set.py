"""Labeled rows before encoding: what a fit starts from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.categories import CategoryRule, as_text
from rbfflow.data.dataset import Dataset
from rbfflow.data.errors import InputError, unknown
from rbfflow.data.inference import infer_schema
from rbfflow.data.schema import Features, Schema
from rbfflow.training.splits import Dependence


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Features with their classes.

    Attributes:
        y: Each row's index in `classes`.
        classes: The sorted labels.
        positive: The index of the class that thresholds and two-class metrics are about.
        sample_weight: How much each row counts, at a mean of 1. None if all count alike.
        stands_for: Where the rows are a sample, how many of the table's each one stands for.
        constraints: 1 for each feature that the positive class's probability may only rise with,
            and −1 for one that it may only fall with.
        doubt: Why it is unclear which class is the rare one, if the user did not say.
    """

    features: Features
    y: Ints
    classes: NDArray[Any]
    positive: int
    dependence: Dependence
    schema: Schema
    sample_weight: Floats | None = None
    stands_for: Floats | None = None
    constraints: Mapping[str, int] = field(default_factory=dict)
    doubt: str | None = None

    @classmethod
    def of(
        cls,
        X: Any,
        labels: Any,
        positive: object = None,
        dependence: Dependence | None = None,
        sample_weight: Any = None,
        schema: Schema | None = None,
        stands_for: Floats | None = None,
    ) -> "TrainingSet":
        """Read a table and its labels. Without a schema, the columns' rules are inferred here."""
        y, classes = _index_labels(labels)
        if len(classes) < 2:
            raise InputError(
                f"The target has only one class, {as_text(classes[0])!r}. "
                "Training needs rows of two or more."
            )
        if schema is None:
            schema, target = infer_schema(X), getattr(labels, "name", None)
            if isinstance(target, str) and target not in schema.rules:
                # So that the command line can evaluate the model on a file.
                schema = replace(schema, target=target, labels=tuple(map(as_text, classes)))
        # A sample may hold as many rows of the common class as of the rare one.
        chosen = _minority(y, stands_for) if positive is None else find_class(positive, classes)
        dependence, weights = dependence or Dependence(), _at_mean_one(sample_weight)
        return cls(schema.read(X), y, classes, chosen, dependence, schema, weights, stands_for)

    @classmethod
    def from_dataset(cls, dataset: Dataset, positive: object = None) -> "TrainingSet":
        dependence = Dependence.of(dataset.groups, dataset.times)
        X, y, weights = dataset.typed, dataset.y, dataset.weights
        return cls.of(X, y, positive, dependence, weights, dataset.schema, dataset.stands_for)

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.y, minlength=len(self.classes))

    @property
    def table_counts(self) -> Ints:
        """The rows of each class in the table that these may be a sample of."""
        return np.bincount(self.y, self.stands_for, len(self.classes)).round().astype(np.int64)

    @property
    def rarest(self) -> int:
        """The class with the fewest rows in that table."""
        return _rarest(self.table_counts)

    @property
    def labels(self) -> tuple[str, ...]:
        """The classes as text."""
        return tuple(as_text(label) for label in self.classes)

    def weights_of(self, index: Ints) -> Floats | None:
        return None if self.sample_weight is None else self.sample_weight[index]

    def without_copies(self) -> "TrainingSet":
        """Return the rows as if each came once."""
        if self.dependence.copies is None:
            return self
        once = self.take(self.dependence.originals(len(self)))
        return replace(once, dependence=replace(once.dependence, copies=None))

    def take(self, index: Ints) -> "TrainingSet":
        """Return some of the rows, with only the classes that they hold."""
        present = np.bincount(self.y[index], minlength=len(self.classes)) > 0
        renumbered = np.cumsum(present) - 1
        y = renumbered[self.y[index]]
        return replace(
            self,
            features=self.features.take(index),
            y=y,
            classes=self.classes[present],
            positive=int(renumbered[self.positive]) if present[self.positive] else _minority(y),
            dependence=self.dependence.take(index),
            sample_weight=_at_mean_one(self.weights_of(index)),
            stands_for=None if self.stands_for is None else self.stands_for[index],
        )


def find_class(label: object, classes: NDArray[Any]) -> int:
    """Return a label's index in `classes`, or raise an error that suggests the nearest."""
    names = tuple(as_text(name) for name in classes)
    if (wanted := CategoryRule(names, ()).category_of(label)) not in names:
        raise unknown("class", as_text(label), names)
    return names.index(wanted)


def _at_mean_one(sample_weight: Any) -> Floats | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, np.float64)
    return weights / weights.mean() if np.ptp(weights) else None


def _index_labels(labels: Any) -> tuple[Ints, NDArray[Any]]:
    codes, distinct = pd.factorize(labels)
    classes, ranks = np.unique(np.asarray(distinct), return_inverse=True)
    return ranks[codes], classes


def _minority(y: Ints, stands_for: Floats | None = None) -> int:
    return _rarest(np.bincount(y, stands_for).round().astype(np.int64))


def _rarest(counts: Ints) -> int:
    """Return the rarest class; of equally rare ones the last, as 1 is of 0 and 1."""
    return int(np.flatnonzero(counts == counts.min())[-1])
