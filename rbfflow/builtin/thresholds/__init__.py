"""The built-in thresholds. Each fits an offset per class, added before the largest output wins."""

from collections.abc import Callable

from rbfflow.builtin.thresholds.balance import BestGMean, LargestOutput
from rbfflow.builtin.thresholds.flagging import (
    AlertBudget,
    BestF1,
    LeastCost,
    MinimumPrecision,
    MinimumRecall,
)
from rbfflow.plugin import Threshold, hookimpl

__all__ = [
    "AlertBudget",
    "BestF1",
    "BestGMean",
    "LargestOutput",
    "LeastCost",
    "MinimumPrecision",
    "MinimumRecall",
]


@hookimpl
def rbfflow_thresholds() -> dict[str, Callable[..., Threshold]]:
    return {
        "none": LargestOutput,
        "gmean": BestGMean,
        "f1": BestF1,
        "cost": LeastCost,
        "recall": MinimumRecall,
        "precision": MinimumPrecision,
        "budget": AlertBudget,
    }
