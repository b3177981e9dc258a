"""The Prefect server of a run that has no other: neither `rbfflow up` nor a team's."""

import atexit
import os
from contextlib import ExitStack
from functools import cache

from rbfflow.servers.processes import (
    HOST,
    PREFECT,
    free_port,
    prefect_home,
    sole_prefect_start,
    started,
)
from rbfflow.tracking.workspace import configure_clients, running_servers

# It shares its database with `rbfflow up`, and leaves the deployments there alone.
_UNUSED = (
    "UI",
    "SERVICES_SCHEDULER",
    "SERVICES_LATE_RUNS",
    "SERVICES_FOREMAN",
    "SERVICES_TRIGGERS",
)


def configure_prefect() -> None:
    """Set the defaults that Prefect reads when it is imported, and point it at `rbfflow up`."""
    configure_clients()
    # A user's own flow that calls ours gets Prefect's temporary server. Any profile turns that
    # off, and its first start can outlast Prefect's 20 s.
    os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_ENABLED", "true")
    os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS", "180")
    if not os.environ.get("PREFECT_API_URL") and (servers := running_servers()):
        os.environ["PREFECT_API_URL"] = f"{servers.prefect}/api"


@cache
def lone_server() -> str:
    """Start a server that lasts as long as this process, and return its API's address.

    Prefect's own temporary server outlives a killed process, and races others for its database.
    """
    port, log = free_port(), prefect_home() / "rbfflow-temporary.log"
    settings = {f"PREFECT_SERVER_{part}_ENABLED": "false" for part in _UNUSED}
    url = f"http://{HOST}:{port}/api"
    with sole_prefect_start(), ExitStack() as stack:
        server = stack.enter_context(started(PREFECT, port, log, PREFECT_API_URL=url, **settings))
        server.wait_until_up()
        atexit.register(stack.pop_all().close)
    return url
