"""Running a command's job: as its flow, or directly."""

import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from rbfflow import flows
from rbfflow.data.progress import announce
from rbfflow.flows.environment import long_lived_imports
from rbfflow.io.source import Source
from rbfflow.servers.processes import spare_prefect

# A file of this size is read in a small part of the time that Prefect takes to start.
_SMALL_BYTES = 5_000_000


def launch(kind: str, job: BaseModel, check: Callable[[], object], direct: bool = False) -> Any:
    """`check` looks for faults in the input, which then cost no wait and leave no run."""
    if direct:
        with long_lived_imports():
            check()
            stages = import_module(f"rbfflow.flows.{kind}_stages")
        return getattr(stages, f"run_{kind}")(job)
    with ExitStack() as stack:
        # Most likely it will be needed, and it loads on another core meanwhile.
        spare = None if os.environ.get("PREFECT_API_URL") else stack.enter_context(spare_prefect())
        with long_lived_imports():
            check()
            announce("Starting Prefect")
            from rbfflow.flows.server import any_server

            wait_for_server = stack.enter_context(any_server(spare))
            flow = getattr(flows, kind)
        wait_for_server()
        return flow(job)


def quick_to_read(sources: Iterable[Source]) -> bool:
    """Whether they are small files, or name none, so that a trial reading costs next to nothing.

    All else is read once, by the load task: a pipe cannot be read twice, nor should a database be.
    """
    return sum(_size(source.data) for source in sources) <= _SMALL_BYTES


def _size(data: str) -> float:
    path = Path(data).expanduser()
    with suppress(OSError):
        if path.is_file():
            return path.stat().st_size
        if not (path.exists() or set(data.removeprefix(path.drive)) & set(":*?[")):
            return 0
    return float("inf")
