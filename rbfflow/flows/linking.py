"""A job's MLflow run and, in a flow, its Prefect run. Each links to the other."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any

from rbfflow.data.progress import announce
from rbfflow.flows.chain import in_flow
from rbfflow.io.source import Source
from rbfflow.jobs.file import Job
from rbfflow.jobs.study_keys import StudyJob
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.tracking.record import DESCRIPTION, LONGEST_VALUE
from rbfflow.tracking.run import Run, end_abandoned_runs, tracked_run
from rbfflow.tracking.store import Store
from rbfflow.training.recipe import Recipe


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
    return f"{name}: {recipe_title(job)}" if isinstance(job, TrainJob) else name


def recipe_title(recipe: Recipe) -> str:
    """Such as "smote + auto + ridge, threshold f1". Recipes that differ have different titles."""
    stages = [recipe.resampler] * (recipe.resampler != "none") + [recipe.designer, recipe.solver]
    given = {"encoding": recipe.encoding, "threshold": recipe.threshold}
    return ", ".join([" + ".join(stages), *(f"{k} {spec}" for k, spec in given.items() if spec)])


@contextmanager
def linked_run(kind: str, job: Job) -> Iterator[Run]:
    """Opened before any work, so that a failure to load is on record too, with what was asked."""
    _claim_flow_run()
    announce("Opening MLflow")
    tags = {"kind": kind, "job": _as_text(job), **_prefect_tags()}
    with tracked_run(Store.open(), job.experiment, title_of(job), tags) as run:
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


def _as_text(job: Job) -> str:
    """Its keys that are not at their defaults. Those that could quote a secret are left out."""
    keys = {"query", "password_env", "password_secret"}
    hidden: Any = {"data": {"__all__": keys}} if isinstance(job, StudyJob) else keys
    return job.model_dump_json(by_alias=True, exclude_defaults=True, exclude=hidden)[:LONGEST_VALUE]


def _claim_flow_run() -> None:
    if in_flow():
        from prefect.runtime import flow_run

        from rbfflow.flows.abandoned import claim, end_abandoned_flow_runs

        claim(flow_run.id)
        end_abandoned_flow_runs()


def _prefect_tags() -> dict[str, str]:
    if not in_flow():
        return {}
    from prefect.context import FlowRunContext
    from prefect.runtime import deployment

    from rbfflow.flows.server import ui_url

    context = FlowRunContext.get()
    assert context is not None
    assert context.flow_run is not None
    flow_run = context.flow_run
    tags = {"prefect.flow_run_id": str(flow_run.id)}
    # For a run that was called from Python, Prefect would ask the server, and learn nothing.
    if (flow_run.deployment_id or flow_run.parent_task_run_id) and deployment.id:
        tags["prefect.deployment"] = str(deployment.name)
    if ui := ui_url():
        url = tags["prefect.flow_run_url"] = f"{ui}/runs/flow-run/{flow_run.id}"
        tags[DESCRIPTION] = f"[Prefect flow run]({url})"
    return tags
