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
from rbfflow.servers import watchdog
from rbfflow.tracking.workspace import (
    START_SECONDS,
    Servers,
    configure_clients,
    publish,
    sole_server_owner,
    store_folder,
    store_key,
    web_address,
)

HOST = "127.0.0.1"
# -P keeps the current folder off the path, where a user's own file could shadow a package.
_PYTHON = [sys.executable, "-P", "-m"]


@dataclass(frozen=True)
class Program:
    """A server's module with its arguments, the path that answers once it is up, and settings."""

    name: str
    command: list[str]
    health: str
    settings: dict[str, str]


# Kept in memory, the lease on a deployment's one slot would not outlast a restart.
_LEASES_ON_DISK = "prefect.server.concurrency.lease_storage.filesystem"
# Written one by one, the states of a small training's tasks would cost more than its fits.
RECORDING_SECONDS = 1
_IN_BATCHES = {
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "200",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": str(RECORDING_SECONDS),
}
PREFECT = Program(
    "Prefect",
    ["prefect", "server", "start"],
    "/api/health",
    {"PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": _LEASES_ON_DISK, **_IN_BATCHES},
)
_TEMPORARY = Program(
    "temporary Prefect",
    ["rbfflow.flows.temporary_api"],
    "/api/health",
    {"PREFECT_UI_ENABLED": "0", **_IN_BATCHES},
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

    def tell(self, line: str) -> None:
        """If it has stopped already, `check_alive` says so."""
        assert self.process.stdin is not None
        with suppress(OSError):
            self.process.stdin.write(f"{line}\n".encode())

    def wait_until_up(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while time.monotonic() < deadline:
            self.check_alive()
            connection = HTTPConnection(HOST, self.port, timeout=5)
            with suppress(OSError, HTTPException), closing(connection):
                connection.request("GET", self.program.health)
                if connection.getresponse().status == 200:
                    self.ready = True
                    return
            time.sleep(0.05)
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
        folder, prefect_url = store_folder(), f"http://{HOST}:{prefect_port}"
        with sole_prefect_start():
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
        # Both are told to stop before either is waited for.
        stack.callback(servers[0].tell, "stop")
        mlflow_url = mlflow_url or f"http://{HOST}:{mlflow_port}"
        addresses = Servers(prefect_url, mlflow_url, store_key(store))
        publish(addresses)
        ready(addresses)
        while True:
            for server in servers:
                server.check_alive()
            time.sleep(0.5)


@contextmanager
def spare_prefect() -> Iterator[Server]:
    """A Prefect server for one command. It loads at once, and starts when told to `listen`."""
    log = _prefect_home() / "rbfflow-temporary.log"
    with _spawn(_TEMPORARY.command, log, _TEMPORARY.settings) as process:
        server = Server(_TEMPORARY, 0, process, log)
        try:
            yield server
        finally:
            # One that was told to listen may be migrating its database, and is left to finish.
            if not server.port:
                process.kill()


def listen(spare: Server) -> str:
    """Returns the address at which its API will answer."""
    spare.port = free_port()
    spare.tell(str(spare.port))
    return f"http://{HOST}:{spare.port}/api"


def sole_prefect_start() -> FileLock:
    """A server that starts migrates the database in Prefect's home, which two cannot do at once."""
    return FileLock(_prefect_home() / "rbfflow.lock")


def _prefect_home() -> Path:
    home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser()
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    return home


@contextmanager
def started(program: Program, port: int, log: Path, **settings: str) -> Iterator[Server]:
    """A server that is on its way up, and lasts as long as the block, or this process."""
    command = [watchdog.__name__, *_PYTHON, *program.command, "--host", HOST, "--port", str(port)]
    # Leaving the block closes the pipe, which stops a server abruptly.
    with _spawn(command, log, program.settings | settings) as process:
        server = Server(program, port, process, log)
        try:
            yield server
        finally:
            if server.ready:
                server.tell("stop")


def _spawn(module: list[str], log: Path, settings: dict[str, str]) -> subprocess.Popen[bytes]:
    configure_clients()
    os.environ.setdefault("PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT", "false")
    with log.open("wb") as output:
        return subprocess.Popen(
            [*_PYTHON, *module],
            bufsize=0,
            env=os.environ | settings,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            # Ctrl-C must not reach a server while a flow still has its end to report.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


def _check_free(prefect_port: int, mlflow_port: int) -> None:
    with ExitStack() as bound:
        for port, flag in ((prefect_port, "--prefect-port"), (mlflow_port, "--mlflow-port")):
            try:
                bound.enter_context(socket.create_server((HOST, port)))
            except (OSError, OverflowError):
                raise InputError(f"Port {port} is not free. Choose another with {flag}.") from None
