"""The commands that run until they are stopped: up and schedule."""

import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from rbfflow.cli import terminal
from rbfflow.data.errors import InputError
from rbfflow.reports.summary import plain
from rbfflow.servers.up import serve
from rbfflow.tracking.workspace import MLFLOW_VIEW, Servers


def up(
    *,
    prefect_port: Annotated[int, Parameter(help="The port of Prefect, on 127.0.0.1.")] = 4200,
    mlflow_port: Annotated[int, Parameter(help="The port of the MLflow UI, on 127.0.0.1.")] = 5000,
) -> None:
    # A shell script starts its background jobs with this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    terminal.err.print("Starting Prefect and MLflow…")
    with suppress(KeyboardInterrupt):
        serve(prefect_port, mlflow_port, _announce)
    terminal.err.print("Stopped both servers.")


def _announce(servers: Servers) -> None:
    print(f"Prefect  {servers.prefect}")
    print(f"MLflow   {servers.mlflow}/#/experiments{MLFLOW_VIEW}", flush=True)
    terminal.err.print("Commands in this folder now use them. Ctrl-C stops both.")


# Unattended, the terminal is a log: a few lines for each run, and none for each of its tasks.
_LOGGING = {
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "INFO",
    "PREFECT_LOGGING_LOGGERS_PREFECT_TASK_RUNS_LEVEL": "WARNING",
}


def schedule(*jobs: Annotated[Path, Parameter(help="TOML job files with a [schedule].")]) -> None:
    if not jobs:
        raise InputError("Name at least one job file, as in: rbfflow schedule nightly.toml")
    os.environ.update(_LOGGING)
    # On SIGTERM, the runs are canceled in good order. On Ctrl-C, each would print a traceback.
    turn_ctrl_c_into_sigterm()
    from rbfflow.flows.deploying import read_scheduled_jobs, serve_jobs

    files = read_scheduled_jobs(jobs)

    def announce(deployments: list[str]) -> None:
        for name, (_, file) in zip(deployments, files, strict=True):
            print(plain(f"{name}  {file.schedule}"), flush=True)
        terminal.err.print("Serving. Ctrl-C stops, and pauses the schedules.")

    serve_jobs(files, announce)


def turn_ctrl_c_into_sigterm() -> None:
    """From now on Ctrl-C is SIGTERM to this process, and nothing to those that it starts.

    Threads and processes inherit a blocked signal, so call this before any are started.
    """
    if sys.platform == "win32":
        return
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})

    def relay() -> None:
        while True:
            signal.sigwait({signal.SIGINT})
            os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=relay, daemon=True).start()
