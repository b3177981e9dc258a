"""The Prefect flows, with their jobs and results. No other package imports Prefect."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rbfflow.flows.environment import configure_prefect
from rbfflow.jobs.evaluate_keys import EvaluateJob
from rbfflow.jobs.monitor_keys import MonitorJob
from rbfflow.jobs.predict_keys import PredictJob
from rbfflow.jobs.results import (
    CellsFailedError,
    EvaluateResult,
    LimitError,
    MonitorResult,
    PredictResult,
    StudyResult,
    TrainResult,
)
from rbfflow.jobs.study_keys import StudyJob
from rbfflow.jobs.train_keys import TrainJob

if TYPE_CHECKING:
    from rbfflow.flows.evaluating import evaluate
    from rbfflow.flows.monitoring import monitor
    from rbfflow.flows.predicting import predict
    from rbfflow.flows.studying import study
    from rbfflow.flows.training import train

__all__ = [
    "CellsFailedError",
    "EvaluateJob",
    "EvaluateResult",
    "LimitError",
    "MonitorJob",
    "MonitorResult",
    "PredictJob",
    "PredictResult",
    "StudyJob",
    "StudyResult",
    "TrainJob",
    "TrainResult",
    "evaluate",
    "monitor",
    "predict",
    "study",
    "train",
]

# A flow loads on first use, so that a command can check its input before it waits for Prefect.
_HOMES = {
    "evaluate": "evaluating",
    "monitor": "monitoring",
    "predict": "predicting",
    "study": "studying",
    "train": "training",
}

configure_prefect()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rbfflow.flows' has no attribute {name!r}")
    return getattr(import_module(f"rbfflow.flows.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
