"""A job as a Prefect flow, and its stages as tasks."""

import inspect
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, ParamSpec, Self, TypeVar, cast
from uuid import UUID

from prefect import Flow, get_run_logger, task
from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    update_progress_artifact,
)
from prefect.blocks.system import Secret
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext
from prefect.runtime import deployment, flow_run

from rbfflow.data.errors import InputError, without_cells
from rbfflow.data.progress import Countdown
from rbfflow.flows.abandoned import claim, end_abandoned_flow_runs, end_tasks
from rbfflow.flows.server import any_server, ui_url
from rbfflow.io.source import Source
from rbfflow.jobs.stages import Stages
from rbfflow.servers.processes import RECORDING_SECONDS
from rbfflow.tracking.record import DESCRIPTION

P = ParamSpec("P")
T = TypeVar("T")

_PROGRESS_SECONDS = 5


class _JobFlow(Flow[P, T]):
    """A flow that starts a server when it is called and there is none."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with any_server():
            return super().__call__(*args, **kwargs)


def job_flow(function: Callable[P, T]) -> Flow[P, T]:
    """Turn a function of one `job` into a flow of the function's name."""
    return _JobFlow(
        function,
        description=(inspect.getdoc(function) or "").partition("\n")[0],
        flow_run_name=_flow_run_name,
        persist_result=False,
    )


def _flow_run_name() -> str:
    """Return the job's title, unless a person started the run by hand and saw its name."""
    context, run = FlowRunContext.get(), _current_flow_run()
    assert context is not None
    job = (context.parameters or {})["job"]
    by_hand = run.deployment_id and not run.auto_scheduled
    return run.name if by_hand or isinstance(job, dict) else job.title


def _current_flow_run() -> FlowRun:
    context = FlowRunContext.get()
    assert context is not None
    assert context.flow_run is not None
    return context.flow_run


def _may_pass(task: object, task_run: object, state: Any) -> bool:
    """Bad data would be as bad a minute later, so only a lost connection is tried again."""
    return isinstance(state.data, ConnectionError | TimeoutError)


_RETRYING: dict[str, Any] = {
    "retries": 3,
    "retry_delay_seconds": [2, 10, 45],
    "retry_condition_fn": _may_pass,
}


class _Finished:
    """What a task returns. Prefect draws an edge wherever it sees this same object passed on."""


@dataclass
class FlowStages(Stages):
    """Runs each stage as a task, downstream of the one before.

    A stage's result goes straight to the caller, since Prefect would walk and keep every array.

    Attributes:
        label: What follows each task's name in the DAG, such as "fold 2".
    """

    label: str = ""
    upstream: tuple[_Finished, ...] = ()
    progress_bar: UUID | None = None
    progress_shown: float = 0.0

    def __call__(self, stage: str, work: Callable[[], T], /, retry: bool = False) -> T:
        results: list[T] = []

        def step(after: tuple[_Finished, ...]) -> _Finished:
            results.append(work())
            return _Finished()

        # Prefect reads the name as a format string.
        name = f"{stage} {self.label}".strip().replace("{", "{{").replace("}", "}}")
        options = _RETRYING if retry else {}
        named = task(
            name=stage, task_run_name=name, cache_policy=NO_CACHE, persist_result=False, **options
        )
        self.upstream = (named(step)(self.upstream),)
        return results.pop()

    def branch(self, label: str) -> Self:
        return replace(self, label=label)

    def join(self, branches: Sequence[Self]) -> None:
        self.upstream = tuple(end for branch in branches for end in branch.upstream)

    def abandon(self) -> None:
        # The server would not know yet of a task that has just begun.
        time.sleep(1.5 * RECORDING_SECONDS)
        # The interruption is what must be reported, even if the server has gone too.
        with suppress(Exception):
            end_tasks(flow_run.id)

    def log_message(self, message: str) -> None:
        get_run_logger().info("%s", without_cells(message))

    def publish(self, key: str, markdown: str) -> None:
        create_markdown_artifact(without_cells(markdown), key=key)

    def show_progress(self, countdown: Countdown) -> None:
        is_due = time.monotonic() - self.progress_shown > _PROGRESS_SECONDS
        if self.progress_bar is None:
            bar = create_progress_artifact(countdown.percent, description=str(countdown))
            self.progress_bar, self.progress_shown = cast(UUID, bar), time.monotonic()
        elif is_due or countdown.done == countdown.total:
            update_progress_artifact(self.progress_bar, countdown.percent, str(countdown))
            self.progress_shown = time.monotonic()

    def password(self, source: Source) -> str | None:
        if source.password_secret is None:
            return None
        try:
            secret: Any = Secret.load(source.password_secret)
        except ValueError:
            # The name is not repeated, in case the password itself was typed in its place.
            raise InputError(
                "The Prefect server has no Secret block of the name that password_secret gives. "
                "Add one in Prefect's UI, under Blocks."
            ) from None
        # The block's own `get` would read the password 12.50 as JSON, and return 12.5.
        password = secret.value.get_secret_value()
        if type(password) not in (str, int):
            raise InputError(
                "The Secret block that password_secret names holds JSON, and not text. Save the "
                "password in it as a string."
            )
        return str(password)

    def begin(self) -> dict[str, str]:
        run = _current_flow_run()
        claim(run.id)
        end_abandoned_flow_runs()
        tags = {"prefect.flow_run_id": str(run.id)}
        # For a run that was called from Python, Prefect would ask the server, and learn nothing.
        if (run.deployment_id or run.parent_task_run_id) and deployment.id:
            tags["prefect.deployment"] = str(deployment.name)
        if ui := ui_url():
            url = tags["prefect.flow_run_url"] = f"{ui}/runs/flow-run/{run.id}"
            tags[DESCRIPTION] = f"[Prefect flow run]({url})"
        return tags
