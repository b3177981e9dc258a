"""Threads for large fits, within the limit that the user has set for BLAS."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import cache
from importlib import import_module
from typing import Any

from threadpoolctl import ThreadpoolController

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


class _SerialBlas:
    """Holds BLAS, whose setting is the whole process's, to one thread while anyone is inside.

    After any call, its other threads spin for a tenth of a second, on cores that are needed.
    Entering gives the number of threads that it was allowed before.
    """

    def __init__(self) -> None:
        self._lock, self._limit = threading.Lock(), ExitStack()
        self._inside, self._allowed = 0, 1

    def __enter__(self) -> int:
        with self._lock:
            if not self._inside:
                self._allowed = min((pool["num_threads"] for pool in _blas().info()), default=1)
                self._limit.enter_context(_blas().limit(limits=1))
            self._inside += 1
            return self._allowed

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._limit.close()


SERIAL_BLAS = _SerialBlas()


@contextmanager
def parallel_map(threaded: bool = True) -> Iterator[Map]:
    """Give a `map` on as many threads as BLAS was allowed, and hold BLAS to one meanwhile.

    BLAS's own threads do nothing for exponentials and little for small products, and they round
    differently as their number changes. With `threaded` False, the map is the built-in one.

    Leaving the block cancels the work that has not started. It waits for the work under way,
    unless it is left by an interruption such as Ctrl-C.

    Examples:
        >>> with parallel_map() as mapped:
        ...     list(mapped(abs, [-1, 2]))
        [1, 2]
    """
    with SERIAL_BLAS as allowed:
        if not threaded or allowed == 1:
            yield map
            return
        pool, context = ThreadPoolExecutor(allowed), copy_context()
        interrupted = False
        try:
            # In the caller's context, so that a note reaches the fit that it is about.
            yield lambda work, items: pool.map(lambda item: context.copy().run(work, item), items)
        except BaseException as stop:
            interrupted = not isinstance(stop, Exception)
            raise
        finally:
            pool.shutdown(wait=not interrupted, cancel_futures=True)


@cache
def _blas() -> ThreadpoolController:
    # It has a BLAS of its own, which would be missed if it loaded later.
    import_module("scipy.linalg")
    return ThreadpoolController().select(user_api="blas")
