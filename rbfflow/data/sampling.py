"""Drawing fewer rows without losing the rare ones."""

import numpy as np

from rbfflow.data.arrays import Floats, Ints


def equal_shares(total: int, room: Ints) -> Ints:
    """Split a total equally among groups. What a group has no room for goes to the others.

    Examples:
        >>> equal_shares(100, np.array([500, 4, 60])).tolist()
        [48, 4, 48]
    """
    shares = np.zeros_like(room)
    for served, group in enumerate(np.argsort(room, kind="stable")):
        shares[group] = min((total - shares.sum()) // (len(room) - served), room[group])
    return shares


def balanced_sample(y: Ints, size: int, rng: np.random.Generator) -> Ints:
    """Draw the ascending positions of `size` rows, equally many of each class where possible.

    Every class keeps a row, even if that makes more than `size`.

    Examples:
        >>> y = np.repeat([0, 1], [97, 3])
        >>> np.bincount(y[balanced_sample(y, 10, np.random.default_rng(0))]).tolist()
        [7, 3]
    """
    if len(y) <= size:
        return np.arange(len(y))
    counts = np.bincount(y)
    shares = equal_shares(max(size, int(np.count_nonzero(counts))), counts)
    drawn = [rng.choice(np.flatnonzero(y == k), n, replace=False) for k, n in enumerate(shares)]
    return np.sort(np.concatenate(drawn))


def typical_rows(stands_for: Floats | None) -> Ints | slice:
    """Choose rows of a weighted sample that make a plain random sample of its table.

    Examples:
        >>> rows = typical_rows(np.repeat([1.0, 1e9], [3, 2]))
        >>> rows.tolist()
        [3, 4]
    """
    if stands_for is None:
        return slice(None)
    draws = np.random.default_rng(0).random(len(stands_for))
    return np.flatnonzero(draws * stands_for.max() < stands_for)
