"""The metric that a decision rule optimizes, on which the gate compares two models by default."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.metrics import precision_recall_curve

from rbfflow.data.arrays import Floats
from rbfflow.model.decision import RowCosts
from rbfflow.plugin.arguments import Predictions
from rbfflow.plugin.components import Component
from rbfflow.plugin.hookspecs import Metric, Threshold
from rbfflow.training.plan import Choice, choose
from rbfflow.validation.scores import Metrics


def criterion(
    threshold: Choice[Threshold], costs: RowCosts | None, metrics: Metrics
) -> tuple[str, Choice[Metric]]:
    """Its name, and the metric. `costs` are the champion's, which no training can be given."""
    options: Any = threshold.options
    if costs is not None:
        return _own("cost", _CostByAmounts(costs))
    match threshold.name:
        case "cost":
            return _own("cost", _Cost(options["ratio"]))
        case "recall":
            return _own("precision_at_recall", _PrecisionAtRecall(options["minimum"]))
        case "precision":
            return _own("recall_at_precision", _RecallAtPrecision(options["minimum"]))
        case "budget" if options["share"] < 1:
            return "precision_at_budget", choose(
                "metric", f"precision_at:alerts={options['share']}"
            )
    name = threshold.name if threshold.name in metrics else "gmean"
    return name, metrics[name]


def _own(name: str, metric: Metric) -> tuple[str, Choice[Metric]]:
    return name, Choice(Component("metric", name, type(metric)), {}, metric)


@dataclass
class _Cost:
    """The mean cost of a row, in false alarms."""

    ratio: float
    higher_is_better: ClassVar[bool] = False

    def score(self, predictions: Predictions) -> float:
        hits = predictions.truth == predictions.positive
        flagged = predictions.predicted == predictions.positive
        costs = np.where(hits, self.ratio * ~flagged, flagged)
        return float(np.average(costs, weights=predictions.sample_weight))


@dataclass
class _CostByAmounts:
    """The mean cost of a row, in money. A row without an amount has the median."""

    costs: RowCosts
    higher_is_better: ClassVar[bool] = False

    def score(self, predictions: Predictions) -> float | None:
        amounts = self.costs.amounts(predictions.columns)
        if np.isnan(amounts).all():
            return None
        amounts = np.nan_to_num(amounts, nan=float(np.nanmedian(amounts))).clip(0)
        missed = amounts * (predictions.truth == predictions.positive)
        costs = np.where(predictions.predicted == predictions.positive, self.costs.review, missed)
        return float(np.average(costs, weights=predictions.sample_weight))


@dataclass
class _PrecisionAtRecall:
    """Both models are cut at the same recall, or the one that flags less would always win."""

    minimum: float
    higher_is_better: ClassVar[bool] = True

    def score(self, predictions: Predictions) -> float | None:
        precision, recall = _curve(predictions)
        return float(precision[recall >= self.minimum].max(initial=0)) if len(recall) else None


@dataclass
class _RecallAtPrecision:
    minimum: float
    higher_is_better: ClassVar[bool] = True

    def score(self, predictions: Predictions) -> float | None:
        precision, recall = _curve(predictions)
        return float(recall[precision >= self.minimum].max(initial=0)) if len(recall) else None


def _curve(predictions: Predictions) -> tuple[Floats, Floats]:
    """The precision and recall of every cut. Empty without a positive row."""
    hits = predictions.truth == predictions.positive
    if not hits.any():
        return np.empty(0), np.empty(0)
    scores, weights = predictions.scores[:, predictions.positive], predictions.sample_weight
    precision, recall, _ = precision_recall_curve(hits, scores, sample_weight=weights)
    return precision, recall
