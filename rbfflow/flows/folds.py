"""A training's folds, each a branch of tasks, and side by side where that pays."""

import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from contextvars import copy_context
from multiprocessing.pool import ThreadPool
from typing import TypeVar

from rbfflow.data.errors import collected_notes
from rbfflow.data.progress import announce
from rbfflow.flows.chain import Chain, in_flow
from rbfflow.model.parallel import SERIAL_BLAS, Map
from rbfflow.servers.processes import RECORDING_SECONDS
from rbfflow.validation.cross_validation import CrossValidation, FoldResult

T = TypeVar("T")

# Smaller fits spend their time in the interpreter, where threads only take turns.
_MIN_ROWS = 5_000
# Larger ones keep the cores busy by themselves, and each would hold its own copy of the rows.
_MAX_CELLS = 5_000_000


def run_folds(chain: Chain, cv: CrossValidation) -> tuple[list[FoldResult], list[str]]:
    """The folds' results and their notes, in the order of the folds."""
    count, abandoned = len(cv.folding.folds), threading.Event()
    branches = [chain.branch(f"fold {index + 1}") for index in range(count)]

    def run_fold(index: int) -> tuple[FoldResult, list[str]]:
        def run_stage(stage: str, work: Callable[[], T], /) -> T:
            if abandoned.is_set():
                raise CancelledError
            return branches[index](stage, work)

        with collected_notes() as notes:
            return cv.run_fold(index, run_stage, permute=True), notes

    outcomes = []
    with _mapping(_gains_from_threads(cv), abandoned) as mapped:
        coming = mapped(run_fold, range(count))
        for index in range(count):
            announce(f"Fold {index + 1} of {count}", index, count + 2)
            outcomes.append(next(coming))
    chain.join(branches)
    return [result for result, _ in outcomes], [text for _, notes in outcomes for text in notes]


def _gains_from_threads(cv: CrossValidation) -> bool:
    """A plugin has not promised to be safe on threads."""
    choices = (*cv.plan.choices, *cv.metrics.values())
    built_in = all(choice.component.package == "rbfflow" for choice in choices)
    features = cv.dataset.features
    return built_in and len(features) >= _MIN_ROWS and features.size <= _MAX_CELLS


@contextmanager
def _mapping(threaded: bool, abandoned: threading.Event) -> Iterator[Map]:
    """A `map` on as many threads as BLAS was allowed. Sets `abandoned` if the block fails."""
    if not threaded:
        yield map
        return
    context = copy_context()
    # Threads that each set a warning filter for a moment can leave one another's behind.
    with SERIAL_BLAS as cores, warnings.catch_warnings(), ThreadPool(cores) as pool:
        try:
            yield lambda work, items: pool.imap(lambda item: context.copy().run(work, item), items)
        except Exception:
            abandoned.set()
            pool.close()
            pool.join()
            raise
        except BaseException:
            # Unlike an executor, this pool need not keep Ctrl-C waiting for the stages under way.
            abandoned.set()
            _end_open_tasks()
            raise


def _end_open_tasks() -> None:
    if in_flow():
        from prefect.runtime import flow_run

        from rbfflow.flows.abandoned import end_tasks

        # The server would not know yet of a task that has just begun.
        time.sleep(1.5 * RECORDING_SECONDS)
        # The interruption is what must be told of, even if the server has gone too.
        with suppress(Exception):
            end_tasks(flow_run.id)
