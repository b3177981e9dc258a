"""What a rule asks of one feature."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rbfflow.core.arrays import Bools


@dataclass(frozen=True)
class Between:
    """low ≤ feature ≤ high, where None is no bound. A missing value never meets it."""

    feature: str
    low: float | None
    high: float | None

    def holds(self, rows: pd.DataFrame) -> Bools:
        low = -np.inf if self.low is None else self.low
        high = np.inf if self.high is None else self.high
        return rows[self.feature].between(low, high).to_numpy()


@dataclass(frozen=True)
class Among:
    """The feature has one of these levels or, if negated, none. None is a missing value."""

    feature: str
    levels: tuple[str | None, ...]
    negated: bool

    def holds(self, rows: pd.DataFrame) -> Bools:
        column = rows[self.feature]
        named = column.isin([level for level in self.levels if level is not None])
        return (named | (column.isna() & (None in self.levels))).to_numpy() != self.negated


Condition = Between | Among
