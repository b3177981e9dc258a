"""The one-feature Gaussians that grown units are products of, and the bins that score them."""

from dataclasses import dataclass

import numpy as np

from rbfflow.builtin.designers.auto import loops
from rbfflow.plugin import Floats, Ints

BINS = 32

# Each bump's center as a quantile of its feature, and its width as a share of the rows.
_CENTERS = np.concatenate([np.linspace(0, 1, count) for count in (2, 5, 9)])
_REACHES = np.repeat([0.5, 0.22, 0.08], (2, 5, 9))
# What each bump's gain counts for. Narrow ones more often look good by chance.
FAVOR = ((2 * _REACHES) ** 0.1).astype(np.float32)

_FARTHEST = 20.0
_NARROWEST = 0.01
_SAMPLE_ROWS = 2_048


@dataclass(frozen=True, eq=False)
class Bumps:
    """A few bumps for each feature, narrow where its values are dense.

    Attributes:
        edges: Of shape (features, BINS − 1). A value's bin is the number of edges below it.
        usual: Each feature's fullest bin.
        centers: Of shape (features, bumps).
        precisions: 1/d², of the same shape.
        values: Each bump in the middle of each bin, of shape (features, bumps, BINS).
    """

    edges: Floats
    usual: Ints
    centers: Floats
    precisions: Floats
    values: Floats

    @classmethod
    def covering(cls, X: Floats) -> "Bumps":
        """For rows in random order, of shape (features, rows)."""
        ordered = np.sort(X[:, :_SAMPLE_ROWS], axis=1)
        ordered[:, 0], ordered[:, -1] = X.min(axis=1), X.max(axis=1)
        edges = _edges(ordered)
        places = (_bins(ordered, edges) + BINS * np.arange(len(X))[:, None]).ravel()
        counts = np.bincount(places, minlength=BINS * len(X)).reshape(-1, BINS)
        sums = np.bincount(places, ordered.ravel(), BINS * len(X)).reshape(-1, BINS)
        centers, widths = _centers_and_widths(ordered)
        gaps = abs((sums / np.maximum(counts, 1))[:, None] - centers[..., None])
        # Among tied values a bump reaches halfway to the next one.
        nearest = gaps.min(axis=2, where=(counts[:, None] > 0) & (gaps > 1e-5), initial=_FARTHEST)
        precisions = np.maximum(widths, nearest / 2).clip(_NARROWEST) ** -2
        values = np.exp(-np.minimum(precisions[..., None] * gaps**2, 18))
        floats = (array.astype(np.float32) for array in (centers, precisions, values))
        return cls(edges, counts.argmax(axis=1), *floats)

    def bins(self, X: Floats) -> Ints:
        """Each value's bin, in the shape of X: (features, rows)."""
        return _bins(X, self.edges)


def _quantiles(ordered: Floats, shares: Floats) -> Floats:
    return ordered.take(np.rint(shares * (ordered.shape[1] - 1)).astype(int), axis=1)


def _edges(ordered: Floats) -> Floats:
    """Quantiles. Of tied ones the first moves just below, so that their value has its own bin."""
    edges = _quantiles(ordered, np.arange(1, BINS) / BINS)
    tied = np.diff(edges, append=np.inf) == 0
    first = tied & (np.diff(edges, prepend=-np.inf) > 0)
    return np.where(first, edges - np.float32(1e-6) * (1 + abs(edges)), edges)


def _bins(X: Floats, edges: Floats) -> Ints:
    loops.digitize(X, edges, bins := np.zeros(X.shape, np.uint8))
    return bins


def _centers_and_widths(ordered: Floats) -> tuple[Floats, Floats]:
    below, middle, above = ((_CENTERS + side * _REACHES).clip(0.01, 0.99) for side in (-1, 0, 1))
    centers = _quantiles(ordered, middle)
    # Where nearly all values are alike, the few others get the widest bump on their side.
    alike = centers[:, 0] == centers[:, 1]
    centers[alike, :2] = ordered[alike][:, [0, -1]]
    spans = _quantiles(ordered, above) - _quantiles(ordered, below)
    return centers, spans * _REACHES / (above - below)
