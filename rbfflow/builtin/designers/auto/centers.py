"""Centers that give no row away: the means of disjoint groups of near rows."""

from itertools import chain

import numpy as np

from rbfflow.plugin import Floats, Ints, Rows, balanced_sample, equal_shares

GROUP_ROWS = 5
_POOL_ROWS = 4_000
_BLOCK_SEEDS = 32


class Centers:
    """Forms groups of five distinct rows as they are asked for, and hands out their means.

    A row is in one group at most, for good: the means of overlapping groups could be solved for
    the rows. So all the networks of a model must draw from one instance.

    A group may mix classes. The mean of rows of one class would carry their label, and give it
    back to each of them when it is left out.

    Args:
        most: The most centers that will be drawn at once.

    Attributes:
        pool: The rows that can be grouped: a balanced sample of the given ones, without copies.
    """

    def __init__(self, rows: Rows, most: int, rng: np.random.Generator) -> None:
        drawn = balanced_sample(rows.y, max(_POOL_ROWS, GROUP_ROWS * most), rng)
        # A row that occurs in several classes is kept for the rarest.
        drawn = drawn[np.argsort(rows.counts[rows.y[drawn]], kind="stable")]
        self.pool = rows.take(drawn[_first_copies(rows.X[drawn])])
        self._group_of = np.full(len(self.pool), -1)
        self._groups: list[Ints] = []
        self._rng = rng

    def draw(self, size: int, odds: Floats | float = 1, stretch: Floats | float = 1) -> Floats:
        """Draw up to `size` rows, equally among the classes, and return their groups' means.

        A group that is drawn again gives a random point around its mean. Such points know of the
        rows only each feature's spread within all the groups.

        Args:
            odds: How likely each row of the pool is to be drawn, beside its weight.
            stretch: What each feature counts for in the distances that form new groups.
        """
        pool = self.pool
        order = np.argsort(self._rng.exponential(size=len(pool)) / (odds * pool.weights))
        shares = equal_shares(size, pool.counts)
        seeds = [order[pool.y[order] == k][: shares[k]] for k in np.argsort(pool.counts)]
        drawn = self._groups_of(np.concatenate(seeds), (pool.X * stretch).astype(np.float32))
        groups = pool.X[np.array(self._groups)]
        spreads = np.tile(np.sqrt(groups.var(axis=1).mean(axis=0)), (len(drawn), 1))
        spreads[np.unique(drawn, return_index=True)[1]] = 0
        return self._rng.normal(groups.mean(axis=1)[drawn], spreads)

    def _groups_of(self, seeds: Ints, X: Floats) -> Ints:
        """Return each seed's group, formed of its nearest free rows if it has none yet."""
        size, group_of = min(GROUP_ROWS, len(X)), self._group_of
        # Half the squared distance to a seed is this less X·seed, but for a constant.
        halves = np.einsum("ij,ij->i", X, X) / 2
        free_halves, drawn = np.where(group_of < 0, halves, np.inf), np.empty(len(seeds), int)
        blocks = np.array_split(seeds, 1 + len(seeds) // _BLOCK_SEEDS)
        products = chain.from_iterable(X[block] @ X.T for block in blocks)
        for place, (seed, along) in enumerate(zip(seeds, products, strict=True)):
            if group_of[seed] < 0 and size * (len(self._groups) + 1) <= len(X):
                group = (free_halves - along).argpartition(size - 1)[:size]
                group_of[group], free_halves[group] = len(self._groups), np.inf
                self._groups.append(group)
            if group_of[seed] < 0:
                # The last few rows are in no group, and stand for that of their nearest row.
                seed = np.where(group_of < 0, np.inf, halves - along).argmin()
            drawn[place] = group_of[seed]
        return drawn


def _first_copies(X: Floats) -> Ints:
    """Return the position of each distinct row's first occurrence."""
    # Unlike a matrix product, this rounds equal rows alike.
    keys = np.einsum("ij,j->i", X, np.random.default_rng(0).uniform(1, 2, X.shape[1]))
    return np.unique(keys, return_index=True)[1]
