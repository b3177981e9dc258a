"""A Prefect server and the MLflow UI as child processes on loopback."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

import psutil

from rbfflow.errors import InputError
from rbfflow.workspace import (
    Servers,
    publish,
    sole_server_owner,
    store_folder,
    switch_telemetry_off,
)

_HOST = "127.0.0.1"
_START_SECONDS = 240
_STOP_SECONDS = 15


@dataclass(frozen=True)
class _Server:
    name: str
    port: int
    health_path: str
    process: subprocess.Popen[bytes]
    log: Path

    def check_alive(self) -> None:
        if self.process.poll() is not None:
            raise RuntimeError(f"The {self.name} server stopped. Its log is {self.log}.")

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            self.check_alive()
            with suppress(OSError):
                connection = HTTPConnection(_HOST, self.port, timeout=5)
                connection.request("GET", self.health_path)
                if connection.getresponse().status == 200:
                    return
            time.sleep(0.2)
        raise RuntimeError(f"The {self.name} server did not start. Its log is {self.log}.")


def serve(
    prefect_port: int,
    mlflow_port: int,
    open_store: Callable[[], str],
    ready: Callable[[Servers], None],
) -> None:
    """Run both servers until interrupted. `open_store` makes the store and gives its URI."""
    switch_telemetry_off()
    with sole_server_owner(), ExitStack() as stack:
        _check_free(prefect_port, mlflow_port)
        addresses = Servers(f"http://{_HOST}:{prefect_port}", f"http://{_HOST}:{mlflow_port}")
        api = {"PREFECT_API_URL": f"{addresses.prefect}/api"}
        prefect = stack.enter_context(
            _started("Prefect", prefect_port, "/api/health", ["prefect", "server", "start"], api)
        )
        # In the environment, a database password stays out of the process list.
        settings = {
            "MLFLOW_BACKEND_STORE_URI": open_store(),
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        }
        command = ["mlflow", "server", "--workers", "1", "--no-serve-artifacts"]
        mlflow = stack.enter_context(_started("MLflow", mlflow_port, "/health", command, settings))
        prefect.wait_until_ready()
        mlflow.wait_until_ready()
        publish(addresses)
        ready(addresses)
        while True:
            prefect.check_alive()
            mlflow.check_alive()
            time.sleep(0.5)


@contextmanager
def _started(
    name: str, port: int, health_path: str, command: list[str], settings: dict[str, str]
) -> Iterator[_Server]:
    log = store_folder() / f"{name.lower()}.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", *command, "--host", _HOST, "--port", str(port)],
            env=os.environ | settings,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        yield _Server(name, port, health_path, process, log)
    finally:
        _stop(process)


def _stop(process: subprocess.Popen[bytes]) -> None:
    """With its descendants, since `mlflow server` leaves the serving to a child."""
    family = []
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(process.pid)
        family = [parent, *parent.children(recursive=True)]
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for member in family:
            with suppress(psutil.NoSuchProcess):
                end(member)
        _, family = psutil.wait_procs(family, _STOP_SECONDS)


def _check_free(prefect_port: int, mlflow_port: int) -> None:
    with ExitStack() as bound:
        for port, flag in ((prefect_port, "--prefect-port"), (mlflow_port, "--mlflow-port")):
            try:
                bound.enter_context(socket.create_server((_HOST, port)))
            except (OSError, OverflowError):
                raise InputError(f"Port {port} is not free. Choose another with {flag}.") from None
