"""The Prefect server that a command talks to."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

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
from rbfflow.servers.processes import Server, listen
from rbfflow.tracking.workspace import awaited_servers, web_address

_HOW_TO_GET_ONE = (
    "Run `rbfflow up` in this folder, in another terminal, or set PREFECT_API_URL to your team's "
    "server."
)


@contextmanager
def any_server(spare: Server | None) -> Iterator[Callable[[], None]]:
    """The configured server, or else the spare one. Gives what waits until it answers.

    Prefect's own temporary server outlives a killed command, and races others for its database.
    """
    if url := get_current_settings().api.url:
        if spare is not None:
            spare.process.kill()
        with _plain_faults(url):
            yield partial(check_answers, url)
        return
    assert spare is not None
    url = listen(spare)
    with temporary_settings({PREFECT_API_URL: url, PREFECT_UI_URL: ""}), _plain_faults(url):
        # For worker processes, each of which would start a server of its own.
        os.environ["PREFECT_API_URL"] = url
        try:
            yield spare.wait_until_up
        finally:
            del os.environ["PREFECT_API_URL"]
            EventsWorker.drain_all(timeout=10)


@contextmanager
def lasting_server() -> Iterator[str]:
    """A temporary server has no scheduler: deployments on it look healthy and never run."""
    if not (url := get_current_settings().api.url):
        if not (servers := awaited_servers()):
            raise InputError(
                f"A schedule needs a Prefect server, and none is set. {_HOW_TO_GET_ONE}"
            )
        url = f"{servers.prefect}/api"
    with temporary_settings({PREFECT_API_URL: url}), _plain_faults(url):
        check_answers(url)
        yield url


@contextmanager
def _plain_faults(url: str) -> Iterator[None]:
    try:
        yield
    except HTTPError as fault:
        check_answers(url)
        if not isinstance(fault, PrefectHTTPStatusError):
            raise
        raise ConnectionError(
            f"The Prefect server at {web_address(url)} answered "
            f"{fault.response.status_code} {fault.response.reason_phrase}. See its log."
        ) from None


def ui_url() -> str | None:
    """Where the server can be browsed. A temporary one cannot."""
    settings = get_current_settings()
    return web_address(settings.ui_url) if settings.api.url and settings.ui_url else None


def check_answers(url: str) -> None:
    with get_client(sync_client=True) as client:
        if client.api_healthcheck() is not None:
            raise ConnectionError(
                f"The Prefect server at {web_address(url) or url} does not answer. "
                f"{_HOW_TO_GET_ONE}"
            ) from None
