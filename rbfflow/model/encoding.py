"""A fitted encoding: from typed feature columns to finite numbers."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rbfflow.data.arrays import Floats
from rbfflow.data.schema import Features, Kind, names_of
from rbfflow.model.terms import Calendar, Crossing, Interval, Lookup, Scaling
from rbfflow.model.text import Vocabulary

_BLOCK_CELLS = 1 << 16

# Each names its `inputs`, and its `transform` gives `width` columns.
Term = Calendar | Interval | Crossing | Vocabulary


@dataclass(frozen=True, eq=False)
class Encoding:
    """A map from features to a matrix of numbers.

    Its columns are the numeric features, their missing-value flags, each nominal feature's, and
    then each term's.

    Attributes:
        limits: Of shape (2, width): each column's least and greatest value in training, to which
            later values are clipped. Beyond them every unit fades, whatever the trend was. So a
            number past training's range counts as its edge, and a constant column is ignored.
            None in formats 1 and 2.
    """

    scaling: Scaling
    lookups: tuple[Lookup, ...]
    terms: tuple[Term, ...] = ()
    limits: Floats | None = None

    @property
    def spans(self) -> list[slice]:
        """The encoded columns of each nominal feature."""
        return self._blocks[1 : 1 + len(self.lookups)]

    @property
    def term_spans(self) -> list[slice]:
        return self._blocks[1 + len(self.lookups) :]

    @property
    def width(self) -> int:
        return self._blocks[-1].stop

    @property
    def horizons(self) -> dict[int, float]:
        """The encoded columns that are positions in time, each with its upper bound."""
        terms = zip(self.terms, self.term_spans, strict=True)
        dates = [(term.scaling, span.start) for term, span in terms if isinstance(term, Calendar)]
        return {
            start + int(column): float(scaling.scaled(scaling.bounds[1:])[0, column])
            for scaling, start in [(self.scaling, 0), *dates]
            if scaling.bounds is not None
            for column in np.flatnonzero(np.isfinite(scaling.bounds[1]))
        }

    def inputs(self, kinds: Mapping[str, Kind]) -> tuple[tuple[str, ...], ...]:
        """Name the features that each encoded column is computed from."""
        numeric: list[tuple[str, ...]] = [(name,) for name in names_of(kinds, "numeric")]
        inputs = numeric + [numeric[j] for j in self.scaling.flagged]
        for name, span in zip(names_of(kinds, "nominal"), self.spans, strict=True):
            inputs += [(name,)] * (span.stop - span.start)
        return (*inputs, *(term.inputs for term in self.terms for _ in range(term.width)))

    def transform(self, features: Features) -> Floats:
        """Encode the rows as the network takes them, in a matrix of shape (rows, width)."""
        return self.clip(self.transform_unclipped(features))

    def clip(self, X: Floats) -> Floats:
        """Clip encoded rows to training's range, in place, and return them."""
        if self.limits is None:
            return X
        # With bounds that are arrays, this is twice as fast as numpy's `clip`.
        return np.minimum(np.maximum(X, self.limits[0], out=X), self.limits[1], out=X)

    def transform_unclipped(self, features: Features) -> Floats:
        """Encode the rows without `limits`, which shows how far from training's they lie."""
        X = self.transform_columns(features)
        for term, span in zip(self.terms, self.term_spans, strict=True):
            X[:, span] = term.transform(features)
        return X

    def transform_columns(self, features: Features) -> Floats:
        """Encode the numeric and nominal features, and leave the terms' columns unfilled."""
        X = np.empty((len(features), self.width))
        # Scaling takes several passes, so it goes by blocks that stay in the processor's cache.
        step = max(1, _BLOCK_CELLS // self.width)
        for start in range(0, len(X), step):
            block = slice(start, start + step)
            self.scaling.transform(features.numeric[block], X[block, : self.scaling.width])
        for lookup, span, column in zip(self.lookups, self.spans, features.nominal, strict=True):
            X[:, span] = lookup.table[lookup.codes(column)]
        return X

    @cached_property
    def _blocks(self) -> list[slice]:
        widths = [self.scaling.width, *(lookup.table.shape[1] for lookup in self.lookups)]
        ends = np.cumsum([*widths, *(term.width for term in self.terms)]).tolist()
        return [slice(*pair) for pair in zip([0, *ends], ends, strict=False)]
