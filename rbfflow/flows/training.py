"""The train flow."""

from prefect import flow

from rbfflow.flows.linking import flow_run_name
from rbfflow.flows.train_stages import run_train
from rbfflow.jobs.results import TrainResult
from rbfflow.jobs.train_keys import TrainJob


@flow(name="train", description=TrainJob.__doc__, flow_run_name=flow_run_name, persist_result=False)
def train(job: TrainJob) -> TrainResult:
    """Cross-validate a recipe on a table, refit it on all rows, and log it all to MLflow.

    The job's `data` may also be a pandas or polars frame, or a `Dataset`.

    Examples:
        >>> from rbfflow import flows
        >>> job = flows.TrainJob(data="sklearn:iris", designer="kmeans:units=5", folds=2)
        >>> flows.train(job).validation
        '2 stratified folds'
    """
    return run_train(job)
