"""Prefect's and MLflow's servers as child processes on loopback."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from filelock import FileLock

from rbfflow.servers import watchdog
from rbfflow.tracking.workspace import (
    START_SECONDS,
    configure_clients,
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
PREFECT = Program(
    "Prefect",
    ["prefect", "server", "start"],
    "/api/health",
    {
        "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": _LEASES_ON_DISK,
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "200",
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": str(RECORDING_SECONDS),
    },
)


@dataclass
class Server:
    """A server's process, under its watchdog."""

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

    def stop(self) -> None:
        """Ask the watchdog to stop the server in good order."""
        assert self.process.stdin is not None
        with suppress(OSError):
            self.process.stdin.write(b"stop\n")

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


def sole_prefect_start() -> FileLock:
    """Return the lock to hold while a server starts, as two cannot migrate one database."""
    return FileLock(prefect_home() / "rbfflow.lock")


def prefect_home() -> Path:
    home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser()
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    return home


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def started(program: Program, port: int, log: Path, **settings: str) -> Iterator[Server]:
    """Start a server, without waiting for it. It lasts as long as the block, or this process."""
    configure_clients()
    os.environ.setdefault("PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT", "false")
    command = [*_PYTHON, *program.command, "--host", HOST, "--port", str(port)]
    with log.open("wb") as output:
        process = subprocess.Popen(
            [*_PYTHON, watchdog.__name__, *command],
            bufsize=0,
            env=os.environ | program.settings | settings,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            # Ctrl-C must not reach a server while a flow still has its end to report.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
    # Leaving the block closes the pipe, which stops a server abruptly.
    with process:
        server = Server(program, port, process, log)
        try:
            yield server
        finally:
            if server.ready:
                server.stop()
