"""Job files as Prefect deployments: checked now and not at three in the morning, then served
from this process or sent to a work pool."""

import asyncio
import re
import signal
from collections.abc import Callable, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any, cast
from uuid import UUID

from prefect import get_client
from prefect.client.schemas.filters import FlowFilter, FlowRunFilter
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import InvalidNameError
from prefect.runner import Runner
from prefect.schedules import Cron, Interval
from prefect.types.entrypoint import EntrypointType

from rbfflow import flows
from rbfflow.data.errors import InputError
from rbfflow.flows.runner import PromptRunner
from rbfflow.flows.server import check_answers, every_page, lasting_server
from rbfflow.jobs import steps_of
from rbfflow.jobs.file import JobFile, read_job_file

# A run that falls due while the last one still works is skipped. Queued, they would pile up.
_ONE_AT_A_TIME = ConcurrencyLimitConfig(
    limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW
)
_MODEL_NAME = re.compile(r"models:/([^/@]+)[/@]")


def serve_jobs(jobs: Sequence[tuple[Path, JobFile]], ready: Callable[[list[str]], None]) -> None:
    """Run the jobs on their schedules until interrupted, and pause the schedules then.

    Args:
        ready: Called with each job's deployment, such as "train/nightly", before any is run.
    """
    deployments = [_deployment(path, file) for path, file in jobs]
    with lasting_server() as url:
        runner, names = PromptRunner(), []
        for deployment in deployments:
            name = _name_for(deployment)
            runner.served.append(_add(runner, deployment.model_copy(update={"name": name})))
            names.append(f"{deployment.flow_name}/{name}")
        runner.end_abandoned()
        signal.signal(signal.SIGTERM, runner.handle_sigterm)
        ready(names)
        try:
            asyncio.run(runner.start())
        except Exception:
            if not runner.stopping:
                check_answers(url)
                raise


def _name_for(deployment: RunnerDeployment) -> str:
    """Return the name that this job has on the server, or else one that no other job has.

    Prefect would replace a deployment of the same flow and name, whichever project made it.
    """
    of_flow = FlowFilter.model_validate({"name": {"any_": [deployment.flow_name]}})
    with get_client(sync_client=True) as client:
        stored = every_page(client.read_deployments, flow_filter=of_flow)
    for other in stored:
        # The description holds the file's path. Containers may all have the same one.
        models = {_model_of(each.parameters) for each in (other, deployment)} - {None}
        if other.description == deployment.description and len(models) < 2:
            return other.name
    names = chain([deployment.name], (f"{deployment.name}-{number}" for number in count(2)))
    return next(name for name in names if name not in {other.name for other in stored})


def _model_of(parameters: dict[str, Any]) -> str | None:
    """Return the name of the registered model that a deployment's job trains or uses."""
    job = parameters.get("job")
    if not isinstance(job, dict):
        return None
    used = _MODEL_NAME.match(str(job.get("model")))
    return used[1] if used else job.get("register")


def _add(runner: Runner, deployment: RunnerDeployment) -> UUID:
    """Add the deployment, and bring its overdue runs up to date. Prefect renews the rest."""
    deployment_id = cast(UUID, runner.add_deployment(deployment))
    waiting = FlowRunFilter.model_validate(
        {"deployment_id": {"any_": [deployment_id]}, "state": {"type": {"any_": ["SCHEDULED"]}}}
    )
    with get_client(sync_client=True) as client:
        for run in every_page(client.read_flow_runs, flow_run_filter=waiting):
            if run.auto_scheduled and run.parameters != deployment.parameters:
                client.update_flow_run(run.id, parameters=deployment.parameters)
    return deployment_id


def read_job(path: str) -> dict[str, Any]:
    """Read a job file as a build step of prefect.yaml, so that a job is written down only once."""
    file = read_job_file(Path(path))
    schedule = file.schedule.model_dump() if file.schedule else {}
    return {"job": _parameters(file), "folder": str(Path.cwd()), **schedule}


def _parameters(file: JobFile) -> dict[str, Any]:
    return file.job.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude_none=True)


def _deployment(path: Path, file: JobFile) -> RunnerDeployment:
    when = file.schedule
    assert when is not None
    try:
        if when.cron is None:
            schedule = Interval(float(when.interval or 0), timezone=when.timezone)
        else:
            schedule = Cron(when.cron, timezone=when.timezone)
    except ValueError:
        raise InputError(
            f'In {path}: schedule.cron: It should be a cron line, such as "0 3 * * *".'
        ) from None
    try:
        deployment: RunnerDeployment = getattr(flows, file.job.kind).to_deployment(
            path.stem,
            schedule=schedule,
            parameters={"job": _parameters(file)},
            concurrency_limit=_ONE_AT_A_TIME,
            # By this text a job knows its stored deployment, so it cannot change.
            description=f"The job in `{path.resolve()}`.",
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
    except InvalidNameError:
        raise InputError(f"Prefect allows none of % & < > in a name. Rename {path}.") from None
    return deployment


def read_scheduled_jobs(paths: Sequence[Path]) -> list[tuple[Path, JobFile]]:
    """Read the job files, and refuse any that could never run."""
    jobs = [(path, read_job_file(path)) for path in paths]
    for path, file in jobs:
        try:
            _check(file)
        except InputError as fault:
            raise InputError(f"In {path}: {fault}") from None
    return jobs


def _check(file: JobFile) -> None:
    """Check the keys, but not the data or the model, which may appear before the first run."""
    if file.schedule is None:
        raise InputError(
            'The job has no [schedule] table. Add one, with cron = "0 3 * * *" or '
            "interval = SECONDS."
        )
    if file.predict is not None and file.predict.output is None:
        raise InputError("A scheduled prediction needs an output file. Add one.")
    steps_of(file.job.kind).check(file.job)
