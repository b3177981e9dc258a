"""The process that serves deployments, and how it stops."""

import os
import threading
import time
from contextlib import suppress
from contextvars import copy_context
from typing import Any
from uuid import UUID

import psutil
from httpx import HTTPError
from prefect import get_client
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.states import Cancelling

from rbfflow.data.errors import InputError
from rbfflow.flows.abandoned import end_abandoned_flow_runs, owner_of, under_way
from rbfflow.servers.watchdog import stop_descendants
from rbfflow.tracking.run import end_abandoned_runs, has_died, owner_tags
from rbfflow.tracking.store import Store

# How long runs have to end by themselves, and how long a server that hangs can hold up the exit.
_CANCEL_SECONDS, _EXIT_SECONDS = 5, 30


class PromptRunner(Runner):
    """A runner that, on SIGTERM, pauses its schedules first and then cancels all runs at once.

    Prefect's own cancels them one by one and pauses last, in a way that differs between releases.
    """

    def __init__(self) -> None:
        super().__init__()
        self.served: list[UUID] = []

    def end_abandoned(self) -> None:
        """End the runs whose process is no more, in Prefect and in MLflow."""
        end_abandoned_flow_runs(self.served)
        # The next run does this too, so it is no fault if MLflow is not there.
        with suppress(InputError, OSError):
            end_abandoned_runs(Store.open(create=False))

    def handle_sigterm(self, *args: Any, **kwargs: Any) -> None:
        if self.stopping:
            return
        self.stopping = True
        threading.Timer(_EXIT_SECONDS, _exit).start()
        # The event loop goes on meanwhile, since it is what stops a run that is being canceled.
        threading.Thread(target=copy_context().run, args=[self._wind_down]).start()

    def _wind_down(self) -> None:
        # What cannot be reported to Prefect is closed by the next start.
        with suppress(HTTPError):
            if not self._pause_and_cancel():
                stop_descendants(grace_seconds=2)
                self.end_abandoned()
        _exit()

    def _pause_and_cancel(self) -> bool:
        """Return whether all runs ended in time."""
        with get_client(sync_client=True) as client:
            for deployment_id in self.served:
                with suppress(ObjectNotFound):
                    client.pause_deployment(deployment_id)
            deadline = time.monotonic() + _CANCEL_SECONDS
            while runs := [run for run in under_way(client, self.served) if _is_ours(run)]:
                for run in runs:
                    if run.state_type != "CANCELLING":
                        client.set_flow_run_state(run.id, Cancelling(message="Schedule stopped."))
                if time.monotonic() > deadline:
                    return False
                time.sleep(0.5)
        return True


def _is_ours(run: FlowRun) -> bool:
    """Return whether the run is starting, or is not that of another process that serves its job."""
    owner, family = owner_of(run), {str(p.pid) for p in psutil.Process().children(recursive=True)}
    is_child = owner.get("process", "").partition("@")[0] in family
    return not owner or has_died(owner) or (is_child and owner["host"] == owner_tags()["host"])


def _exit() -> None:
    stop_descendants(grace_seconds=2)
    os._exit(0)
