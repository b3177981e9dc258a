"""Folds of the original training rows, on which tuning is honest whatever the recipe."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from rbfflow.core.arrays import Floats
from rbfflow.core.errors import collected_notes
from rbfflow.core.training import InnerFold, Rows
from rbfflow.learning import stages
from rbfflow.learning.encoders import ENCODERS
from rbfflow.learning.encoding import Encoding
from rbfflow.learning.examples import Examples
from rbfflow.learning.plan import Plan
from rbfflow.learning.splits import Fold, inner_splits

_MOST_KEPT_CELLS = 5_000_000


class InnerFolds(Sequence[InnerFold]):
    """Each fold learns its encoding and is resampled from its own training rows, on first use."""

    def __init__(self, examples: Examples, encoding: Encoding, plan: Plan, seed: int) -> None:
        self._examples, self._encoding, self._plan, self._seed = examples, encoding, plan, seed
        self._kept: dict[int, InnerFold] = {}

    def rows(self, X: Floats) -> Rows:
        """The examples as encoded in X, with these folds if leave-one-out would be dishonest."""
        y, labels = self._examples.y, self._examples.labels
        dependent = not self._examples.dependence.independent
        needed = dependent or self._plan.resamples or self._encoding.reads_labels
        return Rows(X, y, len(labels), self if needed else None, labels)

    def __len__(self) -> int:
        return len(self._splits)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        fold = self._kept.get(index) or self._build(self._splits[index])
        if fold.train.X.size <= _MOST_KEPT_CELLS:
            self._kept[index] = fold
        return fold

    @cached_property
    def _splits(self) -> list[Fold]:
        return inner_splits(self._examples.y, self._examples.dependence, self._seed)

    def _build(self, split: Fold) -> InnerFold:
        whole, plan, seed = self._examples, self._plan, self._seed
        train, classes = whole.take(split.train), len(whole.classes)
        encoding, X = ENCODERS[plan.encoding].relearn(self._encoding, train, seed)
        rows = InnerFolds(train, encoding, plan, seed).rows(X)
        with collected_notes():  # They would repeat the whole's, with other figures.
            rows = stages.resample(rows, plan, seed)
        held_out = encoding.transform(whole.features.take(split.held_out))
        return InnerFold(rows, Rows(held_out, whole.y[split.held_out], classes))
