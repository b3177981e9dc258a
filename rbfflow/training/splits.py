"""How rows depend on each other, and the folds that respect it: stratified, grouped or by time."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from rbfflow.data.arrays import Bools, Floats, Ints
from rbfflow.data.dates import as_seconds
from rbfflow.data.errors import InputError
from rbfflow.data.history import parse_length

# Intervals for a next period come from the spread among this many earlier ones.
PERIODS = 5
_INNER_FOLDS = 5
# StratifiedGroupKFold takes a Python step per group, so many groups are first dealt into lots.
_MAX_LOTS = 100
# Folds that look ahead score the rows after this share, and skip a share before each stretch. So a
# scored row is as far from training as in a next period of half the table's length.
_FIRST_AHEAD, _SKIPPED = 0.4, 0.2
# With time and groups, a group that lasts is scored in one of this many folds.
_TURNS = 3


@dataclass(frozen=True, eq=False)
class Fold:
    """The positions of the rows to train on, and of those to score."""

    train: Ints
    held_out: Ints


@dataclass(frozen=True, eq=False)
class Dependence:
    """What ties rows together, so that every split, encoding and interval must respect it.

    Attributes:
        groups: Rows of one group are never on both sides.
        times: Held-out rows come after the training rows, by more than `gap`.
        copies: A row and its copies share a code. Only the first is trained on or scored.
        looks_ahead: Whether folds skip some rows after their training's. A model is used long after
            its last row, and what it knew of that moment fades.
        fading: The features that name entities whose spells outlast the table. Folds cannot show
            how soon what is known of one fades, so they score it as if it were new.
        time: The name of the column of times, if it has one.
        group: The name of the column of groups, if it has one.
        was_guessed: Whether any of this was found from the table.
        reason: What was chosen and why, in a line for the user.
    """

    groups: Ints | None = None
    times: Floats | None = None
    gap: float = 0.0
    copies: Ints | None = None
    looks_ahead: bool = False
    fading: tuple[str, ...] = ()
    time: str | None = None
    group: str | None = None
    was_guessed: bool = False
    reason: str = ""

    @classmethod
    def of(cls, groups: Any = None, times: Any = None, gap: float | str = 0) -> "Dependence":
        """Read columns as users have them. With dates, `gap` is a duration such as "7d"."""
        found = cls()
        if groups is not None:
            codes = pd.factorize(groups := pd.Series(groups), use_na_sentinel=False)[0]
            found = cls(codes, group=_name(groups))
        if times is None:
            if gap:
                raise InputError("A gap lies between times. Name the time column too, with --time.")
            return found
        times = pd.Series(times)
        if times.isna().any() or times.dtype.kind not in "Mfiu":
            raise InputError("Times must be numbers or dates, with none missing.")
        gap = parse_length(gap, times.dtype.kind == "M", "gap")
        return replace(found, times=as_seconds(times), gap=gap, time=_name(times))

    @property
    def independent(self) -> bool:
        """Whether any random split of the original rows is honest."""
        return self.groups is None and self.times is None

    @property
    def columns(self) -> dict[str, str | None]:
        """The names of the columns that folds follow."""
        return {"time": self.time, "group": self.group}

    def as_scored(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return typed features as folds score them: with new names for the `fading` entities."""
        names = table.columns.intersection(self.fading)
        return table.assign(**{n: table[n].cat.rename_categories("{} (new)".format) for n in names})

    def originals(self, rows: int) -> Ints:
        """Return the positions, among all `rows`, of those that are no copy of an earlier one."""
        if self.copies is None:
            return np.arange(rows)
        return np.flatnonzero(~pd.Series(self.copies).duplicated())

    def take(self, index: Ints) -> "Dependence":
        arrays = {name: getattr(self, name) for name in ("groups", "times", "copies")}
        return replace(self, **{name: a[index] for name, a in arrays.items() if a is not None})


def k_folds(
    y: Ints, dependence: Dependence, folds: int, rng: np.random.RandomState, unscored: float = 0.0
) -> list[Fold]:
    """Make up to `folds` folds; fewer where the rows do not allow that many.

    Args:
        unscored: In time order, the share of the rows, the earliest, that no fold may hold out.
    """
    if dependence.copies is not None:
        return _of_originals(
            y, dependence, partial(k_folds, folds=folds, rng=rng, unscored=unscored)
        )
    if dependence.times is not None:
        first = max(_FIRST_AHEAD if dependence.looks_ahead else 1 / (folds + 1), unscored)
        skipped = _SKIPPED if dependence.looks_ahead else 0.0
        return _forward(dependence, np.linspace(first, 1, folds + 1)[:-1], skipped, rng)
    # A class of one row is never held out, since nothing could be learned of it without that row.
    alone = np.bincount(y)[y] == 1
    parts = _parts(y, dependence.groups, folds, rng)
    return [_fold(~held_out, held_out) for part in parts if (held_out := part & ~alone).any()]


def holdout(
    y: Ints, dependence: Dependence, share: float, rng: np.random.RandomState
) -> list[Fold]:
    """Make one fold that holds out `share` of each class, of the groups, or of the latest rows."""
    if dependence.copies is not None:
        return _of_originals(y, dependence, partial(holdout, share=share, rng=rng))
    if dependence.times is not None:
        skipped = max(_SKIPPED - share / 2, 0) if dependence.looks_ahead else 0.0
        return _forward(dependence, np.array([1 - share]), skipped, rng)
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


def inner_splits(y: Ints, dependence: Dependence, seed: int, single: bool = False) -> list[Fold]:
    """Make folds for tuning that each train on every class; with `single`, only one.

    Held-out rows come in the order of their times or groups, so that neighbors among their scores
    are of one period or one group.
    """
    rng, classes = np.random.RandomState(seed), len(np.unique(y))
    if single:
        folds = holdout(y, dependence, 2 * _SKIPPED, rng)
    else:
        folds = k_folds(y, dependence, _INNER_FOLDS, rng)
    folds = [fold for fold in folds if np.count_nonzero(np.bincount(y[fold.train])) == classes]
    if (key := dependence.groups if dependence.times is None else dependence.times) is None:
        return folds
    return [Fold(f.train, f.held_out[np.argsort(key[f.held_out], kind="stable")]) for f in folds]


def partition(y: Ints, dependence: Dependence, seed: int) -> list[Fold]:
    """Make folds that hold out every row once, away from its group or its stretch of time.

    Unlike folds for scoring, these may train on later rows, or the earliest would have no fold.
    """
    parts: Iterable[Bools] = _parts(y, dependence.groups, _INNER_FOLDS, np.random.RandomState(seed))
    if dependence.groups is None and dependence.times is not None:
        periods = stretches(dependence.times, _INNER_FOLDS)
        if periods.any():
            parts = (periods == period for period in range(periods.max() + 1))
    return [_fold(~part, part) for part in parts]


def stretches(times: Floats, count: int) -> Ints:
    """Number up to `count` stretches of time, of about equally many rows, from the earliest."""
    edges = np.unique(np.quantile(times, np.arange(count) / count, method="higher"))
    return np.searchsorted(edges, times, side="right") - 1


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


def _of_originals(
    y: Ints, dependence: Dependence, split: Callable[[Ints, Dependence], list[Fold]]
) -> list[Fold]:
    """Split the rows that are no copies, and leave the others out."""
    rows = dependence.originals(len(y))
    folds = split(y[rows], replace(dependence.take(rows), copies=None))
    return [Fold(rows[fold.train], rows[fold.held_out]) for fold in folds]


def _forward(
    dependence: Dependence, shares: Floats, skipped: float, rng: np.random.RandomState
) -> list[Fold]:
    """Make folds that each hold out a stretch of time. Rows of one moment stay together.

    Args:
        shares: The share of the rows that lies before each stretch.
        skipped: The share of the rows, just before a stretch, that its fold does not train on.
    """
    times, groups = dependence.times, dependence.groups
    assert times is not None
    starts, first = np.unique(np.quantile(times, shares, method="higher"), return_index=True)
    limits = np.quantile(times, shares[first] - skipped, method="higher")
    lots = None if groups is None else rng.permutation(groups.max() + 1)[groups] % _TURNS
    folds = []
    for turn, (start, end) in enumerate(pairwise([*starts, np.inf])):
        train: Bools = times < min(limits[turn], start - dependence.gap)
        held_out: Bools = (times >= start) & (times < end)
        if groups is not None:
            # A group with rows on both sides gives up those of one side.
            is_shared = np.isin(groups, np.intersect1d(groups[train], groups[held_out]))
            is_scored: Any = lots == turn % _TURNS
            train, held_out = train & ~(is_shared & is_scored), held_out & ~(is_shared & ~is_scored)
        if train.any() and held_out.any():
            folds.append(_fold(train, held_out))
    return folds


def _name(column: pd.Series) -> str | None:
    return None if column.name is None else str(column.name)


def _fold(train: Bools, held_out: Bools) -> Fold:
    return Fold(np.flatnonzero(train), np.flatnonzero(held_out))
