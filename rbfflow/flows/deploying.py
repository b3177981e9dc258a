"""Job files as Prefect deployments: checked now and not at three in the morning, then served
from this process or sent to a work pool."""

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
from rbfflow.analysis import monitoring
from rbfflow.analysis.cross_validation import check_options
from rbfflow.analysis.evaluation import check_limits
from rbfflow.data.errors import InputError
from rbfflow.flows.server import require_lasting_server
from rbfflow.jobs.file import JobFile, read_job_file
from rbfflow.sources.writing import check_table_path
from rbfflow.study import grid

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


def read_scheduled_jobs(paths: Sequence[Path]) -> list[tuple[Path, JobFile]]:
    jobs: dict[tuple[str, str], tuple[Path, JobFile]] = {}
    for path in paths:
        file = read_job_file(path)
        try:
            _check(file)
        except InputError as fault:
            raise InputError(f"In {path}: {fault}") from None
        if twin := jobs.get((file.kind, path.stem)):
            raise InputError(
                f"{twin[0]} and {path} would both be the deployment {file.kind}/{path.stem}. "
                "Rename one."
            )
        jobs[file.kind, path.stem] = path, file
    return list(jobs.values())


def _check(file: JobFile) -> None:
    """Not the data or the model, which may well appear before the first run."""
    if file.schedule is None:
        raise InputError(
            'The job has no [schedule] table. Add one, with cron = "0 3 * * *" or '
            "interval = SECONDS."
        )
    if file.train is not None:
        check_options(file.train)
    if file.evaluate is not None:
        check_limits(file.evaluate)
    if file.monitor is not None:
        file.monitor.check_names(monitoring.FIGURES)
    if file.study is not None:
        grid.check_options(file.study)
    if file.predict is not None:
        if file.predict.output is None:
            raise InputError("A scheduled prediction needs an output file. Add one.")
        check_table_path(Path(file.predict.output))
