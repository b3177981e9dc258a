"""A run's table of folds, into MLflow and out of it."""

import json
import tempfile
from pathlib import Path

import pandas as pd
from mlflow.exceptions import MlflowException

from rbfflow.analysis.cross_validation import FoldResult, fold_table
from rbfflow.data.errors import InputError
from rbfflow.tracking.faults import plain_faults
from rbfflow.tracking.run import Run
from rbfflow.tracking.store import Store

_FILE = "folds.json"


@plain_faults()
def log_folds(run: Run, results: list[FoldResult]) -> None:
    """As a table that MLflow's artifact browser shows. Its own log_table reads the run first."""
    client = run.store.client
    text = fold_table(results).to_json(orient="split", index=False, double_precision=15)
    client.log_text(run.id, text, _FILE)
    client.set_tag(run.id, "mlflow.loggedArtifacts", json.dumps([{"path": _FILE, "type": "table"}]))


@plain_faults()
def read_folds(store: Store, run_id: str) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        try:
            file = store.client.download_artifacts(run_id, _FILE, folder)
        except (MlflowException, FileNotFoundError):
            if any(artifact.path == _FILE for artifact in store.client.list_artifacts(run_id)):
                raise
            raise InputError(
                f"The folds of the MLflow run {run_id} are gone from its artifacts. "
                "Delete that run, or run the study with --fresh."
            ) from None
        table = json.loads(Path(file).read_bytes())
    return pd.DataFrame(table["data"], columns=table["columns"])
