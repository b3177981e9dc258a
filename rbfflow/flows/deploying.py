"""Job files as Prefect deployments: served from this process, or sent to a work pool."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from prefect import serve
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import InvalidNameError
from prefect.schedules import Cron, Interval
from prefect.types.entrypoint import EntrypointType

from rbfflow import flows
from rbfflow.core.errors import InputError
from rbfflow.flows.server import require_lasting_server
from rbfflow.jobs.file import JobFile, read_job_file

# A run that falls due while the last one still works is skipped. Queued, they would pile up.
_ONE_AT_A_TIME = ConcurrencyLimitConfig(
    limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW
)


def serve_jobs(jobs: Sequence[tuple[Path, JobFile]], ready: Callable[[], None]) -> None:
    """Run the jobs on their schedules until interrupted, and pause the schedules then."""
    deployments = [_deployment(path, file) for path, file in jobs]
    require_lasting_server()
    ready()
    serve(*deployments, print_starting_message=False)


def read_job(path: str) -> dict[str, Any]:
    """A build step for prefect.yaml, so that a job is written down in one place only."""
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
        deployment: RunnerDeployment = getattr(flows, file.kind).to_deployment(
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
