"""Running work on Dask: on a cluster that is named by its address, or on one started here."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from rbfflow.data.errors import InputError
from rbfflow.data.progress import announce
from rbfflow.io.locations import Spread
from rbfflow.jobs.keys import OnWorkers

T = TypeVar("T")
R = TypeVar("R")

_PATIENCE_SECONDS = 60
_LOOPBACK = "127.0.0.1"


def spread_of(job: object) -> Spread | None:
    """The job's workers as a `map`, if it has any. They are started when it is first used."""
    return partial(_spread, job) if isinstance(job, OnWorkers) and job.uses_dask else None


def _spread(job: OnWorkers, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    with needing_the_extra():
        from distributed import Client, KilledWorker

    announce("Starting Dask")
    with ExitStack() as stack:
        address = job.dask or stack.enter_context(_local_cluster(job.workers)).scheduler_address
        client = connect(partial(Client, address, set_as_default=False), address)
        for _, future in as_finished(stack.enter_context(client), work, items, "run again"):
            if isinstance(future.exception(), KilledWorker):
                raise ChildProcessError(
                    "Every Dask worker that took one of the files died. See that they have the "
                    "memory, and the same rbfflow as this machine."
                )
            yield future.result()


def _local_cluster(workers: int | None) -> Any:
    """Dask restarts a worker that dies, and gives each one BLAS thread."""
    import dask
    from distributed import LocalCluster

    # With Dask's own setting, each large array is asked of the system anew, which halves the speed.
    with dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}):
        return LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host=_LOOPBACK,
            scheduler_kwargs={"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"},
            memory_limit=0,
            # A fault in a file comes back as one message, without its worker's traceback.
            silence_logs=logging.CRITICAL,
        )


@contextmanager
def needing_the_extra() -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise InputError("Dask needs the extra: install rbfflow[dask].") from None


def connect(client: Callable[[], Any], address: str) -> Any:
    try:
        return client()
    except ValueError:
        raise InputError(f"dask = {address!r} is not an address such as tcp://host:8786.") from None
    except OSError:
        raise ConnectionError(f"No Dask scheduler answers at {address}.") from None


def as_finished(
    client: Any, work: Callable[[T], R], items: Iterable[T], again: str
) -> Iterator[tuple[T, Future[R]]]:
    """Items travel with their tasks, so the scheduler can send a lost worker's to another.

    Args:
        again: What the user can do once a lost cluster is back.
    """
    from distributed.comm.core import CommClosedError

    address, executor = client.scheduler.address, client.get_executor(pure=False)
    waiting, running, last_staffed = iter(items), dict[Future[R], T](), time.monotonic()
    try:
        while True:
            if workers := len(client.nthreads()):
                last_staffed = time.monotonic()
            elif time.monotonic() - last_staffed > _PATIENCE_SECONDS:
                raise TimeoutError(
                    f"The Dask cluster has had no worker for {_PATIENCE_SECONDS} s. Start some, "
                    f"and {again}."
                )
            # Enough to keep every worker busy, and no more than that in the scheduler's memory.
            for item in islice(waiting, max(3 * max(workers, 1) - len(running), 0)):
                running[executor.submit(work, item)] = item
            if not running:
                return
            for future in wait(running, timeout=5, return_when=FIRST_COMPLETED).done:
                if future.cancelled():
                    raise CancelledError
                yield running.pop(future), future
    except (CancelledError, CommClosedError):
        raise ConnectionError(
            f"Lost the Dask scheduler at {address}. When it is back, {again}."
        ) from None
