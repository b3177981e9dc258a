"""A stratified sample of a stream of rows, in bounded memory."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Ints
from rbfflow.data.sampling import equal_shares
from rbfflow.io.locations import joined

_MAX_PIECES = 256


@dataclass(eq=False)
class Reservoir:
    """Keeps each stratum's rows of the smallest random keys. Small strata are kept whole.

    Each row comes with a ticket, which holds its `stratum`, `key` and `weight`. What is kept
    depends on the tickets alone, so rows may come in any order, and reservoirs may be merged.

    Attributes:
        size: The rows to keep.
        cutoffs: For each stratum that has lost rows, the largest key that can still be kept.
    """

    size: int
    cutoffs: dict[int, float] = field(default_factory=dict)
    counts: Counter[int] = field(default_factory=Counter)
    weights: defaultdict[int, float] = field(default_factory=lambda: defaultdict(float))
    _rows: list[pd.DataFrame] = field(default_factory=list)
    _tickets: list[pd.DataFrame] = field(default_factory=list)

    def add(self, tickets: pd.DataFrame, rows: Callable[[Ints], pd.DataFrame]) -> None:
        """`rows` is asked only for those that may be kept, by their tickets' index."""
        codes, strata = pd.factorize(tickets["stratum"].to_numpy())
        counts, weights = np.bincount(codes), np.bincount(codes, tickets["weight"])
        for stratum, count, weight in zip(strata.tolist(), counts.tolist(), weights, strict=True):
            self.counts[stratum] += count
            self.weights[stratum] += weight
        cutoffs = np.array([self.cutoffs.get(stratum, 1.0) for stratum in strata.tolist()])
        entering = tickets.take(np.flatnonzero(tickets["key"].to_numpy() <= cutoffs[codes]))
        self._hold([rows(entering.index.to_numpy())], [entering])

    def merge(self, other: "Reservoir") -> None:
        self.counts.update(other.counts)
        for stratum, weight in other.weights.items():
            self.weights[stratum] += weight
        self._hold(other._rows, other._tickets)

    def drawn(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The rows and their tickets, on which `stands_for` and `weight` sum to their stratum's."""
        self._thin()
        rows, [tickets] = joined(self._rows), self._tickets
        strata = tickets["stratum"]
        kept = tickets["weight"].groupby(strata)
        return rows, tickets.assign(
            stands_for=strata.map(dict(self.counts)) / kept.transform("size"),
            weight=tickets["weight"] * strata.map(dict(self.weights)) / kept.transform("sum"),
        )

    def _hold(self, rows: list[pd.DataFrame], tickets: list[pd.DataFrame]) -> None:
        self._rows += rows
        self._tickets += tickets
        if len(self._rows) > _MAX_PIECES:
            self._rows, self._tickets = [joined(self._rows)], [pd.concat(self._tickets)]
        if sum(map(len, self._tickets)) > 2 * self.size:
            self._thin()

    def _thin(self) -> None:
        tickets = pd.concat(self._tickets, ignore_index=True)
        keys, kept = tickets["key"].to_numpy(), np.ones(len(tickets), dtype=bool)
        most = self._most_of_a_stratum()
        for stratum, places in tickets.groupby("stratum").indices.items():
            if len(places) > most:
                self.cutoffs[int(stratum)] = cutoff = np.partition(keys[places], most - 1)[most - 1]
                kept[places] = keys[places] <= cutoff
        ends = np.cumsum([len(rows) for rows in self._rows])
        # Piece by piece, so that the rows are never held twice.
        for index, among in enumerate(np.split(kept, ends[:-1])):
            self._rows[index] = self._rows[index].take(np.flatnonzero(among))
        self._tickets = [tickets[kept].reset_index(drop=True)]

    def _most_of_a_stratum(self) -> int:
        """It only falls as rows come, so no row that was let go is wanted later."""
        counts: Ints = np.array([*self.counts.values()], np.int64)
        if counts.sum() <= self.size:
            return self.size
        shares = equal_shares(self.size, counts)
        return max(int(shares[shares < counts].min()), 1)
