"""Rows, centers and widths that several designers start from."""

import numpy as np
from scipy.spatial.distance import pdist

from rbfflow.plugin import Floats, Ints, Rows, balanced_sample, note

# Mean distances are taken among at most this many points, as their cost is quadratic.
_MAX_POINTS = 2000

# A width under this share of the average one is rounding error, and no real spread.
NEGLIGIBLE = 1e-6

# A shorter length counts as none, since dividing by its square comes too near to overflow.
SHORTEST = 1e-100


def average_width(centers: Floats, X: Floats) -> float:
    """Return half the mean distance between the centers; between rows, if the centers coincide."""
    for points in (centers, X):
        distances = pdist(points[:: 1 + len(points) // _MAX_POINTS])
        if (distances > SHORTEST).any():
            return float(distances.mean() / 2)
    return 1.0


def distinct_rows(X: Floats, most: int, rng: np.random.Generator) -> Ints:
    """Draw up to `most` random rows that all differ, reading only as many as that takes."""
    size = most
    while True:
        size = min(4 * size, len(X))
        drawn = rng.choice(len(X), size, replace=False)
        first = np.unique(X[drawn], axis=0, return_index=True)[1]
        if len(first) >= most or size == len(X):
            return drawn[np.sort(first)[:most]]


def within_limit(rows: Rows, sample: int, designer: str, rng: np.random.Generator) -> Rows:
    """Return the rows, or with a note a balanced sample if they exceed the option `sample`."""
    if len(rows) <= sample:
        return rows
    note(
        f"The designer {designer!r} chose its units on a sample of {sample:,} rows, drawn equally "
        "from the classes where possible. Its option `sample` sets that limit."
    )
    return rows.take(balanced_sample(rows.y, sample, rng))
