"""The one pool of worker processes: on this machine, or on a Dask cluster."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import closing, suppress
from copy import deepcopy
from itertools import islice
from typing import Any, TypeVar

import psutil
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from rbfflow.data.errors import InputError
from rbfflow.io.locations import Spread
from rbfflow.jobs.keys import OnWorkers

T = TypeVar("T")
R = TypeVar("R")

# Each item with its finished future, in the order that they finish. Closing it stops the rest.
Finishing = Generator[tuple[T, Future[R]], None, None]

_TRIES = 2
_PATIENCE_SECONDS = 60
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)


class WorkerDiedError(ChildProcessError):
    """Every worker that took an item died."""


def as_finished(
    work: Callable[[T], R], items: Iterable[T], workers: int | None, dask: str | None
) -> Finishing[T, R]:
    """Run `work` on each item, on the Dask scheduler at `dask` or else in local processes.

    An item whose worker dies goes to another. If that goes on, its future has a WorkerDiedError.
    """
    return _on_dask(work, items, dask) if dask else _in_processes(work, items, workers or 1)


def spread_of(job: OnWorkers) -> Spread | None:
    """Return the job's workers as an unordered `map`, if it has any."""

    def spread(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        with closing(as_finished(work, items, job.workers, job.dask)) as finishing:
            for _, future in finishing:
                yield future.result()

    return spread if job.has_workers else None


def _died() -> Future[Any]:
    future: Future[Any] = Future()
    future.set_exception(
        WorkerDiedError("Its process died on every try: it crashed, or ran out of memory.")
    )
    return future


def _in_processes(work: Callable[[T], R], items: Iterable[T], count: int) -> Finishing[T, R]:
    """Run locally. Each worker is a pool of its own, so that a crash fails one item alone."""
    waiting = deque((item, 1) for item in items)
    running: dict[Future[R], tuple[T, int, Any]] = {}

    def start_next(worker: Any) -> None:
        if waiting:
            item, attempt = waiting.popleft()
            # Another thread sends it, while the caller may fill its cached properties.
            running[worker.submit(work, deepcopy(item))] = item, attempt, worker
        else:
            worker.shutdown(kill_workers=True)

    try:
        for _ in range(min(count, len(waiting))):
            start_next(_new_worker())
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                item, attempt, worker = running.pop(future)
                if died := isinstance(future.exception(), BrokenProcessPool):
                    worker.shutdown(kill_workers=True)
                    worker = _new_worker()
                if again := died and attempt < _TRIES:
                    waiting.appendleft((item, attempt + 1))
                # The next item starts first, so that it runs while the caller takes this one.
                start_next(worker)
                if not again:
                    yield item, _died() if died else future
    finally:
        for *_, worker in running.values():
            worker.shutdown(kill_workers=True)


def _new_worker() -> Any:
    """Start a loky process, which unlike the standard library's does not rerun the script."""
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


def _on_dask(work: Callable[[T], R], items: Iterable[T], address: str) -> Finishing[T, R]:
    """Run on Dask. Items travel with their tasks, so a lost worker's can go to another."""
    with _connect(address) as client:
        from distributed import KilledWorker
        from distributed.comm.core import CommClosedError

        try:
            for item, future in _submit_in_turn(client, work, iter(items)):
                yield item, _died() if isinstance(future.exception(), KilledWorker) else future
        except (CancelledError, CommClosedError):
            raise ConnectionError(
                f"Lost the Dask scheduler at {address}. When it is back, run the job again: "
                "what has finished is kept."
            ) from None


def _connect(address: str) -> Any:
    try:
        from distributed import Client

        return Client(address, set_as_default=False)
    except ImportError:
        raise InputError("Dask needs the extra: install rbfflow[dask].") from None
    except ValueError:
        raise InputError(f"dask = {address!r} is not an address such as tcp://host:8786.") from None
    except OSError:
        raise ConnectionError(f"No Dask scheduler answers at {address}.") from None


def _submit_in_turn(client: Any, work: Callable[[T], R], waiting: Iterator[T]) -> Finishing[T, R]:
    """Submit enough to keep every worker busy, and hold no more in the scheduler's memory."""
    executor, running = client.get_executor(pure=False), dict[Future[R], T]()
    last_staffed = time.monotonic()
    while True:
        if workers := len(client.nthreads()):
            last_staffed = time.monotonic()
        elif time.monotonic() - last_staffed > _PATIENCE_SECONDS:
            raise TimeoutError(
                f"The Dask cluster has had no worker for {_PATIENCE_SECONDS} s. Start some, and "
                "run the job again: what has finished is kept."
            )
        for item in islice(waiting, max(3 * max(workers, 1) - len(running), 0)):
            running[executor.submit(work, item)] = item
        if not running:
            return
        for future in wait(running, timeout=5, return_when=FIRST_COMPLETED).done:
            if future.cancelled():
                raise CancelledError
            yield running.pop(future), future
