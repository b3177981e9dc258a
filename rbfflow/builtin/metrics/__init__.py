"""The built-in metrics. Each returns None for rows that lack the classes it needs.

They agree with scikit-learn's, whose checks of their input cost many times the arithmetic.
"""

from collections.abc import Callable

from rbfflow.builtin.metrics.labels import F1, MCC, Accuracy, BalancedAccuracy, GMean
from rbfflow.builtin.metrics.ranking import AveragePrecision, Brier, PrecisionAt, RocAuc
from rbfflow.plugin import Metric, hookimpl


@hookimpl
def rbfflow_metrics() -> dict[str, Callable[..., Metric]]:
    return {
        "gmean": GMean,
        "balanced_accuracy": BalancedAccuracy,
        "roc_auc": RocAuc,
        "average_precision": AveragePrecision,
        "f1": F1,
        "mcc": MCC,
        "accuracy": Accuracy,
        "brier": Brier,
        "precision_at": PrecisionAt,
    }
