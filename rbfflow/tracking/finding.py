"""The model that a MODEL argument names."""

from pathlib import Path

from rbfflow.jobs.kinds import is_tracked
from rbfflow.model.model import Model, load_model


def find_model(reference: str) -> tuple[Model, str]:
    """The model, and a lasting URI or path of it. MLflow is imported only if it is needed."""
    if not is_tracked(reference):
        return load_model(reference), str(Path(reference).resolve())
    from rbfflow.tracking.models import fetch_model
    from rbfflow.tracking.store import Store

    return fetch_model(Store.open(create=False), reference)
