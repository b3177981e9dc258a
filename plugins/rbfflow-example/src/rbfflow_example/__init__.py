"""One small component for each rbfflow hook. A hook returns classes by the name that users type."""

from collections.abc import Callable

from rbfflow.plugin import (
    Designer,
    FeatureBuilder,
    Loader,
    Metric,
    Resampler,
    Solver,
    Threshold,
    hookimpl,
)
from rbfflow_example.amount_recall import AmountRecall
from rbfflow_example.burst import Burst
from rbfflow_example.false_alarms import FalseAlarmRate
from rbfflow_example.farthest import Farthest
from rbfflow_example.jitter import Jitter
from rbfflow_example.json_lines import JsonLines
from rbfflow_example.logistic import Logistic

__all__ = ["AmountRecall", "Burst", "FalseAlarmRate", "Farthest", "Jitter", "JsonLines", "Logistic"]


@hookimpl
def rbfflow_loaders() -> dict[str, Callable[..., Loader]]:
    return {"jsonl": JsonLines}


@hookimpl
def rbfflow_features() -> dict[str, Callable[..., FeatureBuilder]]:
    return {"burst": Burst}


@hookimpl
def rbfflow_resamplers() -> dict[str, Callable[..., Resampler]]:
    return {"jitter": Jitter}


@hookimpl
def rbfflow_designers() -> dict[str, Callable[..., Designer]]:
    return {"farthest": Farthest}


@hookimpl
def rbfflow_solvers() -> dict[str, Callable[..., Solver]]:
    return {"logistic": Logistic}


@hookimpl
def rbfflow_metrics() -> dict[str, Callable[..., Metric]]:
    return {"amount_recall": AmountRecall}


@hookimpl
def rbfflow_thresholds() -> dict[str, Callable[..., Threshold]]:
    return {"false_alarm_rate": FalseAlarmRate}
