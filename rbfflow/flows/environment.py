"""What is settled before Prefect is imported."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

from rbfflow.tracking.workspace import configure_clients, running_servers


def configure_prefect() -> None:
    """Defaults for the settings that it reads on import."""
    configure_clients()
    # The temporary server migrates its database on first start, which can outlast Prefect's 20 s.
    os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS", "180")
    # A user's own profile turns the temporary server off, even if it names no other.
    os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_ENABLED", "true")
    if not os.environ.get("PREFECT_API_URL") and (servers := running_servers()):
        os.environ["PREFECT_API_URL"] = f"{servers.prefect}/api"


@contextmanager
def long_lived_imports() -> Iterator[None]:
    """Keep the garbage collector off what the block makes. Only for a process of our own.

    The libraries make a million objects that never die. It would walk them again and again while
    they load, during the fits, and once more at exit.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        # More libraries load later, such as the store's and the compiler.
        gc.set_threshold(10_000)
        gc.enable()
