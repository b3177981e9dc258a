"""The Prefect server that a flow or a schedule talks to."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import httpx
from httpx import HTTPError
from prefect import get_client
from prefect.context import FlowRunContext
from prefect.events.worker import EventsWorker
from prefect.exceptions import PrefectHTTPStatusError
from prefect.settings import (
    PREFECT_API_URL,
    PREFECT_UI_URL,
    get_current_settings,
    temporary_settings,
)

from rbfflow.data.errors import InputError
from rbfflow.data.progress import announce
from rbfflow.servers.lone import lone_server
from rbfflow.tracking.workspace import awaited_servers, web_address

T = TypeVar("T")

_HOW_TO_GET_ONE = (
    "Run `rbfflow up` in this folder, in another terminal, or set PREFECT_API_URL to your team's "
    "server."
)


@contextmanager
def any_server() -> Iterator[None]:
    """Use the server of the calling flow, or the configured one, or else one of our own."""
    if FlowRunContext.get() is not None:
        yield
    elif url := get_current_settings().api.url:
        with _plain_faults(url):
            check_answers(url)
            yield
    else:
        announce("Starting Prefect")
        url = lone_server()
        with temporary_settings({PREFECT_API_URL: url, PREFECT_UI_URL: ""}), _plain_faults(url):
            try:
                yield
            finally:
                # The server may be stopped next, and would miss the last tasks' states.
                EventsWorker.drain_all(timeout=10)


@contextmanager
def lasting_server() -> Iterator[str]:
    """Use a server that has a scheduler. On any other, deployments look healthy and never run."""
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


def every_page(read: Callable[..., list[T]], **filters: Any) -> list[T]:
    """Return all that one of the client's reads finds. A single call stops at 200."""
    found: list[T] = []
    while page := read(**filters, offset=len(found)):
        found += page
    return found


def ui_url() -> str | None:
    """Return where the server can be browsed, if it can."""
    settings = get_current_settings()
    if not (settings.api.url and (ui := web_address(settings.ui_url or ""))):
        return None
    # A server with two UIs leads only its front page to the new one, and says where that is.
    with suppress(HTTPError, ValueError, KeyError, TypeError):
        served = httpx.get(f"{ui}/ui-settings", timeout=5).json()
        if served["default_ui"] == "v2" and str(served["v2_base_url"]).endswith("/v2"):
            return f"{ui.removesuffix('/v2')}/v2"
    return ui


def check_answers(url: str) -> None:
    with get_client(sync_client=True) as client:
        if client.api_healthcheck() is not None:
            raise ConnectionError(
                f"The Prefect server at {web_address(url) or url} does not answer. "
                f"{_HOW_TO_GET_ONE}"
            ) from None
