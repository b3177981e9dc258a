"""The current folder's MLflow store, and the servers that `rbfflow up` runs on it."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from urllib.parse import urlsplit

from filelock import FileLock, Timeout

from rbfflow.data.errors import InputError
from rbfflow.data.files import replacing

# Ends a link into MLflow's UI, which would open in its view for language models, with no runs.
MLFLOW_VIEW = "?workflowType=machine_learning"


@dataclass(frozen=True)
class Servers:
    prefect: str
    mlflow: str


def store_folder() -> Path:
    return Path.cwd() / "mlruns"


def running_servers() -> Servers | None:
    """The addresses of `rbfflow up`, if it runs in this folder.

    It holds a lock for as long as it lives, so addresses left by a killed one are not believed.
    """
    folder = store_folder()
    if not (folder / "up.json").exists():
        return None
    try:
        with FileLock(folder / "up.lock", timeout=0.2):
            return None
    except Timeout:
        return Servers(**json.loads((folder / "up.json").read_text()))


@contextmanager
def sole_server_owner() -> Iterator[None]:
    """Held by `rbfflow up` while it runs."""
    folder = store_folder()
    folder.mkdir(exist_ok=True)
    try:
        lock = FileLock(folder / "up.lock", timeout=1).acquire()
    except Timeout:
        servers = running_servers()
        at = f", at {servers.prefect} and {servers.mlflow}" if servers else ""
        raise InputError(f"rbfflow up is already running in this folder{at}.") from None
    with lock:
        try:
            (folder / "up.json").unlink(missing_ok=True)
            yield
        finally:
            (folder / "up.json").unlink(missing_ok=True)


def publish(servers: Servers) -> None:
    with replacing(store_folder() / "up.json") as draft:
        draft.write_text(json.dumps(asdict(servers)))


def web_address(uri: str) -> str | None:
    """An http(s) URI without its credentials, fit to be logged. None for any other."""
    parts = urlsplit(uri)
    if parts.scheme not in ("http", "https"):
        return None
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")


def switch_telemetry_off() -> None:
    """Unless the user has chosen otherwise. Both libraries read these when they are imported."""
    os.environ.setdefault("DO_NOT_TRACK", "true")
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
