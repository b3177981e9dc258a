"""The object that a metric is handed."""

from dataclasses import dataclass, field, replace

import pandas as pd

from rbfflow.core.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Predictions:
    """A model's answers for held-out rows, beside the truth. Classes are indices into `classes`.

    Attributes:
        classes: The labels.
        positive: The positive class: the minority, unless the user named another.
        truth: Each row's class. A class may be absent.
        predicted: Each row's predicted class.
        scores: Of shape (rows, classes): how far each class's output is above the best other's.
        probabilities: Of shape (rows, classes).
        columns: The rows' raw features and the columns carried beside them.
    """

    classes: tuple[str, ...]
    positive: int
    truth: Ints
    predicted: Ints
    scores: Floats
    probabilities: Floats
    columns: pd.DataFrame = field(default_factory=pd.DataFrame)


def take(predictions: Predictions, rows: Ints) -> Predictions:
    """The predictions for some of the rows, which may repeat."""
    return replace(
        predictions,
        truth=predictions.truth[rows],
        predicted=predictions.predicted[rows],
        scores=predictions.scores[rows],
        probabilities=predictions.probabilities[rows],
        columns=predictions.columns.take(rows),
    )
