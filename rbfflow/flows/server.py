"""The Prefect server that a command talks to."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from httpx import HTTPError
from prefect import get_client
from prefect.events.worker import EventsWorker
from prefect.exceptions import PrefectHTTPStatusError
from prefect.settings import (
    PREFECT_API_URL,
    PREFECT_UI_URL,
    get_current_settings,
    temporary_settings,
)

from rbfflow.data.errors import InputError
from rbfflow.flows.local_servers import temporary_prefect
from rbfflow.tracking.workspace import web_address

_HOW_TO_GET_ONE = (
    "Run `rbfflow up` in this folder, in another terminal, or set PREFECT_API_URL to your team's "
    "server."
)


@contextmanager
def any_server() -> Iterator[None]:
    """The configured server, or else a temporary one.

    Prefect's own temporary server outlives a killed command, and races others for its database.
    """
    with ExitStack() as stack:
        if url := get_current_settings().api.url:
            _check_answers(url)
        else:
            url = stack.enter_context(_temporary_server())
        try:
            yield
        except HTTPError as fault:
            _check_answers(url)
            if not isinstance(fault, PrefectHTTPStatusError):
                raise
            raise ConnectionError(
                f"The Prefect server at {web_address(url)} answered "
                f"{fault.response.status_code} {fault.response.reason_phrase}. See its log."
            ) from None


@contextmanager
def _temporary_server() -> Iterator[str]:
    with temporary_prefect() as url, temporary_settings({PREFECT_API_URL: url, PREFECT_UI_URL: ""}):
        # For worker processes, each of which would start a server of its own.
        os.environ["PREFECT_API_URL"] = url
        try:
            yield url
        finally:
            del os.environ["PREFECT_API_URL"]
            EventsWorker.drain_all(timeout=10)


def require_lasting_server() -> None:
    """A temporary server has no scheduler: deployments on it look healthy and never run."""
    if not (url := get_current_settings().api.url):
        raise InputError(f"A schedule needs a Prefect server, and none is set. {_HOW_TO_GET_ONE}")
    _check_answers(url)


def ui_url() -> str | None:
    """Where the server can be browsed. A temporary one cannot."""
    settings = get_current_settings()
    return web_address(settings.ui_url) if settings.api.url and settings.ui_url else None


def _check_answers(url: str) -> None:
    with get_client(sync_client=True) as client:
        if client.api_healthcheck() is not None:
            raise ConnectionError(
                f"The Prefect server at {web_address(url) or url} does not answer. "
                f"{_HOW_TO_GET_ONE}"
            )
