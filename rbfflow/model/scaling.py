"""The encoding of one kind of column each: numbers are scaled, and levels looked up."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Floats, Ints

# A value this many spreads out is beyond every unit. The bound keeps its square finite.
FARTHEST = 1e6


@dataclass(frozen=True, eq=False)
class Scaling:
    """Numeric columns: (x − center) / scale, through asinh if `tamed`.

    Attributes:
        fill: What stands in for a missing value.
        flagged: The columns that had missing values in training. Each gets a 0/1 column for them.
        bounds: Of shape (2, columns): x is clipped to these first. A position in time is held to
            training's range, as every later row would otherwise lie far from every unit.
    """

    center: Floats
    scale: Floats
    fill: Floats
    flagged: Ints
    tamed: bool
    bounds: Floats | None = None

    @property
    def width(self) -> int:
        return len(self.center) + len(self.flagged)

    def scaled(self, numeric: Floats) -> Floats:
        """The scaled columns, then the flags."""
        self.transform(numeric, out := np.empty((len(numeric), self.width)))
        return out

    def transform(self, numeric: Floats, out: Floats) -> None:
        """As `scaled`, into `out`."""
        scaled, missing = out[:, : len(self.center)], np.isnan(numeric)
        filled = np.where(missing, self.fill, numeric) if missing.any() else numeric
        if self.bounds is not None:
            filled = filled.clip(*self.bounds)
        np.subtract(filled, self.center, out=scaled)
        scaled /= self.scale
        if self.tamed:
            # This is asinh to within 1e-15, at three times the speed of numpy's.
            size = np.minimum(np.abs(scaled), 1e150)
            np.copysign(np.log(size + np.sqrt(size * size + 1)), scaled, out=scaled)
        np.clip(scaled, -FARTHEST, FARTHEST, out=scaled)
        out[:, len(self.center) :] = missing[:, self.flagged]

    def invert(self, scaled: Floats) -> Floats:
        """The numbers that these scaled ones stand for."""
        return self.center + self.scale * (np.sinh(scaled) if self.tamed else scaled)


@dataclass(frozen=True, eq=False)
class Levels:
    """The levels of a nominal column in the training rows, which a fold may have fewer of."""

    levels: tuple[str, ...]

    def codes(self, column: pd.Categorical) -> Ints:
        """Each cell's place among the levels. Next comes a missing value, then an unseen level."""
        # Batch after batch comes with the same categories: those of the column's rule.
        categories, places = self._latest[0]
        if categories is not column.categories:
            known = self._index.get_indexer(column.categories)
            places = np.append(np.where(known < 0, len(self.levels) + 1, known), len(self.levels))
            self._latest[0] = column.categories, places
        return places[column.codes]

    @cached_property
    def _latest(self) -> list[tuple[pd.Index | None, Ints]]:
        return [(None, np.empty(0, int))]

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.levels, dtype=object)


@dataclass(frozen=True, eq=False)
class Lookup(Levels):
    """A nominal column: each level stands for a row of `table`.

    Attributes:
        table: A row per level, then one for a missing value, then one for an unseen level.
        learned: Whether the table was computed from the labels.
    """

    table: Floats
    learned: bool
