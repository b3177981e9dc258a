"""The keys of `monitor`."""

from pydantic import (
    Field,
    FiniteFloat,
)

from rbfflow.io.source import BoundedSource
from rbfflow.jobs.keys import TRAINING_KEYS, Job, TakesFrames, UsesModel
from rbfflow.promotion.keys import Limits


class MonitorJob(Limits, Job, UsesModel, TakesFrames, BoundedSource):
    """Compare a table with the one that a model was trained on, without labels, and log the run."""

    kind = "monitor"
    unused = ("target", "weight", "id", *TRAINING_KEYS)

    memory: str | None = None
    """The memory for building history features, such as 2GB. The rest of the work goes to disk."""
    floor: dict[str, FiniteFloat] = Field(default={})
    """The least that a figure may be, as in --floor.estimated_precision 0.3 or --floor.rows 500."""
    ceiling: dict[str, FiniteFloat] = Field(default={})
    """The most that a figure may be, as in --ceiling.drifted 0, --ceiling.effect 0.02 or
    --ceiling.far_share 0.05. A broken limit fails the run."""
