"""A job's MLflow run and, in a flow, its Prefect run. Each links to the other."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath

from rbfflow.data.progress import announce
from rbfflow.flows.chain import in_flow
from rbfflow.jobs.kinds import TrainJob
from rbfflow.jobs.study import StudyJob
from rbfflow.sources.source import Source
from rbfflow.tracking.abandoned import end_abandoned_runs
from rbfflow.tracking.run import Run, tracked_run
from rbfflow.tracking.store import Store


def flow_run_name() -> str:
    """The job's title, unless a person started the run from a deployment and saw its name."""
    from prefect.context import FlowRunContext

    context = FlowRunContext.get()
    assert context is not None
    assert context.flow_run is not None
    job, flow_run = (context.parameters or {})["job"], context.flow_run
    by_hand = flow_run.deployment_id and not flow_run.auto_scheduled
    return flow_run.name if by_hand or isinstance(job, dict) else title_of(job)


def title_of(job: Source | StudyJob) -> str:
    """Such as "claims.csv: auto + ridge"."""
    if isinstance(job, StudyJob):
        return job.name
    name = job.table or getattr(job.in_memory, "source", job.data)
    name = PurePath(name if isinstance(name, str) else job.data).name.strip("<>")
    if not isinstance(job, TrainJob):
        return name
    stages = [job.resampler] * (job.resampler != "none") + [job.designer, job.solver]
    return f"{name}: {' + '.join(stages)}"


@contextmanager
def linked_run(kind: str, experiment: str) -> Iterator[Run]:
    """Opened before any work, so that a failure to load is on record too."""
    announce("Opening MLflow")
    with tracked_run(Store.open(), experiment, kind, {"kind": kind, **_prefect_tags()}) as run:
        with run.store.lock():
            end_abandoned_runs(run.store, run.experiment_id)
        publish("mlflow-run", link_to(run))
        tell(f"MLflow run: {run.url or run.id}")
        yield run


def link_to(run: Run) -> str:
    """In Markdown."""
    if run.url:
        return f"[MLflow run {run.id}]({run.url})"
    return f"MLflow run `{run.id}`. To see it, run `rbfflow up` in the job's folder."


def publish(key: str, markdown: str) -> None:
    """Show it among the flow run's artifacts, if there is a flow run."""
    if in_flow():
        from prefect.artifacts import create_markdown_artifact

        create_markdown_artifact(markdown, key=key)


def tell(message: str) -> None:
    """Add it to the flow run's log, if there is a flow run."""
    if in_flow():
        from prefect import get_run_logger

        get_run_logger().info("%s", message)


def _prefect_tags() -> dict[str, str]:
    if not in_flow():
        return {}
    from prefect.runtime import deployment, flow_run

    from rbfflow.flows.server import ui_url

    tags = {"prefect.flow_run_id": str(flow_run.id)}
    if deployment.id:
        tags["prefect.deployment"] = str(deployment.name)
    if ui := ui_url():
        url = tags["prefect.flow_run_url"] = f"{ui}/runs/flow-run/{flow_run.id}"
        # MLflow shows this tag as the run's description, where a link can be clicked.
        tags["mlflow.note.content"] = f"[Prefect flow run]({url})"
    return tags
