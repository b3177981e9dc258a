"""A failure of MLflow, its database or its server: tried again, and then told in one message."""

import itertools
import os
import re
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import ParamSpec, TypeVar

import mlflow
from mlflow.environment_variables import (
    MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR,
    MLFLOW_HTTP_REQUEST_MAX_RETRIES,
)
from mlflow.exceptions import MlflowException, RestException
from requests import RequestException
from sqlalchemy import URL, make_url
from sqlalchemy.exc import SQLAlchemyError

from rbfflow.data.files import NO_ROOM
from rbfflow.tracking.workspace import store_folder

P = ParamSpec("P")
T = TypeVar("T")

_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")
_UNREACHABLE = re.compile(r"API request to (https?://[^/\s]+)\S* failed with (timeout )?exception")
_REMOTE = ("API request to", "The following failures occurred while downloading")
# In SQLite's words, none of which say which file.
_UNWRITABLE = re.compile(
    "disk I/O error|database or disk is full|attempt to write a readonly database"
    "|unable to open database file"
)


class TrackingError(OSError):
    """MLflow could not be read or written."""


@contextmanager
def plain_faults() -> Iterator[None]:
    """Turn any failure of MLflow into a TrackingError. Also a decorator.

    The original is dropped, since it may quote a URL with a password.
    """
    try:
        yield
    except (MlflowException, RequestException, SQLAlchemyError, sqlite3.Error) as fault:
        raise TrackingError(_explain(fault)) from None
    except OSError as fault:
        if fault.errno not in NO_ROOM:
            raise
        raise TrackingError(
            f"MLflow cannot write{_to_store()}: {fault.strerror}. Make room."
        ) from None


def retried(request: Callable[P, T]) -> Callable[P, T]:
    """Repeat a request after a passing fault, as often as MLflow repeats those that only read.

    MLflow does not repeat one that creates something, which may then exist twice.
    """

    @wraps(request)
    def repeating(*arguments: P.args, **keywords: P.kwargs) -> T:
        attempts = itertools.count()
        while True:
            try:
                return request(*arguments, **keywords)
            except MlflowException as fault:
                attempt = next(attempts)
                if attempt >= MLFLOW_HTTP_REQUEST_MAX_RETRIES.get() or not _may_pass(fault):
                    raise
            time.sleep(MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR.get() * 2**attempt)

    return repeating


def _may_pass(fault: MlflowException) -> bool:
    """Return whether a server or the way to it failed, and MLflow has not yet given up on it."""
    is_remote = isinstance(fault, RestException) or fault.message.startswith(_REMOTE)
    is_given_up = "Max retries exceeded" in fault.message
    return is_remote and fault.get_http_status_code() >= 500 and not is_given_up


def first_line(fault: Exception) -> str:
    """Return the first line of the error's message, without any credentials."""
    return _CREDENTIALS.sub("", str(fault).strip().partition("\n")[0]).rstrip(".")


def is_unreachable(fault: Exception) -> bool:
    return _UNREACHABLE.search(first_line(fault)) is not None


def _explain(fault: Exception) -> str:
    if server := _UNREACHABLE.search(first_line(fault)):
        return (
            f"The MLflow server at {server[1]} does not answer. Check that it runs, and that "
            "MLFLOW_TRACKING_URI is right."
        )
    if unwritable := _UNWRITABLE.search(first_line(fault)):
        return (
            f"MLflow cannot write{_to_store()}: {unwritable[0]}. Check that its disk has room, "
            "and that you may write to its folder."
        )
    match _status(fault):
        case 401:
            return (
                "The MLflow server wants credentials (401). Set MLFLOW_TRACKING_USERNAME and "
                "MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN, or check them."
            )
        case 403:
            return f"The MLflow server does not allow this (403): {first_line(fault)}."
        case 502 | 503 | 504 as status:
            return f"The MLflow server is not available ({status}). Try again once it is."
    return f"MLflow failed: {first_line(fault)}."


def _to_store() -> str:
    database = sqlite_file(tracking_uri())
    return f" to its store {database}" if database else ""


def _status(fault: Exception) -> int | None:
    """Return the HTTP status, from MLflow's own error or from that of an artifact's request."""
    if isinstance(fault, MlflowException):
        return int(fault.get_http_status_code())
    return getattr(getattr(fault, "response", None), "status_code", None)


def tracking_uri() -> str:
    in_code = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else None
    return (
        os.environ.get("MLFLOW_TRACKING_URI") or in_code or sqlite_uri(store_folder() / "mlflow.db")
    )


def registry_uri() -> str:
    """Return the registry's URI: the user's choice, or else our tracking URI, not MLflow's."""
    chosen = mlflow.get_registry_uri()
    is_set = "MLFLOW_REGISTRY_URI" in os.environ or chosen != mlflow.get_tracking_uri()
    return chosen if chosen and is_set else tracking_uri()


def sqlite_uri(database: Path) -> str:
    return URL.create("sqlite", database=str(database)).render_as_string()


def sqlite_file(uri: str) -> Path | None:
    name = make_url(uri).database if uri.startswith("sqlite") else None
    return Path(name).resolve() if name and name != ":memory:" else None
