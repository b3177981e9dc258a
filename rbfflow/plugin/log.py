"""What a feature builder is handed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from rbfflow.data.arrays import Bools
from rbfflow.data.history import BuiltFeature, Clock


@dataclass(frozen=True, eq=False)
class Log:
    """A log of events, for which features are to be defined.

    Its rows are a sample from the earlier part, which no fold scores. So a builder may choose its
    features by their labels, and the reported scores stay honest. Lengths of time are in seconds
    if the times are dates, and else in the time column's own units.

    Attributes:
        clock: The time column.
        paces: For each entity, the lower quartile and the mean of the time between its rows.
        numbers: The numeric features.
        categories: The nominal features.
        event: A word for a row of the positive class, such as "fraud".
        gap: How long a label takes to become known. If it is 0, no feature may use labels.
        span: The length of the whole log.
        rows: The sample's features, in time order. Rare classes are kept in preference.
        positive: Which of those rows are of the positive class.
        build: Takes definitions, and returns their columns for `rows`, built from the whole log.
    """

    clock: Clock
    paces: Mapping[str, tuple[float, float]]
    numbers: tuple[str, ...]
    categories: tuple[str, ...]
    event: str
    gap: float
    span: float
    rows: pd.DataFrame
    positive: Bools
    build: Callable[[Sequence[BuiltFeature]], pd.DataFrame]

    @property
    def entities(self) -> tuple[str, ...]:
        """The columns that `--entity` names."""
        return tuple(self.paces)
