"""Runs that end before their time, and those whose process was killed before it could say so."""

import socket
from collections.abc import Mapping
from typing import Literal

import psutil
from mlflow.entities import RunTag

from rbfflow.data.display import in_markdown
from rbfflow.tracking.faults import plain_faults
from rbfflow.tracking.record import DESCRIPTION, LONGEST_VALUE, of_description
from rbfflow.tracking.store import Store

CAUSE = "Its process ended without closing it."
# A process's start time is derived from the clock, which may be set in the meantime.
_CLOCK_SLACK_SECONDS = 5


def owner_tags() -> dict[str, str]:
    """What marks a run as this process's. The start time tells it from a later one of its id."""
    process = psutil.Process()
    return {"host": socket.gethostname(), "process": f"{process.pid}@{process.create_time():.0f}"}


def has_died(owner: Mapping[str, str]) -> bool:
    """Whether these tags name a process of this host that is no more."""
    is_ours = owner.get("host") == socket.gethostname() and "process" in owner
    return is_ours and not _lives(owner["process"])


@plain_faults()
def end_abandoned_runs(store: Store, experiment_id: str | None = None) -> None:
    """End this host's as KILLED. Given an experiment, a shared store's others are left alone."""
    client = store.client
    if store.database or experiment_id is None:
        ids = [experiment.experiment_id for experiment in client.search_experiments()]
    else:
        ids = [experiment_id]
    with store.lock():
        for run in client.search_runs(ids, "attributes.status = 'RUNNING'"):
            if has_died(run.data.tags):
                end_early(store, run.info.run_id, "KILLED", CAUSE)


def end_early(store: Store, run_id: str, status: Literal["FAILED", "KILLED"], cause: str) -> None:
    """End a run and any model that it was logging. Its description says why, before all else."""
    client = store.client
    run = client.get_run(run_id)
    for model in client.search_logged_models(
        [run.info.experiment_id], f"source_run_id = '{run_id}'"
    ):
        if model.status == "PENDING":
            client.finalize_logged_model(model.model_id, "FAILED")
    why = f"**{status.capitalize()}.** {in_markdown(cause[:1_000])}"
    tags = {"cause": cause, **of_description(why, run.data.tags.get(DESCRIPTION, "")).tags}
    client.log_batch(run_id, tags=[RunTag(key, text[:LONGEST_VALUE]) for key, text in tags.items()])
    client.set_terminated(run_id, status)


def _lives(owner: str) -> bool:
    pid, _, started = owner.partition("@")
    try:
        process = psutil.Process(int(pid))
        is_same = abs(process.create_time() - float(started)) < _CLOCK_SLACK_SECONDS
        return is_same and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
    except (psutil.AccessDenied, ValueError):
        return True
