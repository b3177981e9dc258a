"""What a model remembers of its training."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rbfflow.data.queue import Capacity
from rbfflow.data.schema import Features
from rbfflow.model.background import Background
from rbfflow.model.held_out import ValidationScores
from rbfflow.model.profile import Histogram
from rbfflow.model.seen import SeenRows
from rbfflow.model.summary import KeptRows, Summary

_RANGED_ROWS = 50_000


def ranges_of(features: Features) -> dict[str, tuple[float, float]]:
    """Find the least and greatest value of each number and date, in a sample of the rows."""
    step = 1 + len(features) // _RANGED_ROWS
    ordered = (name for name, kind in features.kinds.items() if kind in ("numeric", "date"))
    columns = {name: features.column(name)[::step] for name in ordered}
    ranges = {n: (float(np.fmin.reduce(c)), float(np.fmax.reduce(c))) for n, c in columns.items()}
    return {name: ends for name, ends in ranges.items() if not np.isnan(ends[0])}


@dataclass(frozen=True)
class ReasonCode:
    """Features that are reported as one adverse reason, under a code and its wording."""

    code: str
    wording: str
    features: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class TrainingInfo:
    """How a model was trained, and on what. Prediction needs none of it.

    Attributes:
        recipe: The recipe as it was resolved.
        class_counts: The training rows of each class, before resampling.
        kept: Training rows, if the user asked for them. Formats 1 and 2 kept them by default.
        profile: Each feature's histogram. Empty for a model that is only scored, as a fold's is.
        seen: Hashes of the training rows, if it was trained on a source. Only files of formats 1
            and 2 hold them.
        seen_digest: What a later file holds instead, to find them in the tracking store.
        held_out: None unless its threshold and calibration were set on held-out rows.
        background: What Shapley values are measured against. None in a fold's model and format 1.
        ranges: The least and greatest value of each number and date.
        importance: What shuffling each feature cost on held-out rows. Empty without folds.
        summary: Groups of the training rows, if none are kept.
        in_sample: The network's outputs for the rows of that summary.
        reach: The distance within which nearly all of those rows have a center.
        reason_codes: How the job asked for features to be joined in adverse reasons.
        split: The `time` and `group` columns that validation followed, each None if there was none.
        split_reason: That choice and its reason, in a line. Empty in formats 1 and 2.
        capacities: What so many reviews a day caught on held-out days, if folds followed dates.
    """

    recipe: dict[str, str]
    seed: int
    class_counts: tuple[int, ...]
    kept: KeptRows | None = None
    profile: dict[str, Histogram] = field(default_factory=dict)
    seen: SeenRows | None = None
    held_out: ValidationScores | None = None
    background: Background | None = None
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    importance: dict[str, float] = field(default_factory=dict)
    seen_digest: str | None = None
    summary: Summary | None = None
    in_sample: ValidationScores | None = None
    reach: float | None = None
    reason_codes: tuple[ReasonCode, ...] = ()
    split: dict[str, str | None] = field(default_factory=dict)
    split_reason: str = ""
    capacities: tuple[Capacity, ...] = ()

    @cached_property
    def rows(self) -> KeptRows | None:
        """The rows to explain the model on: those kept, or stand-ins drawn from the summary."""
        return self.kept if self.summary is None else self.summary.stand_ins()

    @property
    def imbalance_ratio(self) -> float:
        return max(self.class_counts) / min(self.class_counts)
