"""Predict labeled rows, score the predictions, and average the scores over folds."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.dataset import Dataset
from rbfflow.data.dates import as_seconds
from rbfflow.model.held_out import leads
from rbfflow.model.model import Model, is_unanswered
from rbfflow.plugin.arguments import Predictions
from rbfflow.plugin.contracts import check_score, wrap_plugin_errors
from rbfflow.plugin.hookspecs import Metric
from rbfflow.training.plan import Choice, choose
from rbfflow.training.splits import stretches

# Besides the metrics, a limit may name these scores of the positive class.
POSITIVE_SCORES = ("recall", "precision")
# Every run has these, so that any two can be compared.
STANDARD_METRICS = (
    "gmean",
    "balanced_accuracy",
    "roc_auc",
    "average_precision",
    "f1",
    "mcc",
    "accuracy",
    "brier",
)
# An output with which no threshold lets a class win.
_RULED_OUT = -1e9
# Enough stretches of time to resample, each long enough to hold a burst.
_STRETCHES = 20


Metrics = Mapping[str, Choice[Metric]]


class ClassScores(BaseModel):
    """One class's scores. They are None where none of its rows was held out.

    Attributes:
        recall: The share of its rows that were predicted as it.
        precision: The share of the rows predicted as it that were right.
        f1: The harmonic mean of those two.
        support: Its rows.
    """

    recall: float | None
    precision: float | None
    f1: float | None
    support: int


def choose_metrics(extra: Iterable[str]) -> Metrics:
    """Return the standard metrics and the extra ones, keyed by name.

    A metric that is asked for twice, with different options, is keyed by its whole spec.
    """
    choices = (choose("metric", spec) for spec in (*STANDARD_METRICS, *extra))
    distinct = {choice.spec: choice for choice in choices}
    uses = Counter(choice.name for choice in distinct.values())
    return {c.name if uses[c.name] == 1 else spec: c for spec, c in distinct.items()}


def metric_column(name: str, taken: Iterable[str]) -> str:
    """Name a metric's column in a table: `metric/NAME` if the plain name is taken."""
    return f"metric/{name}" if name.casefold() in taken else name


def scores_in(table: pd.DataFrame, name: str) -> pd.Series:
    """Return the column that `metric_column` named for this metric."""
    return table[f"metric/{name}" if f"metric/{name}" in table else name]


def predict(
    model: Model, dataset: Dataset, rows: Ints | slice, classes: tuple[str, ...], positive: int
) -> Predictions:
    """Predict some rows of a data set. `classes` may include some that the model never saw.

    A row that gets no answer raises no alert, so it counts as the least likely to be positive.
    """
    outputs = model.outputs(dataset.read_by(model.schema).take(rows))
    outputs[is_unanswered(outputs)] = np.eye(len(model.labels))[model.positive] * _RULED_OUT
    known = np.array([classes.index(label) for label in model.labels])
    predictions = predictions_from(
        outputs + model.offsets,
        model.calibration.probabilities(outputs),
        known=known,
        classes=classes,
        positive=positive,
        dataset=dataset,
        rows=rows,
    )
    if model.costs is None:
        return predictions
    # Amounts decide the labels. The ranking stays the network's.
    amounts = model.costs.amounts(predictions.columns)
    return replace(predictions, predicted=known[model.winners(outputs, amounts)])


def predictions_from(
    outputs: Floats,
    probabilities: Floats,
    *,
    known: Ints,
    classes: tuple[str, ...],
    positive: int,
    dataset: Dataset,
    rows: Ints | slice,
) -> Predictions:
    """Build predictions from a classifier's outputs, of which the largest wins.

    `outputs` and `probabilities` have a column for each class that the classifier knows, and
    `known` gives those classes' positions in `classes`. Any other class is ranked last.
    """

    def widened(values: Floats, absent: float) -> Floats:
        wide = np.full((len(values), len(classes)), absent)
        wide[:, known] = values
        return wide

    scores = leads(outputs)
    return Predictions(
        classes=classes,
        positive=positive,
        truth=pd.Index(classes).get_indexer(dataset.y.iloc[rows]),
        predicted=known[outputs.argmax(axis=1)],
        scores=widened(scores, scores.min() - 1),
        probabilities=widened(probabilities, 0.0),
        columns=dataset.columns.iloc[rows],
        sample_weight=None if dataset.weights is None else dataset.weights.to_numpy()[rows],
        stands_for=None if dataset.stands_for is None else dataset.stands_for[rows],
        clock=dataset.schema.time,
        clusters=clusters_of(dataset, rows),
    )


def clusters_of(dataset: Dataset, rows: Ints | slice) -> Ints | None:
    """Number these rows' groups, or else their stretches of time if there are enough to compare."""
    if dataset.groups is not None:
        return dataset.groups.to_numpy()[rows]
    if dataset.times is None:
        return None
    periods = stretches(as_seconds(dataset.times.iloc[rows]), _STRETCHES)
    return periods if periods.max() >= _STRETCHES // 2 else None


def score(predictions: Predictions, metric: Choice[Metric]) -> float | None:
    """Apply a metric. Return None where it is undefined on these rows."""
    with wrap_plugin_errors(metric, "score"):
        value = metric.instance.score(predictions)
        check_score(value)
    return None if value is None else float(value)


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
    def confusion(self) -> Floats:
        """The confusion matrix: the table's rows by true class, then by predicted class."""
        return self._confusion_matrix(self.predictions.stands_for)

    @cached_property
    def weighted_confusion(self) -> Floats:
        """The confusion matrix, as sums of the rows' weights."""
        return self._confusion_matrix(self.predictions.sample_weight)

    def _confusion_matrix(self, weights: Floats | None) -> Any:
        size = len(self.predictions.classes)
        pairs = self.predictions.truth * size + self.predictions.predicted
        return np.bincount(pairs, weights, size * size).reshape(size, size)


@dataclass(frozen=True, eq=False)
class CVScores:
    """The scores of all folds. Each figure is the mean over the folds in which it is defined."""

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
        return {key: float(np.mean(v)) if v else None for key, v in self._defined_scores.items()}

    @cached_property
    def std(self) -> dict[str, float]:
        return {
            key: float(np.std(v, ddof=1)) for key, v in self._defined_scores.items() if len(v) > 1
        }

    @cached_property
    def confusion(self) -> Ints:
        """The confusion matrix, summed over all folds and repeats."""
        return np.sum([fold.confusion for fold in self.folds], axis=0).round().astype(np.int64)

    @cached_property
    def weighted_confusion(self) -> Floats:
        return np.sum([fold.weighted_confusion for fold in self.folds], axis=0)

    @cached_property
    def per_class(self) -> dict[str, ClassScores]:
        """Each class's scores. Its support is its held-out rows in one repeat, unweighted."""
        confusions = np.array([fold.weighted_confusion for fold in self.folds])
        supports = np.sum([fold.confusion for fold in self.folds], axis=(0, 2)) / self.repeats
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
                precision=np.mean(right / np.where(flagged > 0, flagged, 1)),
                f1=np.mean(2 * right / (actual + flagged)),
                support=round(supports[index]),
            )
        return per_class

    @property
    def figures(self) -> dict[str, float | None]:
        """The figures that a limit may name: the means, and the positive class's scores."""
        positive = self.per_class[self.classes[self.positive]]
        own = {name: getattr(positive, name) for name in POSITIVE_SCORES if name not in self.means}
        return self.means | own

    @property
    def _defined_scores(self) -> dict[str, list[float]]:
        return {
            key: [value for fold in self.folds if (value := fold.scores[key]) is not None]
            for key in self.folds[0].scores
        }
