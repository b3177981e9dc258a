"""Scores over folds, and what they come to."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rbfflow.core.arrays import Ints
from rbfflow.core.dataset import Dataset
from rbfflow.core.predictions import Predictions
from rbfflow.evaluation.scoring import Metrics, score
from rbfflow.jobs.gate import POSITIVE_SCORES
from rbfflow.jobs.results import ClassScores


@dataclass(frozen=True, eq=False)
class Scored:
    """The predictions for one fold's held-out rows, with their scores."""

    predictions: Predictions
    scores: dict[str, float | None]

    @classmethod
    def of(cls, predictions: Predictions, metrics: Metrics) -> "Scored":
        scores = {name: score(predictions, metric) for name, metric in metrics.items()}
        # The raw columns were there for the metrics, and would keep a copy of the table alive.
        return cls(replace(predictions, columns=pd.DataFrame()), scores)

    @cached_property
    def confusion(self) -> Ints:
        """Rows by true class, then by predicted class."""
        size = len(self.predictions.classes)
        pairs = self.predictions.truth * size + self.predictions.predicted
        return np.bincount(pairs, minlength=size * size).reshape(size, size)


@dataclass(frozen=True, eq=False)
class Assessment:
    """Each figure is the mean over the folds in which it is defined."""

    folds: tuple[Scored, ...]
    repeats: int = 1

    @property
    def classes(self) -> tuple[str, ...]:
        return self.folds[0].predictions.classes

    @property
    def positive(self) -> int:
        return self.folds[0].predictions.positive

    @cached_property
    def means(self) -> dict[str, float | None]:
        return {key: float(np.mean(v)) if v else None for key, v in self._defined.items()}

    @cached_property
    def std(self) -> dict[str, float]:
        return {key: float(np.std(v, ddof=1)) for key, v in self._defined.items() if len(v) > 1}

    @cached_property
    def confusion(self) -> Ints:
        """Summed over all folds and repeats."""
        return np.sum([fold.confusion for fold in self.folds], axis=0)

    @cached_property
    def per_class(self) -> dict[str, ClassScores]:
        """The support is the class's held-out rows in one repeat."""
        confusions = np.array([fold.confusion for fold in self.folds])
        per_class = {}
        for index, label in enumerate(self.classes):
            present = confusions[confusions[:, index].any(axis=1)]
            if not len(present):
                per_class[label] = ClassScores(recall=None, precision=None, f1=None, support=0)
                continue
            right = present[:, index, index]
            actual, flagged = present[:, index].sum(axis=1), present[:, :, index].sum(axis=1)
            per_class[label] = ClassScores(
                recall=np.mean(right / actual),
                precision=np.mean(right / np.maximum(flagged, 1)),
                f1=np.mean(2 * right / (actual + flagged)),
                support=round(actual.sum() / self.repeats),
            )
        return per_class

    @property
    def figures(self) -> dict[str, float | None]:
        """The means, and the positive class's scores under names that any table shares."""
        positive = self.per_class[self.classes[self.positive]]
        own = {name: getattr(positive, name) for name in POSITIVE_SCORES if name not in self.means}
        return self.means | own

    def summary(self, dataset: Dataset) -> dict[str, Any]:
        """The fields of a Result that come from the table and its scores."""
        return {
            "dataset": dataset.name,
            "rows": len(dataset.y),
            "target": str(dataset.y.name),
            "positive": self.classes[self.positive],
            "imbalance_ratio": dataset.imbalance_ratio,
            "metrics": self.means,
            "per_class": self.per_class,
        }

    @property
    def _defined(self) -> dict[str, list[float]]:
        return {
            key: [value for fold in self.folds if (value := fold.scores[key]) is not None]
            for key in self.folds[0].scores
        }
