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

from rbfflow.data.errors import InputError
from rbfflow.flows import watchdog
from rbfflow.tracking.workspace import (
    Servers,
    publish,
    sole_server_owner,
    store_folder,
    switch_telemetry_off,
    web_address,
)

_HOST = "127.0.0.1"
_START_SECONDS = 240


@dataclass(frozen=True)
class Program:
    """A server's module with its arguments, the path that answers once it is up, and settings."""

    name: str
    command: list[str]
    health: str
    settings: dict[str, str]


PREFECT = Program("Prefect", ["prefect", "server", "start"], "/api/health", {})
# What Prefect itself runs when it has no server: the API, with no UI and no scheduler.
_TEMPORARY = Program(
    "temporary Prefect",
    ["uvicorn", "--factory", "prefect.server.api.server:create_app", "--no-access-log"],
    "/api/health",
    {"PREFECT_UI_ENABLED": "0", "PREFECT__SERVER_EPHEMERAL": "1", "PREFECT__SERVER_FINAL": "1"},
)
_MLFLOW = Program(
    "MLflow",
    ["mlflow", "server", "--workers", "1", "--no-serve-artifacts"],
    "/health",
    {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
)


@dataclass
class Server:
    program: Program
    port: int
    process: subprocess.Popen[bytes]
    log: Path
    ready: bool = False

    def check_alive(self) -> None:
        if self.process.poll() is not None:
            raise ChildProcessError(
                f"The {self.program.name} server stopped. Its log is {self.log}."
            )

    def wait_until_up(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            self.check_alive()
            connection = HTTPConnection(_HOST, self.port, timeout=5)
            with suppress(OSError, HTTPException), closing(connection):
                connection.request("GET", self.program.health)
                if connection.getresponse().status == 200:
                    self.ready = True
                    return
            time.sleep(0.1)
        raise TimeoutError(f"The {self.program.name} server did not start. Its log is {self.log}.")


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
            api = f"{prefect_url}/api"
            prefect = started(PREFECT, prefect_port, folder / "prefect.log", PREFECT_API_URL=api)
            servers = [stack.enter_context(prefect)]
            store = open_store()
            if (mlflow_url := web_address(store)) is None:
                # In the environment, a database password stays out of the process list.
                log = folder / "mlflow.log"
                mlflow = started(_MLFLOW, mlflow_port, log, MLFLOW_BACKEND_STORE_URI=store)
                servers.append(stack.enter_context(mlflow))
            for server in servers:
                server.wait_until_up()
        addresses = Servers(prefect_url, mlflow_url or f"http://{_HOST}:{mlflow_port}")
        publish(addresses)
        ready(addresses)
        while True:
            for server in servers:
                server.check_alive()
            time.sleep(0.5)


@contextmanager
def temporary_prefect() -> Iterator[str]:
    """The API address of a Prefect server for one command."""
    with ExitStack() as stack:
        with _sole_prefect_start() as home:
            port = free_port()
            server = started(_TEMPORARY, port, home / "rbfflow-temporary.log")
            stack.enter_context(server).wait_until_up()
        yield f"http://{_HOST}:{port}/api"


@contextmanager
def _sole_prefect_start() -> Iterator[Path]:
    """A server that starts migrates the database in Prefect's home, which two cannot do at once."""
    home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser()
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(home / "rbfflow.lock"):
        yield home


@contextmanager
def started(program: Program, port: int, log: Path, **settings: str) -> Iterator[Server]:
    """A server that is on its way up, and lasts as long as the block, or this process."""
    switch_telemetry_off()
    os.environ.setdefault("PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT", "false")
    # -P keeps the current folder off the path, where a user's own file could shadow a package.
    python = [sys.executable, "-P", "-m"]
    command = [*python, *program.command, "--host", _HOST, "--port", str(port)]
    with log.open("wb") as output:
        process = subprocess.Popen(
            [*python, watchdog.__name__, *command],
            env=os.environ | program.settings | settings,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            # Ctrl-C must not reach a server while a flow still has its end to report.
            start_new_session=True,
        )
    server = Server(program, port, process, log)
    # Leaving the block closes the pipe, which stops a server abruptly.
    with process:
        try:
            yield server
        finally:
            if server.ready:
                process.terminate()
                process.wait()


def free_port() -> int:
    with socket.create_server((_HOST, 0)) as probe:
        return probe.getsockname()[1]


def _check_free(prefect_port: int, mlflow_port: int) -> None:
    with ExitStack() as bound:
        for port, flag in ((prefect_port, "--prefect-port"), (mlflow_port, "--mlflow-port")):
            try:
                bound.enter_context(socket.create_server((_HOST, port)))
            except (OSError, OverflowError):
                raise InputError(f"Port {port} is not free. Choose another with {flag}.") from None
