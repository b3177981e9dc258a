"""Plain functions as named Prefect tasks, with the edges between them. Outside a flow, as with
`--direct`, they are simply called, and Prefect is never imported."""

import logging
import sys
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")


def in_flow() -> bool:
    context = sys.modules.get("prefect.context")
    return context is not None and context.FlowRunContext.get() is not None


class _Finished:
    """What a task returns. Prefect draws an edge wherever it sees this same object passed on."""


_AT_A_STAGE = ContextVar("at_a_stage", default=False)


def _is_news(record: logging.LogRecord) -> bool:
    """The graph shows that a stage went well. A line for each would bury what the run tells."""
    return not (_AT_A_STAGE.get() and record.getMessage() == "Finished in state Completed()")


@dataclass
class Chain:
    """Runs work as tasks, each downstream of the one before.

    A task's result goes straight to the caller, since Prefect would walk and keep every array.

    Attributes:
        label: What follows each task's name in the DAG, such as "fold 2".
    """

    label: str = ""
    upstream: tuple[_Finished, ...] = ()

    def __call__(self, stage: str, work: Callable[[], T], /, **options: Any) -> T:
        if not in_flow():
            return work()
        from prefect import task
        from prefect.cache_policies import NO_CACHE

        results: list[T] = []

        def step(after: tuple[_Finished, ...]) -> _Finished:
            results.append(work())
            return _Finished()

        # Prefect reads the name as a format string.
        name = f"{stage} {self.label}".strip().replace("{", "{{").replace("}", "}}")
        named = task(
            name=stage, task_run_name=name, cache_policy=NO_CACHE, persist_result=False, **options
        )
        logging.getLogger("prefect.task_runs").addFilter(_is_news)
        entered = _AT_A_STAGE.set(True)
        try:
            self.upstream = (named(step)(self.upstream),)
        finally:
            _AT_A_STAGE.reset(entered)
        return results.pop()

    def branch(self, label: str) -> "Chain":
        return Chain(label, self.upstream)

    def join(self, branches: list["Chain"]) -> None:
        self.upstream = tuple(end for branch in branches for end in branch.upstream)
