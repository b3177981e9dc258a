"""A trained model, which predicts from raw columns."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.dataset import Schema
from rbfflow.data.levels import as_text
from rbfflow.model.encoding import Encoding
from rbfflow.model.features import conform
from rbfflow.model.info import TrainingInfo
from rbfflow.model.network import Network


@dataclass(frozen=True, eq=False)
class Calibration:
    """softmax(slope · outputs + intercepts). With two classes this is Platt's sigmoid."""

    slope: float
    intercepts: Floats

    def probabilities(self, outputs: Floats) -> Floats:
        return np.exp(log_softmax(self.slope * outputs.T + self.intercepts[:, None])).T


def log_softmax(scores: Floats) -> Floats:
    """Over the first axis, along which numpy reduces a few long rows fastest."""
    scores = scores - scores.max(axis=0)
    return scores - np.log(np.exp(scores).sum(axis=0))


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """An encoding, a network, class labels, a threshold and a calibration.

    Its methods take a frame, whose columns are matched by name, or an array in training order.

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
        from rbfflow.model.file import save_model

        save_model(self, Path(path))

    @property
    def labels(self) -> tuple[str, ...]:
        """The classes as text."""
        return tuple(as_text(label) for label in self.classes_)

    def outputs(self, X: Any) -> Floats:
        """The network's raw outputs, of shape (rows, classes)."""
        features = conform(X, self.schema)
        return self.network.outputs_on_demand(
            len(features), lambda span: self.encoding.transform(features.take(span))
        )

    def winners(self, outputs: Floats) -> Ints:
        """The class that the threshold gives each row of raw outputs."""
        return (outputs + self.offsets).argmax(axis=1)

    def answers(self, X: pd.DataFrame) -> pd.DataFrame:
        """The columns `prediction` and `probability_<label>`, under the frame's own index."""
        outputs = self.outputs(X)
        names = [f"probability_{label}" for label in self.labels]
        answers = pd.DataFrame(self.calibration.probabilities(outputs), X.index, names)
        answers.insert(0, "prediction", self.classes_[self.winners(outputs)])
        return answers

    def __repr__(self) -> str:
        units, features = len(self.network.units), len(self.schema.features)
        return f"<Model: {units} units, {features} features, classes {list(self.labels)}>"
