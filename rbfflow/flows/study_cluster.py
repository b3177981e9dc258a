"""Running a study's cells on a Dask cluster."""

import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from typing import Any

from rbfflow.data.errors import InputError
from rbfflow.study.cells import Cell, Failed, Outcome, Outcomes, run_cell

_PATIENCE_SECONDS = 60


def on_cluster(address: str, cells: Sequence[Cell]) -> Outcomes:
    """Cells go through prefect-dask's client as plain functions.

    As Prefect tasks, each would need its worker to reach the Prefect server. Their rows travel
    with them and are not scattered, so the scheduler can send a lost worker's cells elsewhere.
    """
    if not cells:
        return
    try:
        from distributed.comm.core import CommClosedError
        from prefect_dask.task_runners import DaskTaskRunner
    except ImportError:
        raise InputError("A study on Dask needs the extra: install rbfflow[dask].") from None

    with DaskTaskRunner(address=address) as runner:
        client = _connect(runner, address)
        try:
            yield from _outcomes(client, deque(cells))
        except (CancelledError, CommClosedError):
            raise ConnectionError(
                f"Lost the Dask scheduler at {address}. Run the study again when it is back: "
                "finished cells are kept."
            ) from None


def _connect(runner: Any, address: str) -> Any:
    try:
        return runner.client
    except ValueError:
        raise InputError(f"dask = {address!r} is not an address such as tcp://host:8786.") from None
    except OSError:
        raise ConnectionError(f"No Dask scheduler answers at {address}.") from None


def _outcomes(client: Any, waiting: deque[Cell]) -> Outcomes:
    executor = client.get_executor(pure=False)
    running: dict[Future[Outcome], Cell] = {}
    last_staffed = time.monotonic()
    while waiting or running:
        if workers := len(client.nthreads()):
            last_staffed = time.monotonic()
        elif time.monotonic() - last_staffed > _PATIENCE_SECONDS:
            raise TimeoutError(
                f"The Dask cluster has had no worker for {_PATIENCE_SECONDS} s. Start some, and "
                "run the study again: finished cells are kept."
            )
        # Enough to keep every worker busy, and no more tables than that in the scheduler's memory.
        while waiting and len(running) < 3 * max(workers, 1):
            cell = waiting.popleft()
            running[executor.submit(run_cell, cell)] = cell
        for future in wait(running, timeout=5, return_when=FIRST_COMPLETED).done:
            yield running.pop(future), _outcome(future)


def _outcome(future: Future[Outcome]) -> Outcome:
    from distributed import KilledWorker

    match future.exception():
        case None:
            return future.result()
        case KilledWorker():
            return Failed("Every Dask worker that took it died.")
        case fault:
            return Failed(
                f"The Dask cluster could not run it ({type(fault).__name__}: {fault}). The "
                "scheduler and its workers need rbfflow and the same plugins as this machine."
            )
