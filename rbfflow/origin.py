"""What a model remembers of its training."""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Origin:
    """How a model was trained, and on what. Prediction needs none of it.

    Attributes:
        recipe: The recipe as it was resolved.
        class_counts: The training rows of each class, before resampling.
    """

    recipe: dict[str, str]
    seed: int
    class_counts: tuple[int, ...]
