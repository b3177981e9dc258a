"""Running cells in other processes, and taking their outcomes as they finish."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from copy import deepcopy
from typing import Any

import psutil
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from rbfflow.study.cells import Cell, Failed, Outcome, Outcomes, run_cell

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)


def in_processes(count: int, cells: Sequence[Cell]) -> Outcomes:
    """Each worker is a pool of its own, so that a cell that kills its process fails alone."""
    waiting = deque(cells)
    running: dict[Future[Outcome], tuple[Cell, Any]] = {}

    def start_next(worker: Any) -> None:
        if waiting:
            cell = waiting.popleft()
            # Another thread sends it, while logging here may fill its table's cached properties.
            running[worker.submit(run_cell, deepcopy(cell))] = cell, worker
        else:
            worker.shutdown(kill_workers=True)

    try:
        for _ in range(min(count, len(cells))):
            start_next(_new_worker())
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                cell, worker = running.pop(future)
                try:
                    outcome = future.result()
                except BrokenProcessPool:
                    outcome = Failed("Its process died: it crashed, or ran out of memory.")
                    worker.shutdown(kill_workers=True)
                    worker = _new_worker()
                # The next cell starts first, so that it runs while this one is logged.
                start_next(worker)
                yield cell, outcome
    finally:
        for _, worker in running.values():
            worker.shutdown(kill_workers=True)


def _new_worker() -> Any:
    """loky's processes, unlike the standard library's, do not run the caller's script again."""
    return ProcessPoolExecutor(1, initializer=_serve, initargs=(os.getpid(),), env=_ONE_THREAD)


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end when it does, even if it is killed outright."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
