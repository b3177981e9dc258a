"""The Prefect flows, with the jobs that they take. No other package imports Prefect."""

import rbfflow.flows.environment  # noqa: F401  (Prefect reads its settings on import.)
from rbfflow.flows.evaluating import evaluate
from rbfflow.flows.predicting import predict
from rbfflow.flows.studying import study
from rbfflow.flows.training import train
from rbfflow.jobs.kinds import EvaluateJob, PredictJob, TrainJob
from rbfflow.jobs.results import GateError
from rbfflow.jobs.study import CellsFailedError, StudyJob

__all__ = [
    "CellsFailedError",
    "EvaluateJob",
    "GateError",
    "PredictJob",
    "StudyJob",
    "TrainJob",
    "evaluate",
    "predict",
    "study",
    "train",
]
