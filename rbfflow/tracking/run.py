"""One MLflow run, which ends as FINISHED, FAILED or KILLED however its block is left."""

import getpass
import json
import socket
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pandas as pd
import psutil
from mlflow import entities
from mlflow.entities import RunTag
from mlflow.exceptions import MlflowException

from rbfflow.data.dataset import Dataset
from rbfflow.data.display import in_markdown
from rbfflow.data.errors import InputError, without_cells
from rbfflow.tracking.faults import plain_faults
from rbfflow.tracking.record import DESCRIPTION, LONGEST_VALUE, Record, description_tag
from rbfflow.tracking.store import Store, every_page
from rbfflow.tracking.workspace import MLFLOW_VIEW
from rbfflow.validation.cross_validation import FoldResult, fold_table


@dataclass(frozen=True)
class Run:
    store: Store
    experiment_id: str
    id: str

    @property
    def url(self) -> str | None:
        ui = self.store.ui_url
        return ui and f"{ui}/#/experiments/{self.experiment_id}/runs/{self.id}{MLFLOW_VIEW}"

    @property
    def link(self) -> str:
        """The way to its page, in Markdown."""
        if self.url:
            return f"[MLflow run {self.id}]({self.url})"
        return f"MLflow run `{self.id}`. To see it, run `rbfflow up` in the job's folder."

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
        self.log(description_tag(markdown, earlier))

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
        """Give a folder whose files become the run's artifacts at the end of the block."""
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder)
            with plain_faults():
                self.store.client.log_artifacts(self.id, folder)

    def child(self, name: str, tags: Mapping[str, str]) -> AbstractContextManager["Run"]:
        """Open a run that MLflow shows nested under this one."""
        tags = {**tags, "mlflow.parentRunId": self.id}
        return _opened(self.store, self.experiment_id, name, tags)


def tracked_run(
    store: Store, experiment: str, name: str, tags: Mapping[str, str]
) -> AbstractContextManager[Run]:
    return _opened(store, store.experiment_id(experiment), name, tags)


@contextmanager
def _opened(store: Store, experiment_id: str, name: str, tags: Mapping[str, str]) -> Iterator[Run]:
    tags = {"mlflow.user": current_user(), "mlflow.source.name": "rbfflow", **owner_tags(), **tags}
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
    """End the run as failed, or as killed after Ctrl-C, SIGTERM or Prefect's cancellation."""
    cause = f"{type(fault).__name__}: {fault}".removesuffix(": ")
    end_early(run.store, run.id, "FAILED" if isinstance(fault, Exception) else "KILLED", cause)


def current_user() -> str:
    """Return the name under which this process is logged in."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        # A container may run under an id that has no name.
        return "unknown"


CAUSE = "Its process ended without closing it."
# A process's start time is derived from the clock, which may be set in the meantime.
_CLOCK_SLACK_SECONDS = 5


def owner_tags() -> dict[str, str]:
    """Return the tags that mark a run as this process's: where it runs, its id and start time."""
    process = psutil.Process()
    return {**_place(), "process": f"{process.pid}@{process.create_time():.0f}"}


def has_died(owner: Mapping[str, str]) -> bool:
    """Return whether these tags name a process that this one could see, and that is no more."""
    # A run of 0.2.0 names only its host.
    is_here = all(owner.get(key, value) == value for key, value in _place().items())
    return is_here and {"host", "process"} <= owner.keys() and not _lives(owner["process"])


def _place() -> dict[str, str]:
    """Name where process ids hold. Containers may share a host name, and each have their own."""
    place = {"host": socket.gethostname()}
    with suppress(OSError):
        place["pid_namespace"] = str(Path("/proc/self/ns/pid").stat().st_ino)
    return place


@plain_faults()
def end_abandoned_runs(store: Store, experiment_id: str | None = None) -> None:
    """End this host's as KILLED. Given an experiment, a shared store's others are left alone."""
    client = store.client
    if store.database or experiment_id is None:
        ids = [experiment.experiment_id for experiment in every_page(client.search_experiments)]
    else:
        ids = [experiment_id]
    with store.lock():
        # All are listed first, as ending one would move the others to another page.
        for run in list(every_page(client.search_runs, ids, "attributes.status = 'RUNNING'")):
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
    tags = {
        "cause": without_cells(cause),
        **description_tag(why, run.data.tags.get(DESCRIPTION, "")).tags,
    }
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


_FILE = "folds.json"


@plain_faults()
def log_folds(run: Run, results: list[FoldResult]) -> None:
    """Log the folds as a table that MLflow's artifact browser shows."""
    client = run.store.client
    text = fold_table(results).to_json(orient="split", index=False, double_precision=15)
    client.log_text(run.id, text, _FILE)
    client.set_tag(run.id, "mlflow.loggedArtifacts", json.dumps([{"path": _FILE, "type": "table"}]))


@plain_faults()
def read_folds(store: Store, run_id: str) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        location, file = store.client.get_run(run_id).info.artifact_uri, None
        with suppress(InputError):
            file = store.download(location, _FILE, folder)
        if file is None:
            raise InputError(
                f"The folds of the MLflow run {run_id} are gone from its artifacts. "
                "Delete that run, or run the study with --fresh."
            )
        table = json.loads(file.read_bytes())
    return pd.DataFrame(table["data"], columns=table["columns"])
