"""The keys of `evaluate`."""

from pathlib import Path
from typing import Self

from rbfflow.io.source import BoundedSource
from rbfflow.jobs.keys import (
    TRAINING_KEYS,
    Job,
    OnWorkers,
    Segmented,
    TakesFrames,
    UsesModel,
    anchor_model,
)
from rbfflow.promotion.keys import Limits
from rbfflow.validation.keys import Scoring


class EvaluateJob(
    OnWorkers, Limits, Segmented, Job, Scoring, UsesModel, TakesFrames, BoundedSource
):
    """Score a trained model on a labeled table, and log the run."""

    kind = "evaluate"
    unused = ("id", *TRAINING_KEYS)

    against: str | None = None
    """Another model to score on the same rows, such as models:/fraud@champion."""

    def anchored(self, folder: Path) -> Self:
        against = self.against and anchor_model(self.against, folder)
        return super().anchored(folder).model_copy(update={"against": against})
