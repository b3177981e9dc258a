"""Prefect's and MLflow's servers as child processes on loopback."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from filelock import FileLock

from rbfflow.core.errors import InputError
from rbfflow.local import tether
from rbfflow.local.workspace import (
    Servers,
    publish,
    sole_server_owner,
    store_folder,
    switch_telemetry_off,
    web_address,
)

_HOST = "127.0.0.1"
_START_SECONDS = 240
_PREFECT = ["prefect", "server", "start"]
_MLFLOW = ["mlflow", "server", "--workers", "1", "--no-serve-artifacts"]
# What Prefect itself runs when it has no server: the API, with no UI and no scheduler.
_TEMPORARY = ["uvicorn", "--factory", "prefect.server.api.server:create_app", "--no-access-log"]
_TEMPORARY_SETTINGS = {
    "PREFECT_UI_ENABLED": "0",
    "PREFECT__SERVER_EPHEMERAL": "1",
    "PREFECT__SERVER_FINAL": "1",
}


@dataclass
class _Server:
    name: str
    port: int
    process: subprocess.Popen[bytes]
    log: Path
    ready: bool = False

    def check_alive(self) -> None:
        if self.process.poll() is not None:
            raise ChildProcessError(f"The {self.name} server stopped. Its log is {self.log}.")

    def wait_for(self, health_path: str) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            self.check_alive()
            connection = HTTPConnection(_HOST, self.port, timeout=5)
            with suppress(OSError, HTTPException), closing(connection):
                connection.request("GET", health_path)
                if connection.getresponse().status == 200:
                    self.ready = True
                    return
            time.sleep(0.1)
        raise TimeoutError(f"The {self.name} server did not start. Its log is {self.log}.")


def serve(
    prefect_port: int,
    mlflow_port: int,
    open_store: Callable[[], str],
    ready: Callable[[Servers], None],
) -> None:
    """Run both servers until interrupted. `open_store` makes the store and gives its URI.

    A store that is itself a server needs no second one.
    """
    with sole_server_owner(), ExitStack() as stack:
        _check_free(prefect_port, mlflow_port)
        folder, prefect_url = store_folder(), f"http://{_HOST}:{prefect_port}"
        with _sole_prefect_start():
            api = {"PREFECT_API_URL": f"{prefect_url}/api"}
            prefect = _started("Prefect", _PREFECT, prefect_port, api, folder / "prefect.log")
            servers = [stack.enter_context(prefect)]
            store = open_store()
            if (mlflow_url := web_address(store)) is None:
                # In the environment, a database password stays out of the process list.
                settings = {
                    "MLFLOW_BACKEND_STORE_URI": store,
                    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
                }
                mlflow = _started("MLflow", _MLFLOW, mlflow_port, settings, folder / "mlflow.log")
                servers.append(stack.enter_context(mlflow))
                servers[1].wait_for("/health")
            servers[0].wait_for("/api/health")
        addresses = Servers(prefect_url, mlflow_url or f"http://{_HOST}:{mlflow_port}")
        publish(addresses)
        ready(addresses)
        while True:
            for server in servers:
                server.check_alive()
            time.sleep(0.5)


@contextmanager
def temporary_prefect() -> Iterator[str]:
    """The API address of a Prefect server that lasts as long as the block, or this process."""
    with ExitStack() as stack:
        with _sole_prefect_start() as home:
            with socket.create_server((_HOST, 0)) as probe:
                port = probe.getsockname()[1]
            log = home / "rbfflow-temporary.log"
            server = _started("temporary Prefect", _TEMPORARY, port, _TEMPORARY_SETTINGS, log)
            stack.enter_context(server).wait_for("/api/health")
        yield f"http://{_HOST}:{port}/api"


@contextmanager
def _sole_prefect_start() -> Iterator[Path]:
    """A server that starts migrates the database in Prefect's home, which two cannot do at once."""
    home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser()
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(home / "rbfflow.lock"):
        yield home


@contextmanager
def _started(
    name: str, command: list[str], port: int, settings: dict[str, str], log: Path
) -> Iterator[_Server]:
    switch_telemetry_off()
    os.environ.setdefault("PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT", "false")
    # -P keeps the current folder off the path, where a user's own file could shadow a package.
    python = [sys.executable, "-P", "-m"]
    with log.open("wb") as output:
        process = subprocess.Popen(
            [*python, tether.__name__, *python, *command, "--host", _HOST, "--port", str(port)],
            env=os.environ | settings,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            # Ctrl-C must not reach a server while a flow still has its end to report.
            start_new_session=True,
        )
    server = _Server(name, port, process, log)
    # Leaving the block closes the pipe, which stops a server abruptly.
    with process:
        try:
            yield server
        finally:
            if server.ready:
                process.terminate()
                process.wait()


def _check_free(prefect_port: int, mlflow_port: int) -> None:
    with ExitStack() as bound:
        for port, flag in ((prefect_port, "--prefect-port"), (mlflow_port, "--mlflow-port")):
            try:
                bound.enter_context(socket.create_server((_HOST, port)))
            except (OSError, OverflowError):
                raise InputError(f"Port {port} is not free. Choose another with {flag}.") from None
