"""A random sample of a stream of rows, stratified or not, in bounded memory."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Bools, Ints
from rbfflow.data.frames import join_frames
from rbfflow.data.sampling import equal_shares

_MAX_PIECES = 256


@dataclass(eq=False)
class Reservoir:
    """Keeps the rows with the smallest random keys, equally many of each stratum.

    A stratum that cannot fill its share is kept whole. What is kept depends on the keys alone, so
    rows may come in any order and in any batches, and reservoirs may be merged.

    Attributes:
        size: The number of rows to keep.
        cutoffs: For each stratum that has lost rows, the largest key that can still be kept.

    Examples:
        >>> batch = pd.DataFrame({"town": ["Bonn", "Graz", "Lyon"]})
        >>> reservoir = Reservoir(2)
        >>> reservoir.add(pd.DataFrame({"key": [0.4, 0.9, 0.1]}), batch.take)
        >>> rows, tickets = reservoir.drawn()
        >>> rows["town"].tolist(), tickets["stands_for"].tolist()
        (['Bonn', 'Lyon'], [1.5, 1.5])
    """

    size: int
    cutoffs: dict[int, float] = field(default_factory=dict)
    _counts: Counter[int] = field(default_factory=Counter)
    _weights: defaultdict[int, float] = field(default_factory=lambda: defaultdict(float))
    _rows: list[pd.DataFrame] = field(default_factory=list)
    _tickets: list[pd.DataFrame] = field(default_factory=list)

    def add(self, tickets: pd.DataFrame, take: Callable[[Ints], pd.DataFrame]) -> None:
        """Offer a batch of rows.

        Args:
            tickets: For each row, a random `key` between 0 and 1 and, if wanted, its `stratum`
                and `weight`. Any other columns come back from `drawn`.
            take: Returns the rows for some of the tickets' index. It is asked for no more rows
                than the reservoir holds, and not at all if none of the batch is kept.
        """
        tickets = tickets.assign(
            stratum=tickets.get("stratum", 0), weight=tickets.get("weight", 1.0)
        )
        for stratum, weights in tickets.groupby("stratum")["weight"]:
            self._counts[int(stratum)] += len(weights)
            self._weights[int(stratum)] += weights.sum()
        entering = tickets[self._within_share(tickets)]
        if len(entering):
            self._hold([take(entering.index.to_numpy())], [entering])

    def shrink(self, size: int) -> None:
        """Keep no more than `size` rows from now on. It is as if that had always been the size."""
        self.size = min(self.size, size)

    def merge(self, other: "Reservoir") -> None:
        """Add all that another reservoir was offered."""
        self.shrink(other.size)
        self._counts.update(other._counts)
        for stratum, weight in other._weights.items():
            self._weights[stratum] += weight
        self._hold(other._rows, other._tickets)

    def drawn(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the kept rows and their tickets, in the order in which they were added.

        The tickets gain `stands_for`. It and `weight` sum to each stratum's totals over all the
        rows that were offered, of which there must be at least one.
        """
        self._thin()
        rows, [tickets] = join_frames(self._rows), self._tickets
        strata = tickets["stratum"]
        kept = tickets["weight"].groupby(strata)
        return rows, tickets.assign(
            stands_for=strata.map(dict(self._counts)) / kept.transform("size"),
            weight=tickets["weight"] * strata.map(dict(self._weights)) / kept.transform("sum"),
        )

    def _hold(self, rows: list[pd.DataFrame], tickets: list[pd.DataFrame]) -> None:
        self._rows += rows
        self._tickets += tickets
        if len(self._rows) > _MAX_PIECES:
            self._rows, self._tickets = [join_frames(self._rows)], [pd.concat(self._tickets)]
        if sum(map(len, self._tickets)) > 2 * self.size:
            self._thin()

    def _thin(self) -> None:
        """Drop the rows that have been pushed out of their stratum's share."""
        tickets = pd.concat(self._tickets, ignore_index=True)
        kept = self._within_share(tickets)
        ends = np.cumsum([len(rows) for rows in self._rows])
        # Piece by piece, so that the rows are never held twice.
        for index, among in enumerate(np.split(kept, ends[:-1])):
            self._rows[index] = self._rows[index].take(np.flatnonzero(among))
        self._tickets = [tickets[kept].reset_index(drop=True)]

    def _within_share(self, tickets: pd.DataFrame) -> Bools:
        """Lower the cutoffs as far as these tickets allow, and return which of them can stay."""
        keys, kept = tickets["key"].to_numpy(), np.ones(len(tickets), dtype=bool)
        share = self._share()
        for stratum, places in tickets.groupby("stratum").indices.items():
            cutoff = self.cutoffs.get(int(stratum), 1.0)
            if len(places) > share:
                cutoff = min(cutoff, np.partition(keys[places], share - 1)[share - 1])
                self.cutoffs[int(stratum)] = cutoff
            kept[places] = keys[places] <= cutoff
        return kept

    def _share(self) -> int:
        """Return the most rows that a stratum may keep. It never rises, so no drop is regretted."""
        counts: Ints = np.array([*self._counts.values()], np.int64)
        if counts.sum() <= self.size:
            return self.size
        shares = equal_shares(self.size, counts)
        return max(int(shares[shares < counts].min()), 1)
