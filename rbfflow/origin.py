"""What a model remembers of its training."""

from dataclasses import dataclass

import numpy as np

from rbfflow.arrays import Ints
from rbfflow.examples import Examples
from rbfflow.features import Features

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
    """

    recipe: dict[str, str]
    seed: int
    class_counts: tuple[int, ...]
    kept: KeptRows | None = None
