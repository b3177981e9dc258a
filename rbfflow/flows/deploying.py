"""Job files as Prefect deployments: checked now and not at three in the morning, then served
from this process or sent to a work pool."""

import asyncio
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, cast
from uuid import UUID

from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import InvalidNameError
from prefect.runner import Runner
from prefect.schedules import Cron, Interval
from prefect.types.entrypoint import EntrypointType

from rbfflow import flows
from rbfflow.data.errors import InputError
from rbfflow.flows.abandoned import end_abandoned_flow_runs
from rbfflow.flows.server import check_answers, lasting_server
from rbfflow.jobs import steps_of
from rbfflow.jobs.file import JobFile, read_job_file
from rbfflow.servers.watchdog import stop_descendants
from rbfflow.tracking.run import end_abandoned_runs
from rbfflow.tracking.store import Store

# A run that falls due while the last one still works is skipped. Queued, they would pile up.
_ONE_AT_A_TIME = ConcurrencyLimitConfig(
    limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW
)
_STOP_SECONDS = 8


class _Runner(Runner):
    """Stops within seconds. Prefect's own tries a server that has gone for a minute and a half."""

    def handle_sigterm(self, *args: Any, **kwargs: Any) -> None:
        if self.stopping:
            return
        deadline = threading.Timer(_STOP_SECONDS, _stop_now)
        deadline.daemon = True
        deadline.start()
        super().handle_sigterm(*args, **kwargs)


def _stop_now() -> None:
    """Exit at once. What could not be reported to Prefect is closed by the next start."""
    stop_descendants(grace_seconds=2)
    os._exit(0)


def serve_jobs(jobs: Sequence[tuple[Path, JobFile]], ready: Callable[[], None]) -> None:
    """Run the jobs on their schedules until interrupted, and pause the schedules then."""
    deployments = [_deployment(path, file) for path, file in jobs]
    with lasting_server() as url:
        runner = _Runner(pause_on_shutdown=True)
        end_abandoned_flow_runs([_add(runner, deployment) for deployment in deployments])
        # The first run would do this too, but it may be hours away, and MLflow may come up later.
        with suppress(InputError, OSError):
            end_abandoned_runs(Store.open(create=False))
        ready()
        try:
            asyncio.run(runner.start())
        except Exception:
            if not runner.stopping:
                check_answers(url)
                raise


def _add(runner: Runner, deployment: RunnerDeployment) -> UUID:
    """Add the deployment, and bring its overdue runs up to date. Prefect renews the rest."""
    deployment_id = cast(UUID, runner.add_deployment(deployment))
    waiting = FlowRunFilter.model_validate(
        {"deployment_id": {"any_": [deployment_id]}, "state": {"type": {"any_": ["SCHEDULED"]}}}
    )
    with get_client(sync_client=True) as client:
        for run in client.read_flow_runs(flow_run_filter=waiting):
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
            description=f"The job in `{path.resolve()}`.",
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
    except InvalidNameError:
        raise InputError(f"Prefect allows none of % & < > in a name. Rename {path}.") from None
    return deployment


def read_scheduled_jobs(paths: Sequence[Path]) -> list[tuple[Path, JobFile]]:
    """Read the job files, and refuse any that could never run."""
    jobs: dict[tuple[str, str], tuple[Path, JobFile]] = {}
    for path in paths:
        file = read_job_file(path)
        try:
            _check(file)
        except InputError as fault:
            raise InputError(f"In {path}: {fault}") from None
        if twin := jobs.get((file.job.kind, path.stem)):
            raise InputError(
                f"{twin[0]} and {path} would both be the deployment {file.job.kind}/{path.stem}. "
                "Rename one."
            )
        jobs[file.job.kind, path.stem] = path, file
    return list(jobs.values())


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
