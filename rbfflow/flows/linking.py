"""The MLflow run of a flow run."""

from collections.abc import Iterator
from contextlib import contextmanager

from prefect.runtime import flow_run

from rbfflow.progress import announce
from rbfflow.tracking.run import Run, tracked_run
from rbfflow.tracking.store import Store


@contextmanager
def linked_run(kind: str, experiment: str) -> Iterator[Run]:
    """Opened before any work, so that a failure to load is on record too."""
    announce("Opening MLflow")
    tags = {"kind": kind, "prefect.flow_run_id": str(flow_run.id)}
    with tracked_run(Store.open(), experiment, kind, tags) as run:
        yield run
