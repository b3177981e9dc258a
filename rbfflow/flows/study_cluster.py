"""Running a study's cells on a Dask cluster."""

import time
from collections import deque
from collections.abc import Sequence
from typing import Any

from rbfflow.errors import InputError
from rbfflow.study.cells import Cell, Failed, Outcomes, run_cell

_PATIENCE_SECONDS = 60


def on_cluster(address: str, cells: Sequence[Cell]) -> Outcomes:
    """Cells go through prefect-dask's client as plain functions.

    As Prefect tasks, each would need its worker to reach the Prefect server. Their rows travel
    with them and are not scattered, so the scheduler can send a lost worker's cells elsewhere.
    """
    if not cells:
        return
    try:
        from prefect_dask import DaskTaskRunner
    except ImportError:
        raise InputError("A study on Dask needs the extra: install rbfflow[dask].") from None

    with DaskTaskRunner(address=address) as runner:
        yield from _outcomes(_connect(runner, address), deque(cells))


def _connect(runner: Any, address: str) -> Any:
    try:
        client = runner.client
    except ValueError:
        raise InputError(f"dask = {address!r} is not an address such as tcp://host:8786.") from None
    except OSError:
        raise ConnectionError(f"No Dask scheduler answers at {address}.") from None
    return client


def _outcomes(client: Any, waiting: deque[Cell]) -> Outcomes:
    from distributed import KilledWorker, wait

    running: dict[Any, Cell] = {}
    manned = time.monotonic()
    while waiting or running:
        if workers := len(client.nthreads()):
            manned = time.monotonic()
        elif time.monotonic() - manned > _PATIENCE_SECONDS:
            raise TimeoutError(
                f"The Dask cluster has had no worker for {_PATIENCE_SECONDS} s. Start some, and "
                "run the study again: finished cells are kept."
            )
        # Enough to keep every worker busy, and no more tables than that in the scheduler's memory.
        while waiting and len(running) < 3 * max(workers, 1):
            cell = waiting.popleft()
            running[client.submit(run_cell, cell, pure=False)] = cell
        try:
            done = wait(list(running), timeout=5, return_when="FIRST_COMPLETED").done
        except TimeoutError:
            continue
        for future in done:
            try:
                outcome = future.result()
            except KilledWorker:
                outcome = Failed("Every Dask worker that took it died.")
            yield running.pop(future), outcome
