"""Labeled rows before encoding: what a fit starts from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rbfflow.data.arrays import Ints
from rbfflow.data.dataset import Dataset, Schema
from rbfflow.data.errors import InputError, unknown
from rbfflow.data.levels import as_text, spelled_as
from rbfflow.model.features import Features, gather, infer_kinds, names_of
from rbfflow.training.splits import Dependence


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Features with their classes.

    Attributes:
        y: Each row's index in `classes`.
        classes: The sorted labels.
        positive: The index of the class that thresholds and two-class metrics are about.
    """

    features: Features
    y: Ints
    classes: NDArray[Any]
    positive: int
    dependence: Dependence
    schema: Schema

    @classmethod
    def of(
        cls,
        X: Any,
        labels: Any,
        positive: object = None,
        dependence: Dependence | None = None,
        schema: Schema | None = None,
    ) -> "TrainingSet":
        features = gather(X, schema.features if schema else infer_kinds(X))
        y, classes = _index_labels(labels)
        if len(classes) < 2:
            raise InputError(
                f"The target has only one class, {as_text(classes[0])!r}. "
                "Training needs rows of two or more."
            )
        chosen = _minority(y) if positive is None else find_class(positive, classes)
        schema = schema or _schema_of(features, getattr(labels, "name", None), classes)
        return cls(features, y, classes, chosen, dependence or Dependence(), schema)

    @classmethod
    def from_dataset(
        cls, dataset: Dataset, positive: str | None = None, gap: float | str = 0
    ) -> "TrainingSet":
        dependence = Dependence.of(dataset.groups, dataset.times, gap)
        return cls.of(dataset.X, dataset.y, positive, dependence, dataset.schema)

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.y, minlength=len(self.classes))

    @property
    def labels(self) -> tuple[str, ...]:
        """The classes as text."""
        return tuple(as_text(label) for label in self.classes)

    def take(self, index: Ints) -> "TrainingSet":
        """Some of the rows, with only the classes that they hold."""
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
        )


def find_class(label: object, classes: NDArray[Any]) -> int:
    names = [as_text(name) for name in classes]
    (wanted,) = spelled_as(pd.Series([as_text(label)], dtype="category"), names)
    if wanted not in names:
        raise unknown("class", as_text(label), names)
    return names.index(wanted)


def _schema_of(features: Features, target: object, classes: NDArray[Any]) -> Schema:
    """For rows that came from no file, so that the command line can read files for their model."""
    nominal = zip(names_of(features.kinds, "nominal"), features.nominal, strict=True)
    spellings = {name: sorted(column.categories) for name, column in nominal}
    if not isinstance(target, str) or target in features.kinds:
        return Schema(features.kinds, spellings=spellings)
    spellings[target] = [as_text(label) for label in classes]
    return Schema(features.kinds, target, spellings=spellings)


def _index_labels(labels: Any) -> tuple[Ints, NDArray[Any]]:
    codes, distinct = pd.factorize(labels)
    classes, ranks = np.unique(np.asarray(distinct), return_inverse=True)
    return ranks[codes], classes


def _minority(y: Ints) -> int:
    """The rarest class; of equally rare ones the last, as 1 is of 0 and 1."""
    counts = np.bincount(y)
    return int(np.flatnonzero(counts == counts.min())[-1])
