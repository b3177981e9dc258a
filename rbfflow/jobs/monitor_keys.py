"""The keys of `monitor`."""

from pydantic import (
    Field,
    FiniteFloat,
)

from rbfflow.jobs.keys import _FOR_TRAINING, Experiment, _ModelJob, _TakesFrames
from rbfflow.promotion.keys import Limits


class MonitorJob(Limits, _ModelJob, _TakesFrames):
    """Compare a table with the one that a model was trained on, without labels, and log the run."""

    unused = ("target", "weight", "id", *_FOR_TRAINING)

    floor: dict[str, FiniteFloat] = Field(default={})
    """The least that a figure may be, as in --floor.estimated_precision 0.3 or --floor.rows 500."""
    ceiling: dict[str, FiniteFloat] = Field(default={})
    """The most that a figure may be, as in --ceiling.drifted 0, --ceiling.effect 0.02 or
    --ceiling.far_share 0.05. A broken limit fails the run."""
    experiment: Experiment = "rbfflow"
    """The MLflow experiment."""
