"""The MLflow store: the one that MLFLOW_TRACKING_URI names, or else this folder's."""

import hashlib
import re
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import mlflow
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.utils.file_utils import local_file_uri_to_path

from rbfflow.data.errors import InputError, note
from rbfflow.data.files import replacing
from rbfflow.tracking.faults import (
    first_line,
    is_unreachable,
    plain_faults,
    registry_uri,
    retried,
    sqlite_file,
    sqlite_uri,
    tracking_uri,
)
from rbfflow.tracking.workspace import running_servers, store_key, web_address

_KIND = {"mlflow.experimentKind": "custom_model_development"}
_DRAFT = ".creating-"


class _Client(MlflowClient):
    """A client that also repeats the writes that do no harm when they are made twice."""

    create_experiment = retried(MlflowClient.create_experiment)
    create_logged_model = retried(MlflowClient.create_logged_model)
    create_registered_model = retried(MlflowClient.create_registered_model)
    create_run = retried(MlflowClient.create_run)
    log_inputs = retried(MlflowClient.log_inputs)
    log_outputs = retried(MlflowClient.log_outputs)


def every_page(search: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
    """Yield all that one of the client's searches finds. A single call stops at 1,000."""
    yield from (page := search(*arguments))
    while page.token:
        yield from (page := search(*arguments, page_token=page.token))


@dataclass(frozen=True)
class Store:
    """An open store.

    Attributes:
        database: Its SQLite file, if it is one.
        registry_database: The model registry's. It is another if MLFLOW_REGISTRY_URI says so.
    """

    uri: str
    client: MlflowClient
    database: Path | None
    registry_database: Path | None

    @classmethod
    @plain_faults()
    def open(cls, create: bool = True) -> "Store":
        uri, registry = tracking_uri(), registry_uri()
        files = [sqlite_file(each) for each in (uri, registry)]
        for file, variable in zip(files, ("TRACKING", "REGISTRY"), strict=True):
            if file is not None:
                _ensure(file, create, f"MLFLOW_{variable}_URI")
        database, registry_database = files
        if database is None:
            client = _connect(uri, registry, "$MLFLOW_TRACKING_URI")
            if web_address(uri):
                _require_mlflow_3(client, uri)
        else:
            with _lock(database):
                client = _connect(uri, registry, uri)
                follow_move(database)
        return cls(uri, client, database, registry_database)

    @plain_faults()
    def experiment_id(self, name: str) -> str:
        """Return the id of the experiment of that name, which is made if there is none."""
        with self.lock():
            experiment = self.client.get_experiment_by_name(name)
            if experiment is None:
                try:
                    return self.client.create_experiment(name, self._artifact_location(name), _KIND)
                except MlflowException:
                    # On a shared server, another client may just have made it.
                    if (experiment := self.client.get_experiment_by_name(name)) is None:
                        raise
        if experiment.lifecycle_stage != "active":
            raise InputError(
                f"The MLflow experiment {name!r} was deleted, but keeps its name. Choose another "
                "with --experiment, or run: "
                f"mlflow experiments restore -x {experiment.experiment_id}"
            )
        return str(experiment.experiment_id)

    @plain_faults()
    def download(self, location: str, name: str, folder: str) -> Path | None:
        """Copy the file `name` from an artifact location into `folder`.

        Returns None only if the location holds other files and not this one. One that holds
        nothing may be a disk that is not mounted, and is an error.
        """
        fetch = retried(mlflow.artifacts.download_artifacts)
        # MLflow raises the same error for a file that is absent and for a server that fails.
        listed = mlflow.artifacts.list_artifacts(location, tracking_uri=self.uri)
        if not listed:
            raise InputError(
                f"MLflow's files are not at {web_address(location) or location}. If the project "
                "was moved, bring the whole of its mlruns folder along."
            )
        if name not in {PurePosixPath(file.path).name for file in listed}:
            return None
        return Path(fetch(f"{location}/{name}", dst_path=folder, tracking_uri=self.uri))

    def lock(self) -> AbstractContextManager[object]:
        """Lock other rbfflow processes out of a SQLite store. A server has no such lock."""
        return nullcontext() if self.database is None else _lock(self.database)

    def registry_lock(self) -> AbstractContextManager[object]:
        """Lock other rbfflow processes out of a SQLite model registry."""
        return nullcontext() if self.registry_database is None else _lock(self.registry_database)

    @property
    def ui_url(self) -> str | None:
        """Where this store can be browsed, if that is known. Without any credentials."""
        if (servers := running_servers()) and servers.store == store_key(self.uri):
            return servers.mlflow
        return web_address(self.uri)

    def _artifact_location(self, experiment: str) -> str | None:
        """Return a folder beside a SQLite file. MLflow would use whichever folder is current."""
        if self.database is None:
            return None
        folder = hashlib.sha256(experiment.encode()).hexdigest()[:12]
        return (self.database.parent / "artifacts" / folder).as_uri()


def _ensure(database: Path, create: bool, variable: str) -> None:
    if not (create or database.exists()):
        raise InputError(
            f"There is no MLflow store at {database}. Run in the folder that the model was "
            f"trained in, or set {variable}."
        )
    with _lock(database):
        if not database.exists():
            _create(database)


def _require_mlflow_3(client: MlflowClient, uri: str) -> None:
    """Refuse an older server now. Its lack of logged models would show only after the fit."""
    try:
        client.get_logged_model("m-" + "0" * 32)
    except MlflowException as fault:
        if fault.error_code == "ENDPOINT_NOT_FOUND":
            raise InputError(
                f"The server at {web_address(uri)} is not MLflow 3 or later. Upgrade it, or "
                "check MLFLOW_TRACKING_URI."
            ) from None
        # Any other answer comes from a server that knows the question.
        if is_unreachable(fault):
            raise


def _connect(uri: str, registry: str, shown_as: str) -> MlflowClient:
    try:
        return _Client(uri, registry)
    except MlflowException as fault:
        if "db upgrade" not in fault.message:
            raise InputError(f"MLflow cannot open its store: {first_line(fault)}.") from None
        raise InputError(
            "The MLflow store was made by another version of MLflow. Back it up, then run: "
            f"mlflow db upgrade {shown_as}"
        ) from None


def _lock(database: Path) -> FileLock:
    """Return the store's lock. Processes that create a SQLite store at once corrupt it."""
    database.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(f"{database}.lock")


def _create(database: Path) -> None:
    """Create the store under another name first, so that a kill leaves no half-made one."""
    prefix = f"{_DRAFT}{database.name}-"
    for stale in database.parent.iterdir():
        if stale.name.startswith(prefix):
            shutil.rmtree(stale, ignore_errors=True)
    # MLflow keeps the draft open, and Windows can neither rename nor remove an open file.
    with tempfile.TemporaryDirectory(
        dir=database.parent, prefix=prefix, ignore_cleanup_errors=True
    ) as folder:
        draft = Path(folder, database.name)
        MlflowClient(sqlite_uri(draft))
        with replacing(database) as copy:
            shutil.copyfile(draft, copy)


_OURS = re.compile(r"file:.*/artifacts/([0-9a-f]{12})")
_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def follow_move(database: Path) -> None:
    """Point the store at the artifacts that lie beside it, in one transaction."""
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        locations = connection.execute("SELECT artifact_location FROM experiments").fetchall()
        moves = {old: new for (old,) in locations if (new := _new_place(old or "", database))}
        for old, new in moves.items():
            for table, column in _PATH_COLUMNS:
                connection.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column}, 1, length(:old)) = :old",
                    {"old": old, "new": new},
                )
    if moves:
        note(f"The MLflow store was moved or copied. It now uses its files in {database.parent}.")


def _new_place(old: str, database: Path) -> str | None:
    if not (ours := _OURS.fullmatch(old)):
        return None
    new = database.parent / "artifacts" / ours[1]
    left_behind = Path(local_file_uri_to_path(old)).exists() and not new.exists()
    return None if left_behind or new.as_uri() == old else new.as_uri()
