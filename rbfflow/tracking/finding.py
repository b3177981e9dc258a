"""The model that a MODEL argument names."""

from contextlib import suppress
from os import PathLike
from pathlib import Path

from rbfflow.data.errors import InputError
from rbfflow.model.model import Model
from rbfflow.model.model import load_model as read_model
from rbfflow.tracking.workspace import is_tracked


def load_model(path: str | PathLike[str]) -> Model:
    """Load a model file, a run's model by the run's id, or a URI such as "models:/fraud@champion".

    The model predicts without the plugins that trained it.

    Examples:
        >>> import rbfflow
        >>> data = rbfflow.load("sklearn:iris")
        >>> rbfflow.RBFClassifier(designer="kmeans:units=5").fit(data.X, data.y).save("iris.rbf")
        >>> rbfflow.load_model("iris.rbf")
        <Model: 5 units, 4 features, classes ['setosa', 'versicolor', 'virginica']>
    """
    return find_model(path)[0] if isinstance(path, str) else read_model(path)


def find_model(reference: str) -> tuple[Model, str]:
    """Return the model, and a lasting URI or path of it. MLflow is imported only if needed."""
    if not is_tracked(reference):
        return read_model(reference), str(Path(reference).resolve())
    from rbfflow.tracking.models import fetch_model
    from rbfflow.tracking.store import Store

    return fetch_model(Store.open(create=False), reference)


def find_model_and_rows(reference: str) -> tuple[Model, str]:
    """Do as `find_model`, and add the hashes of its training rows if the store has them."""
    model, uri = find_model(reference)
    if model.info.seen_digest is not None:
        from rbfflow.tracking.models import with_seen_rows
        from rbfflow.tracking.store import Store

        # A model file is often used far from the store that it was trained with.
        with suppress(InputError):
            model = with_seen_rows(Store.open(create=False), model)
    return model, uri
