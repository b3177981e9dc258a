import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from rbfflow.model.parallel import parallel_map


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_work_runs_on_as_many_threads_as_blas_had_even_when_nested():
    both = threading.Barrier(2, timeout=30)
    with threadpool_limits(2):
        with parallel_map(threaded=False), parallel_map() as mapped:
            assert sorted(mapped(lambda _: both.wait(), range(2))) == [0, 1]
            assert blas_threads() == {1}
        assert blas_threads() == {2}


def test_a_limit_of_one_starts_no_thread():
    with threadpool_limits(1), parallel_map() as mapped:
        assert set(mapped(lambda _: threading.get_ident(), range(4))) == {threading.get_ident()}


def test_a_failure_reaches_the_caller_and_restores_the_limit():
    with threadpool_limits(2):
        with pytest.raises(np.linalg.LinAlgError), parallel_map() as mapped:
            list(mapped(np.linalg.inv, [np.zeros((2, 2))]))
        assert blas_threads() == {2}


@pytest.mark.parametrize(("stop", "waits"), [(ValueError, True), (KeyboardInterrupt, False)])
def test_leaving_the_block_cancels_the_rest_and_only_a_failure_waits(stop, waits):
    busy, release = threading.Barrier(3, timeout=30), threading.Event()
    threads, finished = [], []

    def work(item):
        threads.append(threading.current_thread())
        busy.wait()
        release.wait(0.2 if waits else 30)
        finished.append(item)

    def leave():
        with threadpool_limits(2), parallel_map() as mapped:
            _results = mapped(work, range(6))
            busy.wait()
            raise stop

    with pytest.raises(stop):
        leave()
    assert len(finished) == (2 if waits else 0)
    release.set()
    for thread in threads:
        thread.join()
    assert sorted(finished) == [0, 1]
