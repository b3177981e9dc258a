"""A fitted encoding: from raw feature columns to finite numbers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Floats, Ints
from rbfflow.model.features import Features

# A value this many spreads out is beyond every unit. The bound keeps its square finite.
_FARTHEST = 1e6
_BLOCK_CELLS = 1 << 16


@dataclass(frozen=True, eq=False)
class Scaling:
    """Numeric columns: (x − center) / scale, through asinh if `tamed`.

    Attributes:
        fill: What stands in for a missing value.
        flagged: The columns that had missing values in training. Each gets a 0/1 column for them.
    """

    center: Floats
    scale: Floats
    fill: Floats
    flagged: Ints
    tamed: bool

    @property
    def width(self) -> int:
        return len(self.center) + len(self.flagged)

    def transform(self, numeric: Floats, out: Floats) -> None:
        """Write the scaled columns, then the flags, into `out`."""
        scaled, missing = out[:, : len(self.center)], np.isnan(numeric)
        filled = np.where(missing, self.fill, numeric) if missing.any() else numeric
        np.subtract(filled, self.center, out=scaled)
        scaled /= self.scale
        if self.tamed:
            # This is asinh to within 1e-15, at three times the speed of numpy's.
            size = np.minimum(np.abs(scaled), 1e150)
            np.copysign(np.log(size + np.sqrt(size * size + 1)), scaled, out=scaled)
        np.clip(scaled, -_FARTHEST, _FARTHEST, out=scaled)
        out[:, len(self.center) :] = missing[:, self.flagged]

    def invert(self, scaled: Floats) -> Floats:
        """The numbers that these scaled ones stand for."""
        return self.center + self.scale * (np.sinh(scaled) if self.tamed else scaled)


@dataclass(frozen=True, eq=False)
class Lookup:
    """A nominal column: each level stands for a row of `table`.

    Attributes:
        table: A row per level, then one for a missing value, then one for an unseen level.
        learned: Whether the table was computed from the labels.
    """

    levels: tuple[str, ...]
    table: Floats
    learned: bool

    def codes(self, column: pd.Categorical) -> Ints:
        """Each cell's row in the table."""
        known = self._index.get_indexer(column.categories)
        known[known < 0] = len(self.levels) + 1
        return np.append(known, len(self.levels))[column.codes]

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.levels, dtype=object)


@dataclass(frozen=True, eq=False)
class Encoding:
    """Encoded columns in order: the numeric ones, their flags, then each nominal's block."""

    scaling: Scaling
    lookups: tuple[Lookup, ...]

    @cached_property
    def spans(self) -> list[slice]:
        """The encoded columns of each nominal feature."""
        spans, start = [], self.scaling.width
        for lookup in self.lookups:
            spans.append(slice(start, start := start + lookup.table.shape[1]))
        return spans

    @property
    def width(self) -> int:
        return self.spans[-1].stop if self.lookups else self.scaling.width

    @property
    def reads_labels(self) -> bool:
        return any(lookup.learned for lookup in self.lookups)

    def transform(self, features: Features) -> Floats:
        X = np.empty((len(features), self.width))
        # Scaling takes several passes, so it goes by blocks that stay in the processor's cache.
        step = max(1, _BLOCK_CELLS // self.width)
        for start in range(0, len(X), step):
            block = slice(start, start + step)
            self.scaling.transform(features.numeric[block], X[block, : self.scaling.width])
        for lookup, span, column in zip(self.lookups, self.spans, features.nominal, strict=True):
            X[:, span] = lookup.table[lookup.codes(column)]
        return X
