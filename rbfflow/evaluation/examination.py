"""A trained model on a labeled table."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rbfflow.core.dataset import Dataset
from rbfflow.core.errors import InputError, listing
from rbfflow.evaluation.assessment import Assessment, Scored
from rbfflow.evaluation.scoring import Metrics, choose_metrics, predict
from rbfflow.jobs.kinds import Tracking
from rbfflow.learning.examples import find_class
from rbfflow.learning.model import Model


@dataclass(frozen=True, eq=False)
class Examination:
    """Everything that an evaluation needs, checked and ready to run.

    Attributes:
        classes: The model's classes, then those that only the table has.
    """

    model: Model
    model_uri: str
    dataset: Dataset
    classes: tuple[str, ...]
    positive: int
    metrics: Metrics
    notes: tuple[str, ...]

    @classmethod
    def prepare(cls, job: Tracking, model: Model, uri: str, dataset: Dataset) -> "Examination":
        strangers = [label for label in dataset.class_counts if label not in model.labels]
        if len(strangers) == len(dataset.class_counts):
            raise InputError(
                f"The column {dataset.y.name!r} holds {listing(strangers)}, but the model's "
                f"classes are {listing(model.labels)}. Name the right column with --target."
            )
        notes = list(dataset.notes)
        if strangers:
            notes.append(f"The model never saw {listing(strangers)}: those rows count as errors.")
        if absent := [label for label in model.labels if label not in dataset.class_counts]:
            notes.append(f"No row is of {listing(absent)}, so the scores leave that class out.")
        classes = (*model.labels, *strangers)
        positive = (
            model.positive if job.positive is None else find_class(job.positive, np.array(classes))
        )
        return cls(model, uri, dataset, classes, positive, choose_metrics(job.metric), tuple(notes))

    def assess(self) -> Assessment:
        truth = pd.Index(self.classes).get_indexer(self.dataset.y)
        predictions = predict(self.model, self.dataset.columns, truth, self.classes, self.positive)
        return Assessment((Scored.of(predictions, self.metrics),))
