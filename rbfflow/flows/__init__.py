"""The Prefect flows, with their jobs and results. No other package imports Prefect."""

import sys

from rbfflow.servers.lone import configure_prefect

configure_prefect()

from rbfflow.flows.tasks import FlowStages, job_flow
from rbfflow.jobs import evaluate as evaluate_steps
from rbfflow.jobs import monitor as monitor_steps
from rbfflow.jobs import predict as predict_steps
from rbfflow.jobs import study as study_steps
from rbfflow.jobs import train as train_steps
from rbfflow.jobs.evaluate import EvaluateResult
from rbfflow.jobs.evaluate_keys import EvaluateJob
from rbfflow.jobs.monitor import MonitorResult
from rbfflow.jobs.monitor_keys import MonitorJob
from rbfflow.jobs.predict import PredictResult
from rbfflow.jobs.predict_keys import PredictJob
from rbfflow.jobs.results import CellsFailedError, LimitError
from rbfflow.jobs.study import StudyResult
from rbfflow.jobs.study_keys import StudyJob
from rbfflow.jobs.train import TrainResult
from rbfflow.jobs.train_keys import TrainJob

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

# Deployments that `rbfflow schedule` stored before 0.3.0 name each flow by one of these modules.
for _module in ("training", "evaluating", "monitoring", "predicting", "studying"):
    sys.modules[f"{__name__}.{_module}"] = sys.modules[__name__]


@job_flow
def train(job: TrainJob) -> TrainResult:
    """Cross-validate a recipe on a table, refit it on all rows, and log it all to MLflow.

    The job's `data` may also be a pandas or polars frame, or a `Dataset`.

    Examples:
        >>> from rbfflow import flows
        >>> job = flows.TrainJob(data="sklearn:iris", designer="kmeans:units=5", folds=2)
        >>> flows.train(job).validation
        '2 stratified folds'
    """
    return train_steps.run(job, FlowStages())


@job_flow
def evaluate(job: EvaluateJob) -> EvaluateResult:
    """Score a trained model on a labeled table, log it to MLflow, and fail on a broken limit.

    The job's `data` may also be a pandas or polars frame, or a `Dataset`.

    Examples:
        >>> import rbfflow
        >>> from rbfflow import flows
        >>> data = rbfflow.load("sklearn:iris")
        >>> rbfflow.RBFClassifier(designer="kmeans:units=5").fit(data.X, data.y).save("iris.rbf")
        >>> flows.evaluate(flows.EvaluateJob(model="iris.rbf", data=data)).rows
        150
    """
    return evaluate_steps.run(job, FlowStages())


@job_flow
def monitor(job: MonitorJob) -> MonitorResult:
    """Look for drift in a table that has no labels, log it to MLflow, and fail on a broken limit.

    The job's `data` may also be a pandas or polars frame, or a `Dataset`.

    Examples:
        >>> import rbfflow
        >>> from rbfflow import flows
        >>> data = rbfflow.load("sklearn:iris")
        >>> rbfflow.RBFClassifier(designer="kmeans:units=5").fit(data.X, data.y).save("iris.rbf")
        >>> later = data.X.assign(**{"petal length (cm)": lambda X: 10 * X["petal length (cm)"]})
        >>> result = flows.monitor(flows.MonitorJob(model="iris.rbf", data=later))
        >>> [column.name for column in result.columns if column.drifted]
        ['petal length (cm)']
    """
    return monitor_steps.run(job, FlowStages())


@job_flow
def predict(job: PredictJob) -> PredictResult:
    """Write a model's predictions for a table, and log to MLflow which model made them.

    Examples:
        >>> import rbfflow
        >>> from rbfflow import flows
        >>> data = rbfflow.load("sklearn:iris")
        >>> rbfflow.RBFClassifier(designer="kmeans:units=5").fit(data.X, data.y).save("iris.rbf")
        >>> job = flows.PredictJob(model="iris.rbf", data="sklearn:iris", output="species.csv")
        >>> flows.predict(job).rows
        150
    """
    return predict_steps.run(job, FlowStages())


@job_flow
def study(job: StudyJob) -> StudyResult:
    """Cross-validate recipes on data sets, log each pair to MLflow, and report how they compare.

    If any cell fails, the rest are finished and reported, and then CellsFailedError is raised.

    Examples:
        >>> from rbfflow import flows
        >>> job = flows.StudyJob(data=["sklearn:iris"], designers=["random", "kmeans"], workers=1)
        >>> [cell.status for cell in flows.study(job).cells]
        ['done', 'done']
    """
    return study_steps.run(job, FlowStages())
