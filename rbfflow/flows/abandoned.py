"""Flow runs whose process was killed. Prefect would show them as running for ever, and one of a
deployment would keep the slot that every later run needs."""

from collections.abc import Collection
from uuid import UUID

from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.sorting import FlowRunSort
from prefect.states import Crashed

from rbfflow.tracking.run import CAUSE, has_died, owner_tags

_PREFIX = "rbfflow."
_UNDER_WAY = {"state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}}


def claim(flow_run_id: UUID) -> None:
    """Label a flow run as this process's, so that a later one can tell whether it lives."""
    with get_client(sync_client=True) as client:
        labels = {_PREFIX + key: value for key, value in owner_tags().items()}
        client.update_flow_run_labels(flow_run_id, {**labels})


def end_abandoned_flow_runs(deployment_ids: Collection[UUID] = ()) -> None:
    """End this host's as Crashed.

    Args:
        deployment_ids: Look only at these, which this process is about to serve. A run of theirs
            that nobody claims was killed while it was starting.
    """
    of_these = {"deployment_id": {"any_": list(deployment_ids)}} if deployment_ids else {}
    under_way = FlowRunFilter.model_validate(_UNDER_WAY | of_these)
    with get_client(sync_client=True) as client:
        latest_first = FlowRunSort.EXPECTED_START_TIME_DESC
        for run in client.read_flow_runs(flow_run_filter=under_way, sort=latest_first):
            owner = _owner(run)
            if has_died(owner) or (deployment_ids and not owner):
                client.set_flow_run_state(run.id, Crashed(message=CAUSE), force=True)
                end_tasks(run.id)


def _owner(run: FlowRun) -> dict[str, str]:
    labels = ((key, str(value)) for key, value in run.labels.items() if key.startswith(_PREFIX))
    return {key.removeprefix(_PREFIX): value for key, value in labels}


def end_tasks(flow_run_id: UUID) -> None:
    """End those of a flow run that are under way, and that no thread will live to end."""
    tasks = TaskRunFilter.model_validate(_UNDER_WAY | {"flow_run_id": {"any_": [flow_run_id]}})
    with get_client(sync_client=True) as client:
        for task in client.read_task_runs(task_run_filter=tasks):
            client.set_task_run_state(task.id, Crashed(message=CAUSE), force=True)
