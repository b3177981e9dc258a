"""rbfflow up"""

import signal
from contextlib import suppress

from rbfflow.cli import terminal
from rbfflow.servers.processes import serve
from rbfflow.tracking.workspace import MLFLOW_VIEW, Servers


def up(*, prefect_port: int = 4200, mlflow_port: int = 5000) -> None:
    """Start a Prefect server and the MLflow UI for this folder.

    Args:
        prefect_port: The port of Prefect's API and UI, on 127.0.0.1.
        mlflow_port: The port of the MLflow UI, on 127.0.0.1.
    """
    # A shell script starts its background jobs with this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    terminal.err.print("Starting Prefect and MLflow…")
    with suppress(KeyboardInterrupt):
        serve(prefect_port, mlflow_port, _open_store, _announce)
    terminal.err.print("Stopped both servers.")


def _open_store() -> str:
    from rbfflow.tracking.store import Store

    return Store.open().uri


def _announce(servers: Servers) -> None:
    print(f"Prefect  {servers.prefect}")
    print(f"MLflow   {servers.mlflow}/#/experiments{MLFLOW_VIEW}", flush=True)
    terminal.err.print("Commands in this folder now use them. Ctrl-C stops both.")
