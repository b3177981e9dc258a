"""rbfflow schedule"""

import os
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from rbfflow.cli import terminal
from rbfflow.core.errors import InputError
from rbfflow.local.interrupts import turn_ctrl_c_into_sigterm

# Unattended, the terminal is a log: a few lines for each run, and none for each of its tasks.
_LOGGING = {
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "INFO",
    "PREFECT_LOGGING_LOGGERS_PREFECT_TASK_RUNS_LEVEL": "WARNING",
}


def schedule(*jobs: Annotated[Path, Parameter(help="TOML job files with a [schedule].")]) -> None:
    if not jobs:
        raise InputError("Name at least one job file, as in: rbfflow schedule nightly.toml")
    os.environ.update(_LOGGING)
    # On SIGTERM, Prefect cancels the runs in order. On Ctrl-C, each would print a traceback.
    turn_ctrl_c_into_sigterm()
    from rbfflow.flows.deploying import serve_jobs
    from rbfflow.flows.schedulable import read_scheduled_jobs

    files = read_scheduled_jobs(jobs)

    def announce() -> None:
        for path, file in files:
            print(terminal.plain(f"{file.kind}/{path.stem}  {file.schedule}"), flush=True)
        terminal.err.print("Serving. Ctrl-C stops, and pauses the schedules.")

    serve_jobs(files, announce)
