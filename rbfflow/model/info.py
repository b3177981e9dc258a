"""What a model remembers of its training."""

from dataclasses import dataclass, field

import numpy as np

from rbfflow.data.arrays import Bools, Floats, Ints
from rbfflow.data.queue import Capacity
from rbfflow.data.sampling import balanced_sample
from rbfflow.data.schema import Features
from rbfflow.model.background import Background
from rbfflow.model.encoding import Encoding
from rbfflow.model.held_out import ValidationScores
from rbfflow.model.profile import Histogram
from rbfflow.model.seen import SeenRows
from rbfflow.model.terms import Calendar, Interval

_MAX_KEPT_CELLS = 1_000_000
_RANGED_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class KeptRows:
    """A random sample of each class's training rows, which explanations are measured on.

    Attributes:
        features: Their raw features. Ids and other carried columns are never kept.
        y: Each row's class. The classes come in turn, each with its rows in random order.
        crossed: The encoded columns that are learned from labels, as training saw them: learned
            from other rows. Encoded anew, a rare category would leak its own row's label.
    """

    features: Features
    y: Ints
    crossed: Floats | None = None

    @classmethod
    def draw(
        cls,
        features: Features,
        y: Ints,
        most: int,
        seed: int,
        encoded: tuple[Encoding, Floats] | None = None,
    ) -> "KeptRows | None":
        """Draw up to `most` rows, equally many of each class where possible; None if it is 0."""
        if not most:
            return None
        size = min(most, _MAX_KEPT_CELLS // len(features.kinds))
        rng = np.random.default_rng(seed)
        index = rng.permutation(balanced_sample(y, size, rng))
        index = index[np.argsort(y[index], kind="stable")]
        if encoded is None:
            return cls(features.take(index), y[index])
        encoding, X = encoded
        return cls(features.take(index), y[index], X[index][:, _learned(encoding)].astype("f4"))

    def encoded(self, encoding: Encoding) -> Floats:
        """Encode the rows as training saw them."""
        X = encoding.transform(self.features)
        if self.crossed is not None:
            X[:, _learned(encoding)] = self.crossed
        return X


def _learned(encoding: Encoding) -> Bools:
    """Mark the encoded columns that are learned from the labels."""
    learned = np.zeros(encoding.width, bool)
    for lookup, span in zip(encoding.lookups, encoding.spans, strict=True):
        learned[span] = lookup.learned
    for term, span in zip(encoding.terms, encoding.term_spans, strict=True):
        learned[span] = not isinstance(term, Calendar | Interval)
    return learned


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
        kept: None if the user asked that no rows be kept.
        profile: Each feature's histogram. Empty for a model that is only scored, as a fold's is.
        seen: None unless it was trained on a source, and not on arrays or a frame.
        held_out: None unless its threshold and calibration were set on held-out rows.
        background: What Shapley values are measured against. None in a fold's model and format 1.
        ranges: The least and greatest value of each number and date.
        importance: What shuffling each feature cost on held-out rows. Empty without folds.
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
    reason_codes: tuple[ReasonCode, ...] = ()
    split: dict[str, str | None] = field(default_factory=dict)
    split_reason: str = ""
    capacities: tuple[Capacity, ...] = ()

    @property
    def imbalance_ratio(self) -> float:
        return max(self.class_counts) / min(self.class_counts)
