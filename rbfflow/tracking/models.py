"""Models into MLflow and out of it."""

import tempfile
from pathlib import Path

import mlflow
from mlflow.entities import LoggedModelOutput
from mlflow.exceptions import MlflowException

from rbfflow.errors import InputError
from rbfflow.jobs.kinds import MODEL_SCHEMES
from rbfflow.model import Model
from rbfflow.model_file import load_model
from rbfflow.tracking.run import Run
from rbfflow.tracking.store import Store

_FILE = "model.rbf"


def log_model(run: Run, model: Model) -> str:
    """Log a pyfunc model whose only data is the model file. Returns its URI."""
    client = run.store.client
    logged = client.create_logged_model(
        run.experiment_id, "model", run.id, params=model.origin.recipe
    )
    try:
        with tempfile.TemporaryDirectory() as folder:
            _write_pyfunc(model, Path(folder), run.id, logged.model_id)
            client.log_model_artifacts(logged.model_id, folder)
    except BaseException:
        client.finalize_logged_model(logged.model_id, "FAILED")
        raise
    client.finalize_logged_model(logged.model_id, "READY")
    client.log_outputs(run.id, [LoggedModelOutput(logged.model_id, step=0)])
    return f"models:/{logged.model_id}"


def fetch_model(store: Store, reference: str) -> tuple[Model, str]:
    """The model behind a URI or a run id, and a URI that will always name that same model."""
    try:
        uri = _pinned(store, reference)
        with tempfile.TemporaryDirectory() as folder:
            mlflow.artifacts.download_artifacts(
                uri, dst_path=folder, tracking_uri=store.uri, registry_uri=store.uri
            )
            if (file := next(Path(folder).rglob(_FILE), None)) is None:
                raise InputError(f"{reference} is not a model that rbfflow trained.")
            return load_model(file), uri
    except MlflowException as fault:
        where = store.database or store.ui_url or "the MLflow store"
        raise InputError(
            f"Cannot load {reference} from {where}: {fault.message.rstrip('.')}. Run in the folder "
            "that it was trained in, or set MLFLOW_TRACKING_URI."
        ) from None


def _pinned(store: Store, reference: str) -> str:
    if reference.startswith("models:/"):
        name, _, alias = reference.removeprefix("models:/").partition("@")
        if not alias:
            return reference
        return f"models:/{name}/{store.client.get_model_version_by_alias(name, alias).version}"
    run_id = reference.split("/")[1] if reference.startswith(MODEL_SCHEMES) else reference
    run = store.client.get_run(run_id)
    if not (run.outputs and run.outputs.model_outputs):
        raise InputError(f"The run {run_id} logged no model. Name the run of a finished training.")
    return f"models:/{run.outputs.model_outputs[-1].model_id}"


def _write_pyfunc(model: Model, folder: Path, run_id: str, model_id: str) -> None:
    """With no signature: MLflow's would refuse gaps among integers, and pandas' categories."""
    model.save(folder / _FILE)
    description = mlflow.models.Model(run_id=run_id, model_id=model_id, model_uuid=model_id)
    mlflow.pyfunc.add_to_model(description, loader_module="rbfflow.tracking.pyfunc", data=_FILE)
    description.save(folder / "MLmodel")
