"""One MLflow run, which ends as FINISHED, FAILED or KILLED however its block is left."""

import getpass
import json
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from mlflow import entities
from mlflow.exceptions import MlflowException

from rbfflow.data.dataset import Dataset
from rbfflow.tracking.abandoned import end_early, owner_tags
from rbfflow.tracking.faults import plain_faults
from rbfflow.tracking.record import DESCRIPTION, LONGEST_VALUE, Record, of_description
from rbfflow.tracking.store import Store
from rbfflow.tracking.workspace import MLFLOW_VIEW


@dataclass(frozen=True)
class Run:
    store: Store
    experiment_id: str
    id: str

    @property
    def url(self) -> str | None:
        ui = self.store.ui_url
        return ui and f"{ui}/#/experiments/{self.experiment_id}/runs/{self.id}{MLFLOW_VIEW}"

    @plain_faults()
    def log(self, record: Record) -> None:
        now = int(time.time() * 1000)
        points = [(key, 0, value) for key, value in record.metrics.items() if value is not None]
        self.store.client.log_batch(
            self.id,
            metrics=[
                entities.Metric(k, float(v), now, step) for k, step, v in (*points, *record.curves)
            ],
            params=[entities.Param(k, str(v)[:LONGEST_VALUE]) for k, v in record.params.items()],
            tags=[entities.RunTag(k, v[:LONGEST_VALUE]) for k, v in record.tags.items()],
        )

    @plain_faults()
    def rename(self, name: str) -> None:
        self.store.client.update_run(self.id, name=name[:250])

    @plain_faults()
    def describe(self, markdown: str) -> None:
        """Put this at the top of the run's page, above what is there."""
        earlier = self.store.client.get_run(self.id).data.tags.get(DESCRIPTION, "")
        self.log(of_description(markdown, earlier))

    @plain_faults()
    def log_dataset(self, dataset: Dataset, context: str) -> None:
        types = {"numeric": "double", "nominal": "string", "date": "datetime", "text": "string"}
        columns = [
            {"type": types[kind], "name": name} for name, kind in dataset.schema.features.items()
        ]
        entity = entities.Dataset(
            name=dataset.name[:250],
            digest=dataset.digest,
            source_type="local",
            source=json.dumps({"uri": dataset.source[:LONGEST_VALUE]}),
            schema=json.dumps({"mlflow_colspec": columns[:200]}),
            profile=json.dumps({"num_rows": dataset.rows}),
        )
        tags = [entities.InputTag("mlflow.data.context", context)]
        inputs = [entities.DatasetInput(entity, tags)]
        try:
            self.store.client.log_inputs(self.id, inputs)
        except MlflowException as fault:
            # Of runs that add the same data set at once, MLflow refuses all but the first.
            if fault.error_code != "BAD_REQUEST":
                raise
            self.store.client.log_inputs(self.id, inputs)

    @contextmanager
    def artifacts(self) -> Iterator[Path]:
        """A folder whose files become the run's artifacts at the end of the block."""
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder)
            with plain_faults():
                self.store.client.log_artifacts(self.id, folder)

    def child(self, name: str, tags: Mapping[str, str]) -> AbstractContextManager["Run"]:
        """A run that MLflow shows nested under this one."""
        tags = {**tags, "mlflow.parentRunId": self.id}
        return _opened(self.store, self.experiment_id, name, tags)


def tracked_run(
    store: Store, experiment: str, name: str, tags: Mapping[str, str]
) -> AbstractContextManager[Run]:
    return _opened(store, store.experiment_id(experiment), name, tags)


@contextmanager
def _opened(store: Store, experiment_id: str, name: str, tags: Mapping[str, str]) -> Iterator[Run]:
    tags = {"mlflow.user": _user(), "mlflow.source.name": "rbfflow", **owner_tags(), **tags}
    with plain_faults():
        info = store.client.create_run(experiment_id, tags=tags, run_name=name[:250]).info
        run = Run(store, experiment_id, info.run_id)
        try:
            with plain_faults():
                yield run
        except BaseException as fault:
            # If the store is what failed, the first fault is the one to tell of. A later run
            # ends this one.
            with suppress(Exception):
                _end_in(run, fault)
            raise
        store.client.set_terminated(run.id)


def _end_in(run: Run, fault: BaseException) -> None:
    """Ctrl-C, SIGTERM and Prefect's cancellation all arrive as something other than Exception."""
    cause = f"{type(fault).__name__}: {fault}".removesuffix(": ")
    end_early(run.store, run.id, "FAILED" if isinstance(fault, Exception) else "KILLED", cause)


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        # A container may run under an id that has no name.
        return "unknown"
