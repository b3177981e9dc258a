"""Centers that give no row away: the means of disjoint groups of near rows of one class."""

from dataclasses import replace

import numpy as np

from rbfflow.plugin import Floats, Ints, Rows, balanced_sample, equal_shares

GROUP_ROWS = 5
_POOL_ROWS = 4_000


class Centers:
    """Forms groups of five distinct rows as they are asked for, and hands out their means.

    A row is in one group at most, for good: the means of overlapping groups could be solved for
    the rows. So all the networks of a model must draw from one instance. A class with fewer than
    five distinct rows has a single, smaller group.

    Args:
        most: The most centers that will be drawn at once.

    Attributes:
        pool: The rows that can be grouped: a balanced sample of the given ones, without copies.
        positions: Where the pool's rows are among the given ones.
        group_of: The group of each row of the pool, or −1.
    """

    def __init__(self, rows: Rows, most: int, rng: np.random.Generator) -> None:
        drawn = balanced_sample(rows.y, max(_POOL_ROWS, 2 * GROUP_ROWS * most), rng)
        # A row that occurs in several classes is kept for the rarest.
        drawn = drawn[np.argsort(rows.counts[rows.y[drawn]], kind="stable")]
        self.positions = np.sort(drawn[_first_copies(rows.X[drawn])])
        self.pool = rows.take(self.positions)
        self.group_of = np.full(len(self.pool), -1)
        self._groups: list[Ints] = []
        self._rng = rng

    def draw(self, size: int, odds: Floats | float = 1, stretch: Floats | float = 1) -> Ints:
        """Draw up to `size` groups, as equally among the classes as their counts allow.

        Args:
            odds: How likely each row of the pool is to have its group drawn.
            stretch: What each feature counts for in the distances that form new groups.
        """
        counts = self.pool.counts
        shares = np.minimum(equal_shares(size, counts), np.maximum(counts // GROUP_ROWS, 1))
        order = np.argsort(self._rng.exponential(size=len(self.pool)) / odds)
        y = self.pool.y[order]
        return np.concatenate(
            [self._around(order[y == k], shares[k], stretch) for k in np.flatnonzero(shares)]
        )

    def means(self, groups: Ints) -> Rows:
        """Return a row for each group: its mean, its class, and the sum of its rows' weights."""
        members = [self._groups[group] for group in groups]
        sizes, rows = np.array(list(map(len, members))), np.concatenate(members)
        starts = sizes.cumsum() - sizes
        X = np.add.reduceat(self.pool.X[rows], starts) / sizes[:, None]
        weights = np.add.reduceat(self.pool.weights[rows], starts)
        return Rows(X, self.pool.y[rows[starts]], self.pool.n_classes, sample_weight=weights)

    def scattered(self, size: int, odds: Floats | float = 1, stretch: Floats | float = 1) -> Rows:
        """Draw the means of groups, and where a class runs out of them, points around its means.

        Those points are random, and know of the rows only each feature's spread within groups.
        """
        parts = [means := self.means(self.draw(size, odds, stretch))]
        wanted = equal_shares(size, self.pool.counts) - means.counts
        for k in np.flatnonzero((wanted > 0) & (means.counts > 0)):
            groups = self.pool.X[[rows for rows in self._groups if self.pool.y[rows[0]] == k]]
            spread = np.sqrt(groups.var(axis=1).mean(axis=0))
            around = means.take(np.resize(np.flatnonzero(means.y == k), wanted[k]))
            parts.append(replace(around, X=self._rng.normal(around.X, spread)))
        X, y = np.vstack([part.X for part in parts]), np.concatenate([part.y for part in parts])
        return Rows(X, y, self.pool.n_classes)

    def _around(self, rows: Ints, count: int, stretch: Floats | float) -> list[int]:
        """Return the first `count` groups of one class's rows, forming those not yet formed."""
        X = self.pool.X[rows] * stretch
        size, group_of = min(GROUP_ROWS, len(rows)), self.group_of[rows]
        # Half the squared distance to a seed is this less X·seed, but for a constant.
        halves = np.where(group_of < 0, np.einsum("ij,ij->i", X, X) / 2, np.inf)
        free, found = np.count_nonzero(group_of < 0), dict[int, None]()
        for seed in range(len(rows)):
            if group_of[seed] < 0 and free >= size:
                near = (halves - X @ X[seed]).argpartition(size - 1)[:size]
                group_of[near], halves[near], free = len(self._groups), np.inf, free - size
                self._groups.append(rows[near])
            if group_of[seed] >= 0:
                found[group_of[seed]] = None
            if len(found) == count:
                break
        self.group_of[rows] = group_of
        return list(found)


def _first_copies(X: Floats) -> Ints:
    """Return the position of each distinct row's first occurrence."""
    cells = np.ascontiguousarray(X + 0.0)  # The sum turns −0 into 0.
    return np.unique(cells.view(f"V{cells[0].nbytes}"), return_index=True)[1]
