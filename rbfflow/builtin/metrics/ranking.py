"""Metrics of how the scores order the rows, whatever the threshold."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, PositiveInt
from sklearn.base import BaseEstimator
from sklearn.metrics import average_precision_score, roc_auc_score

from rbfflow.builtin.metrics.labels import has_two_classes, scored_classes
from rbfflow.plugin import Predictions


@dataclass
class RocAuc(BaseEstimator):
    """The area under the ROC curve; with many classes, the mean of each against the rest."""

    higher_is_better: ClassVar[bool] = True

    def score(self, predictions: Predictions) -> float | None:
        return _against_the_rest(roc_auc_score, predictions)


@dataclass
class AveragePrecision(BaseEstimator):
    """The area under the precision-recall curve: the positive class's, or the mean of many."""

    higher_is_better: ClassVar[bool] = True

    def score(self, predictions: Predictions) -> float | None:
        return _against_the_rest(average_precision_score, predictions)


@dataclass
class PrecisionAt(BaseEstimator):
    """The share of the positive class among the rows that score highest for it.

    Rows that tie for the last alerts share them equally, so the order of the rows has no effect.
    A row of twice the mean weight takes two alerts.

    Args:
        alerts: How many of the scored rows are flagged: a count, or a share below 1.
    """

    alerts: PositiveInt | Annotated[float, Field(gt=0, lt=1)] = 0.05

    higher_is_better: ClassVar[bool] = True

    def score(self, predictions: Predictions) -> float | None:
        hits = predictions.truth == predictions.positive
        if hits.all() or not hits.any():
            return None
        scores = predictions.scores[:, predictions.positive]
        rows = len(hits) if predictions.stands_for is None else predictions.stands_for.sum()
        wanted = self.alerts * rows if self.alerts < 1 else self.alerts
        alerts = min(max(round(wanted), 1), rows)
        given = predictions.sample_weight
        weights = np.ones(len(hits)) if given is None else given * (rows / given.sum())
        rank = np.unique(-scores, return_inverse=True)[1]
        flagged, caught = (
            np.append(0, np.bincount(rank, w).cumsum()) for w in (weights, weights * hits)
        )
        return float(np.interp(alerts, flagged, caught) / alerts)


def _against_the_rest(measure: Callable[..., float], predictions: Predictions) -> float | None:
    if not has_two_classes(predictions):
        return None
    truth, scores, weights = predictions.truth, predictions.scores, predictions.sample_weight
    classes = scored_classes(predictions)
    return float(
        np.mean([measure(truth == k, scores[:, k], sample_weight=weights) for k in classes])
    )
