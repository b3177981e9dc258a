"""Folds: stratified, grouped or in time order."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from rbfflow.data.arrays import Bools, Floats, Ints
from rbfflow.data.dates import as_seconds
from rbfflow.data.errors import InputError

_INNER_FOLDS = 5
# StratifiedGroupKFold takes a Python step per group, so many groups are first dealt into lots.
_MAX_LOTS = 500


@dataclass(frozen=True, eq=False)
class Fold:
    """The positions of the rows to train on, and of those to score."""

    train: Ints
    held_out: Ints


@dataclass(frozen=True, eq=False)
class Dependence:
    """What ties rows together, so that a split must respect it.

    Attributes:
        groups: Rows of one group are never on both sides.
        times: Held-out rows come after the training rows, by more than `gap`.
    """

    groups: Ints | None = None
    times: Floats | None = None
    gap: float = 0.0

    @classmethod
    def of(cls, groups: Any = None, times: Any = None, gap: float | str = 0) -> "Dependence":
        """Read columns as users have them. With dates, `gap` is a duration such as "7d"."""
        if groups is not None and times is not None:
            raise InputError("Folds follow either groups or time. Give one of the two.")
        if times is None:
            if gap:
                raise InputError("A gap lies between times. Name the time column too.")
            if groups is None:
                return cls()
            return cls(pd.factorize(pd.Series(groups), use_na_sentinel=False)[0])
        times = pd.Series(times)
        if times.isna().any() or times.dtype.kind not in "Mfiu":
            raise InputError("Times must be numbers or dates, with none missing.")
        return cls(None, as_seconds(times), _gap(gap, dated=times.dtype.kind == "M"))

    @property
    def independent(self) -> bool:
        return self.groups is None and self.times is None

    def take(self, index: Ints) -> "Dependence":
        groups = None if self.groups is None else self.groups[index]
        return Dependence(groups, None if self.times is None else self.times[index], self.gap)


def k_folds(y: Ints, dependence: Dependence, folds: int, rng: np.random.RandomState) -> list[Fold]:
    """Make up to `folds` folds; fewer where the rows do not allow that many."""
    if dependence.times is not None:
        return _forward(dependence, np.arange(1, folds + 1) / (folds + 1))
    # A class of one row is never held out, since nothing could be learned of it without that row.
    alone = np.bincount(y)[y] == 1
    parts = _parts(y, dependence.groups, folds, rng)
    return [_fold(~held_out, held_out) for part in parts if (held_out := part & ~alone).any()]


def holdout(
    y: Ints, dependence: Dependence, share: float, rng: np.random.RandomState
) -> list[Fold]:
    """Make one fold that holds out `share` of each class, of the groups, or of the latest rows."""
    if dependence.times is not None:
        return _forward(dependence, np.array([1 - share]))
    held_out = np.zeros(len(y), dtype=bool)
    if dependence.groups is None:
        for label in np.unique(y):
            rows = rng.permutation(np.flatnonzero(y == label))
            held_out[rows[: min(max(1, round(share * len(rows))), len(rows) - 1)]] = True
    else:
        # Groups are stratified by the rarest class that each holds.
        groups = pd.factorize(dependence.groups)[0]
        rarity = np.argsort(np.argsort(np.bincount(y)))
        strata = pd.Series(rarity[y]).groupby(groups).min().to_numpy()
        for fold in holdout(strata, Dependence(), share, rng):
            held_out = np.isin(groups, fold.held_out)
    return [_fold(~held_out, held_out)] if held_out.any() else []


def inner_splits(y: Ints, dependence: Dependence, seed: int, every: bool = False) -> list[Fold]:
    """Make folds for tuning that each train on every class; with `every`, a full partition."""
    rng = np.random.RandomState(seed)
    if every:
        return [_fold(~part, part) for part in _parts(y, dependence.groups, _INNER_FOLDS, rng)]
    classes = len(np.unique(y))
    folds = k_folds(y, dependence, _INNER_FOLDS, rng)
    return [fold for fold in folds if np.count_nonzero(np.bincount(y[fold.train])) == classes]


def _parts(y: Ints, groups: Ints | None, folds: int, rng: np.random.RandomState) -> Iterator[Bools]:
    """Yield the held-out rows of stratified folds, as masks, keeping each group together."""
    folds = min(folds, np.bincount(y).max())
    if groups is not None:
        groups, distinct = pd.factorize(groups)
        groups = rng.permutation(len(distinct))[groups] % max(_MAX_LOTS, folds)
        folds = min(folds, len(distinct))
    if folds < 2:
        return
    kind = StratifiedKFold if groups is None else StratifiedGroupKFold
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        splits = list(kind(folds, shuffle=True, random_state=rng).split(y, y, groups))
    for _, rows in splits:
        if 0 < len(rows) < len(y):
            yield np.bincount(rows, minlength=len(y)).astype(bool)


def _forward(dependence: Dependence, shares: Floats) -> list[Fold]:
    """Make folds that each hold out a stretch of time. Rows of one moment stay together."""
    times = dependence.times
    assert times is not None
    starts = np.unique(np.quantile(times, shares, method="higher"))
    folds = [
        _fold(times < start - dependence.gap, (times >= start) & (times < end))
        for start, end in zip(starts, [*starts[1:], np.inf], strict=True)
    ]
    return [fold for fold in folds if len(fold.train)]


def _fold(train: Bools, held_out: Bools) -> Fold:
    return Fold(np.flatnonzero(train), np.flatnonzero(held_out))


def _gap(gap: float | str, dated: bool) -> float:
    """Convert a gap to the time column's units, which for dates are seconds."""
    number = pd.to_numeric(gap, errors="coerce")
    if not dated or number == 0:
        length = float(number)
    else:
        # pandas would read a bare number as nanoseconds, and spells days with a capital.
        text = str(gap).replace("d", "D") if str(gap).endswith("d") else str(gap)
        duration = pd.to_timedelta(text, errors="coerce") if np.isnan(number) else pd.NaT
        length = duration.total_seconds()
    if not length >= 0:
        wanted = "a duration such as 7d or 12h" if dated else "a number, in the column's own units"
        raise InputError(f"The gap {gap!r} does not fit the time column. Give {wanted}.")
    return length
