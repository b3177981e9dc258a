"""A model's predictions for labeled rows, and their scores."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from rbfflow.core.arrays import Floats, Ints
from rbfflow.core.predictions import Predictions
from rbfflow.hooks.contracts import blaming, check_score
from rbfflow.hooks.protocols import Metric
from rbfflow.learning.evidence import leads
from rbfflow.learning.model import Model
from rbfflow.learning.plan import Choice, choose

# Every run has these, so that any two can be compared.
STANDARD_METRICS = (
    "gmean",
    "balanced_accuracy",
    "roc_auc",
    "average_precision",
    "f1",
    "mcc",
    "accuracy",
    "brier",
)

Metrics = Mapping[str, Choice[Metric]]


def choose_metrics(extra: Iterable[str]) -> Metrics:
    """The standard metrics and the extra ones, by name; by spec where a name comes twice."""
    choices = (choose("metric", spec) for spec in (*STANDARD_METRICS, *extra))
    distinct = {choice.spec: choice for choice in choices}
    uses = Counter(choice.name for choice in distinct.values())
    return {c.name if uses[c.name] == 1 else spec: c for spec, c in distinct.items()}


def predict(
    model: Model, columns: pd.DataFrame, truth: Ints, classes: tuple[str, ...], positive: int
) -> Predictions:
    """Predictions over `classes`, which hold the model's and perhaps some that it never saw."""
    outputs = model.outputs(columns)
    return predictions_from(
        outputs + model.offsets,
        model.calibration.probabilities(outputs),
        known=np.array([classes.index(label) for label in model.labels]),
        classes=classes,
        positive=positive,
        truth=truth,
        columns=columns,
    )


def predictions_from(
    outputs: Floats,
    probabilities: Floats,
    *,
    known: Ints,
    classes: tuple[str, ...],
    positive: int,
    truth: Ints,
    columns: pd.DataFrame,
) -> Predictions:
    """From a column for each `known` class, of which the largest output wins. Others come last."""

    def widened(values: Floats, absent: float) -> Floats:
        wide = np.full((len(values), len(classes)), absent)
        wide[:, known] = values
        return wide

    scores = leads(outputs)
    return Predictions(
        classes=classes,
        positive=positive,
        truth=truth,
        predicted=known[outputs.argmax(axis=1)],
        scores=widened(scores, scores.min() - 1),
        probabilities=widened(probabilities, 0.0),
        columns=columns,
    )


def score(predictions: Predictions, metric: Choice[Metric]) -> float | None:
    with blaming(metric, "score"):
        value = metric.instance.score(predictions)
        check_score(value)
    return None if value is None else float(value)
