"""Runs whose process was killed before it could end them."""

import socket

import psutil

from rbfflow.tracking.faults import plain_faults
from rbfflow.tracking.store import Store

# A process's start time is derived from the clock, which may be set in the meantime.
_CLOCK_SLACK_SECONDS = 5


def owner_tags() -> dict[str, str]:
    """What marks a run as this process's. The start time tells it from a later one of its id."""
    process = psutil.Process()
    return {"host": socket.gethostname(), "process": f"{process.pid}@{process.create_time():.0f}"}


@plain_faults()
def end_abandoned_runs(store: Store, experiment_id: str) -> None:
    """End this host's as KILLED: in a whole SQLite store, or in one experiment of a shared one."""
    client, host = store.client, socket.gethostname()
    ids = [e.experiment_id for e in client.search_experiments()] if store.database else []
    for run in client.search_runs(ids or [experiment_id], "attributes.status = 'RUNNING'"):
        tags, info = run.data.tags, run.info
        if tags.get("host") != host or "process" not in tags or _lives(tags["process"]):
            continue
        for model in client.search_logged_models(
            [info.experiment_id], f"source_run_id = '{info.run_id}'"
        ):
            if model.status == "PENDING":
                client.finalize_logged_model(model.model_id, "FAILED")
        client.set_tag(info.run_id, "cause", "Its process ended without closing it.")
        client.set_terminated(info.run_id, "KILLED")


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
