"""A trained model, which predicts from raw columns."""

from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.features import names_of
from rbfflow.data.levels import as_text
from rbfflow.data.schema import Schema
from rbfflow.model.calibration import Calibration
from rbfflow.model.encoding import Encoding
from rbfflow.model.file import read_parts, write_parts
from rbfflow.model.info import TrainingInfo
from rbfflow.model.network import Network

_DENSE_CELLS = 10_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Column rules, an encoding, a network, class labels, a threshold and a calibration.

    Its methods take a pandas or polars frame, whose columns are matched by name, or an array
    in training order.

    Attributes:
        classes_: The labels, in the order of the columns of `predict_proba`.
        positive: The index of the positive class.
        offsets: What the threshold adds to each class's raw output.
    """

    schema: Schema
    encoding: Encoding
    network: Network
    classes_: NDArray[Any]
    positive: int
    offsets: Floats
    calibration: Calibration
    info: TrainingInfo

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's label."""
        return self.classes_[self.winners(self.outputs(X))]

    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability, at the class frequencies of the training rows."""
        return self.calibration.probabilities(self.outputs(X))

    def decision_function(self, X: Any) -> Floats:
        """The outputs after the threshold. With two classes, above zero means `classes_[1]`."""
        shifted = self.outputs(X) + self.offsets
        return shifted[:, 1] - shifted[:, 0] if len(self.classes_) == 2 else shifted

    def save(self, path: str | PathLike[str]) -> None:
        """Write a model file, whole or not at all."""
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        write_parts(Path(path), {"classes": list(parts.pop("classes_")), **parts})

    @property
    def labels(self) -> tuple[str, ...]:
        """The classes as text."""
        return tuple(as_text(label) for label in self.classes_)

    def outputs(self, X: Any) -> Floats:
        """The network's raw outputs, of shape (rows, classes)."""
        if issparse(X) and X.shape[0] > (step := max(1, _DENSE_CELLS // X.shape[1])):
            X = csr_array(X)
            return np.vstack([self.outputs(X[i : i + step]) for i in range(0, X.shape[0], step)])
        features = self.schema.read(X)
        return self.network.outputs_on_demand(
            len(features), lambda span: self.encoding.transform(features.take(span))
        )

    def winners(self, outputs: Floats) -> Ints:
        """The class that the threshold gives each row of raw outputs."""
        return (outputs + self.offsets).argmax(axis=1)

    def answers(self, X: Any) -> pd.DataFrame:
        """The columns `prediction` and `probability_<label>`, under a frame's own index."""
        outputs = self.outputs(X)
        names = [f"probability_{label}" for label in self.labels]
        index = X.index if isinstance(X, pd.DataFrame) else None
        answers = pd.DataFrame(self.calibration.probabilities(outputs), index, names)
        answers.insert(0, "prediction", self.classes_[self.winners(outputs)])
        return answers

    def __repr__(self) -> str:
        units, features = len(self.network.units), len(self.schema.features)
        return f"<Model: {units} units, {features} features, classes {list(self.labels)}>"


def load_model(path: str | PathLike[str]) -> Model:
    """Read a model file. It predicts without the plugins that trained it.

    Examples:
        >>> import rbfflow
        >>> data = rbfflow.load("sklearn:iris")
        >>> rbfflow.RBFClassifier(designer="kmeans:units=5").fit(data.X, data.y).save("iris.rbf")
        >>> rbfflow.load_model("iris.rbf")
        <Model: 5 units, 4 features, classes ['setosa', 'versicolor', 'virginica']>
    """
    return read_parts(Path(path), _assembled)


def _assembled(classes: Any, **parts: Any) -> Model:
    model = Model(
        classes_=np.array(classes, object if isinstance(classes[0], str) else None), **parts
    )
    if not (_parts_agree(model) and _kept_rows_agree(model)):
        raise ValueError("its parts do not fit together")
    return model


def _parts_agree(model: Model) -> bool:
    network, encoding, kinds = model.network, model.encoding, model.schema.features
    units, classes = len(network.units), len(model.classes_)
    per_class = (network.bias, model.offsets, model.calibration.intercepts)
    return (
        len(encoding.scaling.center) == len(names_of(kinds, "numeric"))
        and len(encoding.lookups) == len(names_of(kinds, "nominal"))
        and all(len(lookup.table) == len(lookup.levels) + 2 for lookup in encoding.lookups)
        and all(name in kinds for term in encoding.terms for name in term.inputs)
        and network.units.centers.shape == (units, encoding.width)
        and network.units.widths.shape in ((units,), (units, encoding.width))
        and network.weights.shape == (units, classes)
        and all(array.shape == (classes,) for array in per_class)
    )


def _kept_rows_agree(model: Model) -> bool:
    kept = model.info.kept
    return kept is None or (
        kept.features.kinds == model.schema.features
        and all(len(kept.features.column(name)) == len(kept.y) for name in kept.features.kinds)
        and np.array_equal(np.unique(kept.y), np.arange(len(model.classes_)))
    )
