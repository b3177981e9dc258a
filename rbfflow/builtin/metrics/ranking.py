"""Metrics of the scores and probabilities, whatever the threshold."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, PositiveInt
from sklearn.base import BaseEstimator

from rbfflow.builtin.metrics.labels import has_two_classes, row_weights, scored_classes
from rbfflow.plugin import Bools, Floats, Predictions, judged_cases, periods_of, unknown


@dataclass
class RocAuc(BaseEstimator):
    """The area under the ROC curve; with many classes, the mean of each against the rest."""

    higher_is_better: ClassVar[bool] = True
    thread_safe: ClassVar[bool] = True

    def score(self, predictions: Predictions) -> float | None:
        return _against_the_rest(_roc_auc, predictions)


@dataclass
class AveragePrecision(BaseEstimator):
    """The area under the precision-recall curve: the positive class's, or the mean of many."""

    higher_is_better: ClassVar[bool] = True
    thread_safe: ClassVar[bool] = True

    def score(self, predictions: Predictions) -> float | None:
        return _against_the_rest(_average_precision, predictions)


@dataclass
class PrecisionAt(BaseEstimator):
    """The share of the positive class among the rows that score highest for it.

    Rows that tie for the last alerts share them equally, so the order of the rows has no effect.
    A row of twice the mean weight takes two alerts.

    Args:
        alerts: How many of the scored rows are flagged: a count, or a share below 1.
        per: day, week, month, hour or a column. Each has so many alerts. The score is their mean.
        one_per: A column, such as a card, whose rows in one period are one case. It has its rows'
            highest score, and is positive if any of them is.
    """

    alerts: PositiveInt | Annotated[float, Field(gt=0, lt=1)] = 0.05
    per: str | None = None
    one_per: str | None = None

    higher_is_better: ClassVar[bool] = True
    thread_safe: ClassVar[bool] = True

    def score(self, predictions: Predictions) -> float | None:
        hits = predictions.truth == predictions.positive
        if hits.all() or not hits.any():
            return None
        scores, weights = predictions.scores[:, predictions.positive], row_weights(predictions)
        counts = np.ones(len(hits)) if predictions.stands_for is None else predictions.stands_for
        if self.per is None and self.one_per is None:
            return self._precision(scores, hits, weights, counts.sum())
        columns = predictions.columns
        if self.one_per is not None and self.one_per not in columns:
            raise unknown("column", self.one_per, columns)
        periods = periods_of(columns, self.per, predictions.clock) if self.per else 0
        cases = judged_cases(scores, hits, counts, periods, self.one_per and columns[self.one_per])
        by_period = (
            (each.index.to_numpy(), each["hit"].to_numpy()) for _, each in cases.groupby("period")
        )
        return fmean(
            self._precision(scores[n], hit, weights[n], counts[n].sum()) for n, hit in by_period
        )

    def _precision(self, scores: Floats, hits: Bools, weights: Floats, rows: float) -> float:
        wanted = self.alerts * rows if self.alerts < 1 else self.alerts
        alerts = min(max(round(wanted), 1), rows)
        caught, false = _cumulated(scores, hits, weights)
        flagged = caught + false
        share = alerts / rows * flagged[-1]
        return float(np.interp(share, flagged, caught) / share)


def _against_the_rest(
    measure: Callable[[Floats, Floats], float], predictions: Predictions
) -> float | None:
    if not has_two_classes(predictions):
        return None
    return float(np.mean([measure(*_ranked(predictions, k)) for k in scored_classes(predictions)]))


def _ranked(predictions: Predictions, label: int) -> tuple[Floats, Floats]:
    """Sum the weights of the class's rows, and of the others, above each threshold, top down."""
    hits = predictions.truth == label
    return _cumulated(predictions.scores[:, label], hits, row_weights(predictions))


def _cumulated(scores: Floats, hits: Bools, weights: Floats) -> tuple[Floats, Floats]:
    rank = np.unique(-scores, return_inverse=True)[1]
    caught, false = (np.append(0, np.bincount(rank, weights * of).cumsum()) for of in (hits, ~hits))
    return caught, false


def _roc_auc(caught: Floats, false: Floats) -> float:
    return float(np.trapezoid(caught / caught[-1], false / false[-1]))


def _average_precision(caught: Floats, false: Floats) -> float:
    steps = np.flatnonzero(np.diff(caught)) + 1
    precision = caught[steps] / (caught + false)[steps]
    return float(np.average(precision, weights=np.diff(caught)[steps - 1]))


@dataclass
class Brier(BaseEstimator):
    """The mean squared error of the probabilities: 0 to 1 for two classes, 0 to 2 for more."""

    higher_is_better: ClassVar[bool] = False
    thread_safe: ClassVar[bool] = True

    def score(self, predictions: Predictions) -> float | None:
        classes = len(predictions.classes)
        errors = predictions.probabilities - (predictions.truth[:, None] == np.arange(classes))
        mean = np.average((errors**2).sum(axis=1), weights=predictions.sample_weight)
        return float(mean / 2 if classes == 2 else mean)
