"""One MLflow run, which ends as FINISHED, FAILED or KILLED however its block is left."""

import getpass
import json
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from mlflow import entities

from rbfflow.dataset import Dataset
from rbfflow.tracking.record import Record
from rbfflow.tracking.store import Store

_LONGEST_VALUE = 5_000


@dataclass(frozen=True)
class Run:
    store: Store
    experiment_id: str
    id: str

    @property
    def url(self) -> str | None:
        ui = self.store.ui_url
        return ui and f"{ui}/#/experiments/{self.experiment_id}/runs/{self.id}"

    def log(self, record: Record) -> None:
        now = int(time.time() * 1000)
        points = [(key, 0, value) for key, value in record.metrics.items() if value is not None]
        self.store.client.log_batch(
            self.id,
            metrics=[
                entities.Metric(k, float(v), now, step) for k, step, v in (*points, *record.curves)
            ],
            params=[entities.Param(k, str(v)[:_LONGEST_VALUE]) for k, v in record.params.items()],
            tags=[entities.RunTag(k, v[:_LONGEST_VALUE]) for k, v in record.tags.items()],
        )

    def rename(self, name: str) -> None:
        self.store.client.update_run(self.id, name=name[:250])

    def log_dataset(self, dataset: Dataset, context: str) -> None:
        types = {"numeric": "double", "nominal": "string"}
        columns = [
            {"type": types[kind], "name": name} for name, kind in dataset.schema.features.items()
        ]
        entity = entities.Dataset(
            name=dataset.name[:250],
            digest=dataset.digest,
            source_type="local",
            source=json.dumps({"uri": dataset.source[:_LONGEST_VALUE]}),
            schema=json.dumps({"mlflow_colspec": columns[:200]}),
            profile=json.dumps({"num_rows": len(dataset.y)}),
        )
        tags = [entities.InputTag("mlflow.data.context", context)]
        self.store.client.log_inputs(self.id, [entities.DatasetInput(entity, tags)])

    def log_table(self, name: str, table: pd.DataFrame) -> None:
        """As a table that MLflow's artifact browser shows."""
        self.store.client.log_table(self.id, table, f"{name}.json")

    @contextmanager
    def artifacts(self) -> Iterator[Path]:
        """A folder whose files become the run's artifacts at the end of the block."""
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder)
            self.store.client.log_artifacts(self.id, folder)


@contextmanager
def tracked_run(store: Store, experiment: str, name: str, tags: Mapping[str, str]) -> Iterator[Run]:
    experiment_id = store.experiment_id(experiment)
    tags = {"mlflow.user": getpass.getuser(), "mlflow.source.name": "rbfflow", **tags}
    info = store.client.create_run(experiment_id, tags=tags, run_name=name[:250]).info
    run = Run(store, experiment_id, info.run_id)
    try:
        yield run
    except BaseException as fault:
        # Ctrl-C, SIGTERM and Prefect's cancellation all arrive as something other than Exception.
        cause = f"{type(fault).__name__}: {fault}".removesuffix(": ")
        run.log(Record(tags={"cause": cause}))
        store.client.set_terminated(run.id, "FAILED" if isinstance(fault, Exception) else "KILLED")
        raise
    store.client.set_terminated(run.id)
