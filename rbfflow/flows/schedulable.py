"""Job files that are to run unattended, checked now and not at three in the morning."""

from collections.abc import Sequence
from pathlib import Path

from rbfflow.core.errors import InputError
from rbfflow.core.files import check_writable
from rbfflow.evaluation.trial import check_options
from rbfflow.jobs.file import JobFile, read_job_file
from rbfflow.promotion.limits import check_limits
from rbfflow.study import grid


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
    if file.study is not None:
        grid.check_options(file.study)
    if file.predict is not None:
        if file.predict.output is None:
            raise InputError("A scheduled prediction needs an output file. Add one.")
        check_writable(Path(file.predict.output))
