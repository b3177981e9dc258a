"""Flow runs whose process was killed. Prefect would show them as running for ever, and one of a
deployment would keep the slot that every later run needs."""

from collections.abc import Collection
from uuid import UUID

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.sorting import FlowRunSort
from prefect.states import Cancelled, Crashed

from rbfflow.flows.server import every_page
from rbfflow.tracking.run import CAUSE, has_died, owner_tags

_PREFIX = "rbfflow."
_UNDER_WAY = {"state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}}


def claim(flow_run_id: UUID) -> None:
    """Label a flow run as this process's, so that a later one can tell whether it lives."""
    with get_client(sync_client=True) as client:
        labels = {_PREFIX + key: value for key, value in owner_tags().items()}
        client.update_flow_run_labels(flow_run_id, {**labels})


def end_abandoned_flow_runs(deployment_ids: Collection[UUID] = ()) -> None:
    """End this host's as Crashed, or as Cancelled if that was asked for.

    Args:
        deployment_ids: Look only at these, which this process serves. A run of theirs that nobody
            claims was killed while it was starting.
    """
    with get_client(sync_client=True) as client:
        for run in under_way(client, deployment_ids):
            owner = owner_of(run)
            if has_died(owner) or (deployment_ids and not owner):
                end = Cancelled if run.state_type == "CANCELLING" else Crashed
                client.set_flow_run_state(run.id, end(message=CAUSE), force=True)
                end_tasks(run.id)


def under_way(client: SyncPrefectClient, deployment_ids: Collection[UUID]) -> list[FlowRun]:
    """Return the flow runs that have begun and not ended: of these deployments, if any."""
    of_these = {"deployment_id": {"any_": list(deployment_ids)}} if deployment_ids else {}
    wanted = FlowRunFilter.model_validate(_UNDER_WAY | of_these)
    return every_page(client.read_flow_runs, flow_run_filter=wanted, sort=FlowRunSort.ID_DESC)


def owner_of(run: FlowRun) -> dict[str, str]:
    """Return the tags of the process that claimed the run, which are none if it is starting."""
    labels = ((key, str(value)) for key, value in run.labels.items() if key.startswith(_PREFIX))
    return {key.removeprefix(_PREFIX): value for key, value in labels}


def end_tasks(flow_run_id: UUID) -> None:
    """End those of a flow run that are under way, and that no thread will live to end."""
    tasks = TaskRunFilter.model_validate(_UNDER_WAY | {"flow_run_id": {"any_": [flow_run_id]}})
    with get_client(sync_client=True) as client:
        for task in every_page(client.read_task_runs, task_run_filter=tasks):
            client.set_task_run_state(task.id, Crashed(message=CAUSE), force=True)
