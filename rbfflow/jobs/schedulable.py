"""Job files that are to run unattended, checked now and not at three in the morning."""

from collections.abc import Sequence
from pathlib import Path

from rbfflow.errors import InputError
from rbfflow.jobs.file import JobFile, read_job_file


def read_scheduled_jobs(paths: Sequence[Path]) -> list[tuple[Path, JobFile]]:
    jobs: dict[tuple[str, str], tuple[Path, JobFile]] = {}
    for path in paths:
        file = read_job_file(path)
        if file.schedule is None:
            raise InputError(
                f'{path} has no [schedule] table. Add one, with cron = "0 3 * * *" or '
                "interval = SECONDS."
            )
        if file.predict is not None and file.predict.output is None:
            raise InputError(f"In {path}: a scheduled prediction needs an output file. Add one.")
        if twin := jobs.get((file.kind, path.stem)):
            raise InputError(
                f"{twin[0]} and {path} would both be the deployment {file.kind}/{path.stem}. "
                "Rename one."
            )
        jobs[file.kind, path.stem] = path, file
    return list(jobs.values())
