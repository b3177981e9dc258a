"""`rbfflow up`: a Prefect server and the MLflow UI for the current folder."""

import socket
import time
from collections.abc import Callable
from contextlib import ExitStack

from rbfflow.data.errors import InputError
from rbfflow.servers.processes import HOST, PREFECT, Program, sole_prefect_start, started
from rbfflow.tracking.workspace import (
    Servers,
    publish,
    sole_server_owner,
    store_folder,
    store_key,
    web_address,
)

_MLFLOW = Program(
    "MLflow",
    ["mlflow", "server", "--workers", "1", "--no-serve-artifacts"],
    "/health",
    {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
)


def serve(prefect_port: int, mlflow_port: int, ready: Callable[[Servers], None]) -> None:
    """Run both servers until interrupted.

    A store that is itself a server needs no second one.
    """
    with sole_server_owner(), ExitStack() as stack:
        _check_free(prefect_port, mlflow_port)
        folder, prefect_url = store_folder(), f"http://{HOST}:{prefect_port}"
        with sole_prefect_start():
            api = f"{prefect_url}/api"
            prefect = started(PREFECT, prefect_port, folder / "prefect.log", PREFECT_API_URL=api)
            servers = [stack.enter_context(prefect)]
            # MLflow takes seconds to import, in which Prefect starts.
            from rbfflow.tracking.store import Store

            store = Store.open().uri
            if (mlflow_url := web_address(store)) is None:
                # In the environment, a database password stays out of the process list.
                log = folder / "mlflow.log"
                mlflow = started(_MLFLOW, mlflow_port, log, MLFLOW_BACKEND_STORE_URI=store)
                servers.append(stack.enter_context(mlflow))
            for server in servers:
                server.wait_until_up()
        # Both are told to stop before either is waited for.
        stack.callback(servers[0].stop)
        mlflow_url = mlflow_url or f"http://{HOST}:{mlflow_port}"
        addresses = Servers(prefect_url, mlflow_url, store_key(store))
        publish(addresses)
        ready(addresses)
        while True:
            for server in servers:
                server.check_alive()
            time.sleep(0.5)


def _check_free(prefect_port: int, mlflow_port: int) -> None:
    with ExitStack() as bound:
        for port, flag in ((prefect_port, "--prefect-port"), (mlflow_port, "--mlflow-port")):
            try:
                bound.enter_context(socket.create_server((HOST, port)))
            except (OSError, OverflowError):
                raise InputError(f"Port {port} is not free. Choose another with {flag}.") from None
