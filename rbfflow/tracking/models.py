"""Models into MLflow and out of it."""

import re
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import mlflow
from mlflow import entities
from mlflow.entities import LoggedModelOutput, ViewType
from mlflow.exceptions import MlflowException
from mlflow.models import Model as MLmodel

from rbfflow.data.errors import InputError
from rbfflow.model.file import read_parts, write_parts
from rbfflow.model.model import Model, load_model
from rbfflow.tracking.faults import first_line, plain_faults
from rbfflow.tracking.packaging import (
    CODE,
    CONDA_ENV,
    PYTHON_ENV,
    signature_of,
    write_code,
    write_environment,
    write_example,
)
from rbfflow.tracking.record import is_score
from rbfflow.tracking.run import Run
from rbfflow.tracking.store import Store, every_page

_FILE = "model.rbf"
# The hashes of the training rows are a run's artifact, since a logged model's files travel with it.
_SEEN_FILE, _SEEN_TAG = "row_hashes.zip", "row_hashes"
_MAX_RUNS_TRIED = 5
_NOT_IN_A_NAME = re.compile(r"[/.%\"']")
_STAGES = ("None", "Staging", "Production", "Archived")
_NOT_FOUND = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE", "NOT_FOUND")


class AbsentModelError(InputError):
    """The store has answered that it holds no such model. No failure to reach one raises this."""


@plain_faults()
def log_model(run: Run, model: Model, with_code: bool = True) -> str:
    """Log a pyfunc model whose only data is the model file. Returns its URI.

    It takes its name, its scores and its data set from the run.
    The code, with which it scores where rbfflow is absent, is many times a small model's size.
    """
    client = run.store.client
    if (seen := model.info.seen) is not None:
        with run.artifacts() as artifacts:
            write_parts(artifacts / _SEEN_FILE, {"seen": seen})
        client.set_tag(run.id, _SEEN_TAG, seen.digest)
    source = client.get_run(run.id)
    name = _NOT_IN_A_NAME.sub("_", source.info.run_name.replace(": ", " ").replace(":", " "))
    logged = client.create_logged_model(run.experiment_id, name, run.id, params=model.info.recipe)
    description = MLmodel(run_id=run.id, model_id=logged.model_id, model_uuid=logged.model_id)
    with tempfile.TemporaryDirectory() as folder:
        _write_pyfunc(model, Path(folder), description, with_code)
        client.log_model_artifacts(logged.model_id, folder)
    client.log_batch(run.id, metrics=_scores(source, logged.model_id))
    client.finalize_logged_model(logged.model_id, "READY")
    try:
        client.log_outputs(run.id, [LoggedModelOutput(logged.model_id, step=0)])
    except MlflowException:
        # MLflow refuses a second try, if only the reply to the first was lost.
        outputs = client.get_run(run.id).outputs
        if not (outputs and logged.model_id in [each.model_id for each in outputs.model_outputs]):
            raise
    return f"models:/{logged.model_id}"


@plain_faults()
def fetch_model(store: Store, reference: str) -> tuple[Model, str]:
    """Download the model behind a URI or a run id. Return it with a URI that always names it."""
    where = store.database or store.ui_url or "the MLflow store"
    try:
        uri, location = _locate(store, reference)
    except MlflowException as fault:
        if not is_not_found(fault):
            raise
        raise AbsentModelError(
            f"Cannot load {reference} from {where}: {first_line(fault)}. Run in the folder that "
            "it was trained in, or set MLFLOW_TRACKING_URI."
        ) from None
    with tempfile.TemporaryDirectory() as folder:
        if (file := store.download(location, _FILE, folder)) is None:
            raise AbsentModelError(f"{reference} is not a model that rbfflow trained.")
        return load_model(file), uri


@plain_faults()
def with_seen_rows(store: Store, model: Model) -> Model:
    """Give a model the hashes of its training rows, unless the store answers that it has none."""
    if model.info.seen is not None or model.info.seen_digest is None:
        return model
    client, query = store.client, f"tags.{_SEEN_TAG} = '{model.info.seen_digest}'"
    # Runs get deleted to tidy a page, while their models stay in use.
    experiments = [e.experiment_id for e in every_page(client.search_experiments, ViewType.ALL)]
    for run in client.search_runs(experiments, query, ViewType.ALL, _MAX_RUNS_TRIED):
        with tempfile.TemporaryDirectory() as folder:
            if file := store.download(run.info.artifact_uri, _SEEN_FILE, folder):
                return read_parts(
                    file, lambda seen: replace(model, info=replace(model.info, seen=seen))
                )
    return model


def is_not_found(fault: MlflowException) -> bool:
    return fault.error_code in _NOT_FOUND


def _locate(store: Store, reference: str) -> tuple[str, str]:
    """Return a lasting URI, and where the files are. MLflow's own look-up ignores the store."""
    client = store.client
    if not reference.startswith("models:/"):
        run_id = reference.removeprefix("runs:/").partition("/")[0]
        outputs = client.get_run(run_id).outputs
        if not (outputs and outputs.model_outputs):
            raise InputError(f"The run {run_id} logged no model. Name a finished training.")
        return _locate(store, f"models:/{outputs.model_outputs[-1].model_id}")
    path = reference.removeprefix("models:/").rstrip("/")
    name, _, version = path.rpartition("@" if "@" in path else "/")
    if not name:
        return _locate_logged(store, path)
    if not version.isdecimal():
        staged = None if "@" in path else _latest(store, name, version)
        version = staged or client.get_model_version_by_alias(name, version).version
    return f"models:/{name}/{version}", client.get_model_version_download_uri(name, version)


def _latest(store: Store, name: str, stage: str) -> str | None:
    """Return the last version of all, or of a stage. Any other word may be an alias: None."""
    stage = stage.capitalize()
    if stage != "Latest" and stage not in _STAGES:
        return None
    registered = store.client.get_registered_model(name)
    versions = [
        int(version.version)
        for version in registered.latest_versions
        if stage in ("Latest", version.current_stage)
    ]
    if not versions and not any(alias.capitalize() == stage for alias in registered.aliases):
        raise InputError(
            f"No version of {name} is in the stage {stage}. The gate moves an alias, not a "
            f"stage: name models:/{name}@champion."
        )
    return str(max(versions)) if versions else None


def _locate_logged(store: Store, model_id: str) -> tuple[str, str]:
    if not model_id.startswith("m-"):
        raise InputError(
            f"Name a version, as in models:/{model_id}@champion or models:/{model_id}/1."
        )
    logged = store.client.get_logged_model(model_id)
    if logged.status != "READY":
        raise InputError(f"The logging of models:/{model_id} did not finish. Train anew.")
    return f"models:/{model_id}", logged.artifact_location


def _scores(run: entities.Run, model_id: str) -> list[entities.Metric]:
    """Return the run's scores as metrics that name the model, so that its page lists them."""
    tables = [each.dataset for each in run.inputs.dataset_inputs] if run.inputs else []
    name, digest = (tables[0].name, tables[0].digest) if tables else (None, None)
    now = int(time.time() * 1000)
    return [
        entities.Metric(key, value, now, 0, model_id, name, digest)
        for key, value in run.data.metrics.items()
        if is_score(key)
    ]


def _write_pyfunc(model: Model, folder: Path, description: MLmodel, with_code: bool) -> None:
    model.save(folder / _FILE)
    write_environment(model, folder, with_code)
    mlflow.pyfunc.add_to_model(
        description,
        loader_module=f"{write_code(folder) if with_code else 'rbfflow'}.tracking.pyfunc",
        data=_FILE,
        code=CODE if with_code else None,
        conda_env=CONDA_ENV,
        python_env=PYTHON_ENV,
    )
    description.signature = signature_of(model)
    description.saved_input_example_info = write_example(model, folder)
    description.save(folder / "MLmodel")
