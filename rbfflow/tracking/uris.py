"""Where the store and the registry are: where the user has said, or else in this folder."""

import os
from pathlib import Path

import mlflow
from sqlalchemy import URL, make_url

from rbfflow.tracking.workspace import store_folder


def tracking_uri() -> str:
    in_code = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else None
    return (
        os.environ.get("MLFLOW_TRACKING_URI") or in_code or sqlite_uri(store_folder() / "mlflow.db")
    )


def registry_uri() -> str:
    """Where none is set, MLflow answers with its own tracking URI, which need not be ours."""
    chosen = mlflow.get_registry_uri()
    is_set = "MLFLOW_REGISTRY_URI" in os.environ or chosen != mlflow.get_tracking_uri()
    return chosen if chosen and is_set else tracking_uri()


def sqlite_uri(database: Path) -> str:
    return URL.create("sqlite", database=str(database)).render_as_string()


def sqlite_file(uri: str) -> Path | None:
    name = make_url(uri).database if uri.startswith("sqlite") else None
    return Path(name).resolve() if name and name != ":memory:" else None
