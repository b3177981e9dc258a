"""The keys of `evaluate`."""

from rbfflow.io.source import BoundedSource
from rbfflow.jobs.keys import (
    _FOR_TRAINING,
    OnWorkers,
    Tracking,
    _ModelJob,
    _Segmented,
    _TakesFrames,
)
from rbfflow.promotion.keys import Limits


class EvaluateJob(OnWorkers, Limits, _Segmented, Tracking, _ModelJob, _TakesFrames, BoundedSource):
    """Score a trained model on a labeled table, and log the run."""

    unused = ("id", *_FOR_TRAINING)
