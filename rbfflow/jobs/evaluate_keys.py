"""The keys of `evaluate`."""

from rbfflow.io.source import BoundedSource
from rbfflow.jobs.keys import TRAINING_KEYS, Job, OnWorkers, Segmented, TakesFrames, UsesModel
from rbfflow.promotion.keys import Limits
from rbfflow.validation.keys import Scoring


class EvaluateJob(
    OnWorkers, Limits, Segmented, Job, Scoring, UsesModel, TakesFrames, BoundedSource
):
    """Score a trained model on a labeled table, and log the run."""

    kind = "evaluate"
    unused = ("id", *TRAINING_KEYS)
