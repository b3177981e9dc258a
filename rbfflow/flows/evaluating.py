"""The evaluate flow."""

from prefect import flow

from rbfflow.flows.evaluate_stages import run_evaluate
from rbfflow.flows.linking import flow_run_name
from rbfflow.jobs.evaluate_keys import EvaluateJob
from rbfflow.jobs.results import EvaluateResult


@flow(
    name="evaluate",
    description=EvaluateJob.__doc__,
    flow_run_name=flow_run_name,
    persist_result=False,
)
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
    return run_evaluate(job)
