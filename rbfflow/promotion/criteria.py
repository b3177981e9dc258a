"""Choose the metric on which the gate compares two models: the one their threshold optimizes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import precision_recall_curve

from rbfflow.data.arrays import Floats
from rbfflow.model.decision import RowCosts
from rbfflow.plugin.arguments import Predictions
from rbfflow.plugin.components import Component
from rbfflow.plugin.hookspecs import Metric, Threshold
from rbfflow.training.plan import Choice, choose
from rbfflow.validation.scores import Metrics


@dataclass(frozen=True)
class _Criterion:
    """A scoring function as a metric."""

    score: Callable[[Predictions], float | None]
    higher_is_better: bool


def criterion(
    threshold: Choice[Threshold], costs: RowCosts | None, metrics: Metrics
) -> tuple[str, Choice[Metric]]:
    """Return the name of the metric that this threshold optimizes, and the metric.

    Args:
        costs: The champion's, if its threshold depends on amounts. They take precedence.
    """
    options: Any = threshold.options
    if costs is not None:
        name, score = "cost", partial(_cost_in_money, costs)
    elif threshold.name == "cost":
        name, score = "cost", partial(_cost, options["ratio"])
    elif threshold.name == "recall":
        name, score = "precision_at_recall", partial(_precision_at_recall, options["minimum"])
    elif threshold.name == "precision":
        name, score = "recall_at_precision", partial(_recall_at_precision, options["minimum"])
    elif threshold.name == "budget" and options["share"] < 1:
        return "precision_at_budget", choose("metric", f"precision_at:alerts={options['share']}")
    else:
        name = threshold.name if threshold.name in metrics else "gmean"
        return name, metrics[name]
    metric: Any = _Criterion(score, higher_is_better=name != "cost")
    return name, Choice(Component("metric", name, _Criterion), {}, metric)


def _cost(ratio: float, predictions: Predictions) -> float | None:
    """Return the mean cost of a row, in false alarms."""
    hits = predictions.truth == predictions.positive
    flagged = predictions.predicted == predictions.positive
    costs = np.where(hits, ratio * ~flagged, flagged)
    return float(np.average(costs, weights=predictions.sample_weight))


def _cost_in_money(costs: RowCosts, predictions: Predictions) -> float | None:
    """Return the mean cost of a row, in money. A missing amount counts as the median."""
    amounts = costs.amounts(predictions.columns)
    if np.isnan(amounts).all():
        return None
    amounts = np.nan_to_num(amounts, nan=float(np.nanmedian(amounts))).clip(0)
    missed = amounts * (predictions.truth == predictions.positive)
    paid = np.where(predictions.predicted == predictions.positive, costs.review, missed)
    return float(np.average(paid, weights=predictions.sample_weight))


def _precision_at_recall(minimum: float, predictions: Predictions) -> float | None:
    """Compare models at the same recall, or the one that flags fewer rows would always win."""
    precision, recall = _curve(predictions)
    return float(precision[recall >= minimum].max(initial=0)) if len(recall) else None


def _recall_at_precision(minimum: float, predictions: Predictions) -> float | None:
    precision, recall = _curve(predictions)
    return float(recall[precision >= minimum].max(initial=0)) if len(recall) else None


def _curve(predictions: Predictions) -> tuple[Floats, Floats]:
    """Return the precision and recall at every threshold. Empty without a positive row."""
    hits = predictions.truth == predictions.positive
    if not hits.any():
        return np.empty(0), np.empty(0)
    scores, weights = predictions.scores[:, predictions.positive], predictions.sample_weight
    precision, recall, _ = precision_recall_curve(hits, scores, sample_weight=weights)
    return precision, recall
