"""A flow run's name, and its MLflow run. Each links to the other."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath

from prefect import get_run_logger
from prefect.artifacts import create_link_artifact, create_markdown_artifact
from prefect.runtime import deployment, flow_run

from rbfflow.data.progress import announce
from rbfflow.flows.server import ui_url
from rbfflow.jobs.kinds import TrainJob
from rbfflow.jobs.study import StudyJob
from rbfflow.tracking.abandoned import end_abandoned_runs
from rbfflow.tracking.run import Run, tracked_run
from rbfflow.tracking.store import Store


def flow_run_name() -> str:
    """Such as "claims.csv: auto + ridge"."""
    job = flow_run.parameters["job"]
    if isinstance(job, dict):
        return str(flow_run.name)
    if isinstance(job, StudyJob):
        return job.name
    name = job.table or PurePath(job.data).name
    return f"{name}: {job.designer} + {job.solver}" if isinstance(job, TrainJob) else name


@contextmanager
def linked_run(kind: str, experiment: str) -> Iterator[Run]:
    """Opened before any work, so that a failure to load is on record too."""
    announce("Opening MLflow")
    with tracked_run(Store.open(), experiment, kind, {"kind": kind, **_prefect_tags()}) as run:
        with run.store.lock():
            end_abandoned_runs(run.store, run.experiment_id)
        if run.url:
            create_link_artifact(run.url, f"MLflow run {run.id}", key="mlflow-run")
        else:
            create_markdown_artifact(f"MLflow run `{run.id}`", key="mlflow-run")
        get_run_logger().info("MLflow run: %s", run.url or run.id)
        yield run


def _prefect_tags() -> dict[str, str]:
    tags = {"prefect.flow_run_id": str(flow_run.id)}
    if deployment.id:
        tags["prefect.deployment"] = str(deployment.name)
    if ui := ui_url():
        url = tags["prefect.flow_run_url"] = f"{ui}/runs/flow-run/{flow_run.id}"
        # MLflow shows this tag as the run's description, where a link can be clicked.
        tags["mlflow.note.content"] = f"[Prefect flow run]({url})"
    return tags
