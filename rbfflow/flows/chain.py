"""Plain functions as named Prefect tasks, with the edges between them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from prefect import task
from prefect.cache_policies import NO_CACHE

T = TypeVar("T")


class _Finished:
    """What a task returns. Prefect draws an edge wherever it sees this same object passed on."""


@dataclass
class Chain:
    """Runs work as tasks, each downstream of the one before.

    Results go around Prefect, which would otherwise walk, hash and keep every array.

    Attributes:
        label: What follows each task's name in the DAG, such as "fold 2".
    """

    label: str = ""
    upstream: tuple[_Finished, ...] = ()

    def __call__(self, stage: str, work: Callable[[], T], /, **options: Any) -> T:
        results: list[T] = []

        def step(after: tuple[_Finished, ...]) -> _Finished:
            results.append(work())
            return _Finished()

        # Prefect reads the name as a format string.
        name = f"{stage} {self.label}".strip().replace("{", "{{").replace("}", "}}")
        named = task(
            name=stage, task_run_name=name, cache_policy=NO_CACHE, persist_result=False, **options
        )
        self.upstream = (named(step)(self.upstream),)
        return results.pop()

    def branch(self, label: str) -> "Chain":
        return Chain(label, self.upstream)

    def join(self, branches: list["Chain"]) -> None:
        self.upstream = tuple(end for branch in branches for end in branch.upstream)
