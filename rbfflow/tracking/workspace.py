"""The current folder's MLflow store, and the servers that `rbfflow up` runs on it."""

import hashlib
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies_environment

from filelock import FileLock, Timeout

from rbfflow.data.errors import InputError
from rbfflow.data.files import replacing

# Ends a link into MLflow's UI, which would open in its view for language models, with no runs.
MLFLOW_VIEW = "?workflowType=machine_learning"
START_SECONDS = 240


@dataclass(frozen=True)
class Servers:
    """The addresses of `rbfflow up`, and the key of the store that its MLflow shows."""

    prefect: str
    mlflow: str
    store: str = ""


def store_key(uri: str) -> str:
    """Hash a store's URI, which may hold a password, or spell one file in several ways."""
    scheme, _, path = uri.partition(":///")
    place = str(Path(path).resolve()) if scheme == "sqlite" else uri
    return hashlib.sha256(os.fsencode(place)).hexdigest()[:12]


def store_folder() -> Path:
    return Path.cwd() / "mlruns"


def running_servers() -> Servers | None:
    """Return the addresses of `rbfflow up`, if it runs in this folder.

    It holds a lock for as long as it lives, so addresses left by a killed one are not believed.
    """
    with suppress(FileNotFoundError):
        addresses = (store_folder() / "up.json").read_text()
        if _is_up():
            return Servers(**json.loads(addresses))
    return None


def awaited_servers() -> Servers | None:
    """Return the addresses of `rbfflow up`, and wait for them if it is still starting."""
    deadline = time.monotonic() + START_SECONDS
    while not (servers := running_servers()) and _is_up() and time.monotonic() < deadline:
        time.sleep(0.2)
    return servers


def _is_up() -> bool:
    if not (lock := store_folder() / "up.lock").exists():
        return False
    try:
        # Those who ask take turns, so that none takes another for the servers' owner.
        with FileLock(lock.with_name("asking.lock")), FileLock(lock, timeout=0):
            return False
    except Timeout:
        return True


@contextmanager
def sole_server_owner() -> Iterator[None]:
    """Hold the lock that lets only one `rbfflow up` run in this folder."""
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
    """Return an http(s) URI without its credentials, fit to be logged, or else None."""
    parts = urlsplit(uri)
    if parts.scheme not in ("http", "https"):
        return None
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")


def configure_clients() -> None:
    """Set both libraries' defaults, unless the user has chosen. Call it before importing either."""
    os.environ.setdefault("DO_NOT_TRACK", "true")
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
    # When a run ends, MLflow would print the tracking URI with any password in it.
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    # MLflow would wait four minutes for a server that has gone. This is half a minute.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "4")
    _exempt_loopback_from_proxies()


def _exempt_loopback_from_proxies() -> None:
    """Keep HTTP clients from asking a company's proxy for 127.0.0.1."""
    proxies = getproxies_environment()
    exempt = [host.strip() for host in proxies.pop("no", "").split(",") if host.strip()]
    if proxies and "*" not in exempt:
        hosts = ",".join(dict.fromkeys([*exempt, "127.0.0.1", "localhost"]))
        os.environ.update(no_proxy=hosts, NO_PROXY=hosts)


def is_tracked(model: str) -> bool:
    """Return whether MODEL names something in MLflow, by a URI or a run id, and not a file."""
    is_run_id = len(model) == 32 and set(model) <= set("0123456789abcdef")
    return model.startswith(("models:/", "runs:/")) or is_run_id
