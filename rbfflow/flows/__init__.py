"""The Prefect flows, with their jobs and results. No other package imports Prefect."""

import rbfflow.flows.environment  # noqa: F401  (Prefect reads its settings on import.)
from rbfflow.flows.evaluating import evaluate
from rbfflow.flows.predicting import predict
from rbfflow.flows.studying import study
from rbfflow.flows.training import train
from rbfflow.jobs.kinds import EvaluateJob, PredictJob, TrainJob
from rbfflow.jobs.results import (
    CellsFailedError,
    EvaluateResult,
    LimitError,
    PredictResult,
    StudyResult,
    TrainResult,
)
from rbfflow.jobs.study import StudyJob

__all__ = [
    "CellsFailedError",
    "EvaluateJob",
    "EvaluateResult",
    "LimitError",
    "PredictJob",
    "PredictResult",
    "StudyJob",
    "StudyResult",
    "TrainJob",
    "TrainResult",
    "evaluate",
    "predict",
    "study",
    "train",
]
