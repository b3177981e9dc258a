"""The monitor flow."""

from prefect import flow

from rbfflow.flows.linking import flow_run_name
from rbfflow.flows.monitor_stages import run_monitor
from rbfflow.jobs.monitor_keys import MonitorJob
from rbfflow.jobs.results import MonitorResult


@flow(
    name="monitor",
    description=MonitorJob.__doc__,
    flow_run_name=flow_run_name,
    persist_result=False,
)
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
    return run_monitor(job)
