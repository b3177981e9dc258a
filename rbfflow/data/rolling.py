"""The statistics of each row's past, for events that are sorted by entity and then by time."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.indexers import BaseIndexer

from rbfflow.data.arrays import Bools, Floats, Ints
from rbfflow.data.history import Past


def with_earlier_rows(
    batches: Iterable[pa.RecordBatch], keys: list[str], reach: int
) -> Iterator[tuple["Events", int]]:
    """Yield sorted batches, each behind the rows before it that it can see, and their number."""
    waiting: list[pa.RecordBatch] = []
    known = 0
    for batch in batches:
        waiting.append(batch)
        # With no fewer new rows than old, time stays linear however many rows one entity has.
        if sum(map(len, waiting)) >= 2 * known:
            table = pa.Table.from_batches(waiting)
            yield (events := Events(table, keys)), known
            known = len(table) - int(events.before(reach)[-1])
            waiting = table.slice(len(table) - known).to_batches()
    if sum(map(len, waiting)) > known:
        yield Events(pa.Table.from_batches(waiting), keys), known


class Events:
    """Rows in the order of some key columns and then of `t`, their time in whole ticks.

    The column `label` is 1 for the positive class, 0 for any other, and missing if unknown.
    """

    def __init__(self, table: pa.Table, keys: list[str]) -> None:
        self.columns: Mapping[str, Any] = {n: table[n].to_numpy() for n in table.column_names}
        self.times = self.columns["t"]
        starts = np.any([self.columns[key][1:] != self.columns[key][:-1] for key in keys], axis=0)
        self._moments, self._ranks = np.unique(self.times, return_inverse=True)
        # One ascending number for the keys and the time, so that one search serves all entities.
        self._bases = np.append(0, starts.cumsum()) * len(self._moments)
        self._places, self._before = self._bases + self._ranks, dict[int, Ints]()

    def before(self, delay: int) -> Ints:
        """Return, for each row, where its entity's rows stop being over `delay` ticks earlier."""
        if delay not in self._before:
            ranks = np.searchsorted(self._moments, self._moments - delay)
            self._before[delay] = np.searchsorted(self._places, self._bases + ranks[self._ranks])
        return self._before[delay]

    def statistic(self, past: Past, column: str | None, window: int, delay: int) -> Floats:
        """Compute a statistic of the ticks from t - delay - window until just before t - delay."""
        # The one place where a row meets others.
        start, end = self.before(delay + window), self.before(delay)
        label, values = self.columns["label"], self.columns[column or "t"]
        counted = {"labeled": label >= 0, "positive": label == 1, "negative": label == 0}
        is_filled = values != 0 if past.statistic == "distinct" else ~np.isnan(values)
        seen = is_filled & counted.get(past.among, True)
        if past.statistic in ("sum", "mean", "std", "min", "max"):
            rolling = pd.Series(np.where(seen, values, np.nan)).rolling(
                _Bounds(start=start, end=end), 1
            )
            return getattr(rolling, past.statistic)().to_numpy()
        start, end = _counts(seen)[[start, end]]
        if past.statistic == "count":
            return (end - start).astype(np.float64)
        if past.statistic == "distinct":
            return _distinct(values[seen], start, end)
        if past.statistic == "rate":
            positives = _counts(label[seen] == 1)
            found = (positives[end] - positives[start]) / (end - start).clip(1)
        elif past.statistic == "since":
            found = self.times - np.append(0, self.times[seen])[end]
        else:
            tied = pd.Series(values[seen]).groupby(self._places[seen]).transform("mean")
            found = np.append(0, tied)[end]
        return np.where(end > start, found, np.nan)


class _Bounds(BaseIndexer):
    """Hands pandas each row's window as the positions `start` and `end`."""

    def get_window_bounds(
        self,
        num_values: int = 0,
        min_periods: int | None = None,
        center: bool | None = None,
        closed: str | None = None,
        step: int | None = None,
    ) -> tuple[Ints, Ints]:
        return self.start, self.end


def _counts(marked: Bools) -> Ints:
    """Count the marked rows before each position, and in all."""
    return np.append(0, marked.cumsum())


def _distinct(values: Ints, start: Ints, end: Ints) -> Floats:
    """Count the distinct values in windows that only move forward."""
    places = np.arange(len(values))
    previous = pd.Series(places).groupby(values).shift(fill_value=-1).to_numpy()
    # A value counts in the windows that hold it, and not its previous occurrence.
    first = np.maximum(
        np.searchsorted(end, places, "right"), np.searchsorted(start, previous, "right")
    )
    stop = np.maximum(first, np.searchsorted(start, places, "right"))
    changes = np.bincount(first, None, len(end) + 1) - np.bincount(stop, None, len(end) + 1)
    return changes.cumsum()[:-1].astype(np.float64)
