"""What a model remembers of its training."""

from dataclasses import dataclass, field

import numpy as np

from rbfflow.core.arrays import Ints
from rbfflow.learning.examples import Examples
from rbfflow.learning.features import Features
from rbfflow.learning.profile import Histogram
from rbfflow.learning.seen import SeenRows

_MOST_KEPT_CELLS = 1_000_000


@dataclass(frozen=True, eq=False)
class KeptRows:
    """A random sample of each class's training rows, which explanations are measured on.

    Attributes:
        features: Their raw features. Ids and other carried columns are never kept.
        y: Each row's class.
    """

    features: Features
    y: Ints

    @classmethod
    def draw(cls, examples: Examples, most: int, seed: int) -> "KeptRows | None":
        """From the rarest up, each class takes an even share of the rows that are left."""
        if not most:
            return None
        rng = np.random.default_rng(seed)
        left = min(most, _MOST_KEPT_CELLS // len(examples.features.kinds))
        drawn: list[Ints] = []
        for label in np.argsort(examples.counts, kind="stable"):
            members = np.flatnonzero(examples.y == label)
            share = max(1, left // (len(examples.classes) - len(drawn)))
            drawn.append(rng.choice(members, min(len(members), share), replace=False))
            left -= len(drawn[-1])
        index = np.concatenate(drawn)
        return cls(examples.features.take(index), examples.y[index])


@dataclass(frozen=True, eq=False)
class Origin:
    """How a model was trained, and on what. Prediction needs none of it.

    Attributes:
        recipe: The recipe as it was resolved.
        class_counts: The training rows of each class, before resampling.
        kept: None if the user asked that no rows be kept.
        profile: Each feature's histogram. Empty for a model that is only scored, as a fold's is.
        seen: None unless it was trained on a source, and not on arrays or a frame.
    """

    recipe: dict[str, str]
    seed: int
    class_counts: tuple[int, ...]
    kept: KeptRows | None = None
    profile: dict[str, Histogram] = field(default_factory=dict)
    seen: SeenRows | None = None

    @property
    def imbalance_ratio(self) -> float:
        return max(self.class_counts) / min(self.class_counts)
