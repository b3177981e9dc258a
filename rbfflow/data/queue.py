"""The review queue: each period's rows by rank, and what so many reviews a day would catch."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Bools, Floats
from rbfflow.data.dates import from_seconds
from rbfflow.data.errors import InputError
from rbfflow.data.frames import find, match, plain
from rbfflow.data.history import Clock

PERIODS = {"hour": "h", "day": "D", "week": "W", "month": "M"}
_CAPACITIES = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1_000, 2_000, 5_000, 10_000)
_MAX_CAPACITIES = 6


@dataclass(frozen=True)
class Capacity:
    """What a team catches if it reviews each day's highest scores.

    Attributes:
        reviews: The cases that it reviews a day.
        caught: The positive cases among them, on the average day.
        recall: Their share of all positive cases.
        precision: Their share of the reviews.
    """

    reviews: int
    caught: float
    recall: float
    precision: float

    @property
    def cells(self) -> list[str]:
        """The figures as text."""
        shares = (f"{share:.0%}" for share in (self.recall, self.precision))
        return [f"{self.reviews:,}", f"{self.caught:,.1f}", *shares]


def periods_of(columns: pd.DataFrame, per: str, clock: Clock | None) -> pd.Series:
    """Return each row's hour, day, week or month, or else its value in the column `per`.

    A week starts on Monday. A row with no time has no period.

    Examples:
        >>> periods_of(pd.DataFrame({"shift": ["early", "late"]}), "shift", None).tolist()
        ['early', 'late']
    """
    names = list(columns.columns)
    is_dated = clock is not None and clock.dates is not None
    if per not in PERIODS or (not is_dated and match([per], names)):
        return plain(columns[find(per, names)])
    if clock is not None:
        cells = plain(columns[find(clock.column, names)])
        with suppress(*() if is_dated else (InputError,)):
            dates = clock.dates or Clock.of(cells).dates
            assert dates is not None
            times = pd.Series(from_seconds(dates.read(cells, strict=True)), columns.index)
            return times.dt.to_period(PERIODS[per]).dt.start_time
    raise InputError(
        f"The model knows no column of dates, so it cannot tell one {per} from the next. Name a "
        "column that does, in place of that word, or train with --time."
    )


def cases_of(scores: Floats, periods: object = 0, entities: object = None) -> pd.DataFrame:
    """Rank rows from the highest score down, and number the cases that they make.

    A case is a period's rows of one entity, or else a single row. Rows that tie keep their order.

    Returns:
        Indexed by position, the codes `period` and `case`, and whether the row `leads` its case.
    """
    rows = np.arange(len(scores))
    table = pd.DataFrame({"period": np.asarray(periods), "entity": rows}, rows)
    if entities is not None:
        codes = pd.factorize(pd.Series(entities))[0]
        table["entity"] = np.where(codes < 0, -1 - rows, codes)
    table["period"] = pd.factorize(table["period"], sort=True, use_na_sentinel=False)[0]
    table["case"] = table.groupby(["period", "entity"], sort=False).ngroup()
    ranked = table.iloc[np.argsort(-scores, kind="stable")]
    return ranked.assign(leads=~ranked["case"].duplicated()).drop(columns="entity")


def judged_cases(
    scores: Floats, hits: Bools, weights: Floats | None, periods: object, entities: object = None
) -> pd.DataFrame:
    """Rank the cases of a review queue. A case is one period's rows of one entity, or else a row.

    Each has its `period`, its highest `score`, its `weight`, and whether any row is a `hit`.

    Examples:
        >>> scores, hits = np.array([0.9, 0.2, 0.5]), np.array([False, True, False])
        >>> judged_cases(scores, hits, None, 0, ["a", "a", "b"])[["score", "hit"]].values.tolist()
        [[0.9, True], [0.5, False]]
    """
    ranked = cases_of(scores, periods, entities)
    hit = np.bincount(ranked["case"], hits[ranked.index]) > 0
    cases = ranked[ranked["leads"]]
    weight = 1.0 if weights is None else weights[cases.index]
    return cases[["period"]].assign(
        score=scores[cases.index], weight=weight, hit=hit[cases["case"]]
    )


def capacities(cases: pd.DataFrame) -> tuple[Capacity, ...]:
    """Measure round numbers of daily reviews on `judged_cases`, up to a fifth of a day's cases."""
    by_day, hits, found = cases.groupby("period")["weight"], cases["hit"].to_numpy(), []
    weights = cases["weight"].to_numpy()
    ahead, positives = by_day.cumsum().to_numpy() - weights, weights[hits].sum()
    sizes = [size for size in _CAPACITIES if positives and size <= by_day.sum().median() / 5]
    # Beyond this, nearly every further review is a false alarm.
    useful = [size for size in sizes if size <= 30 * positives / by_day.ngroups] or sizes[:1]
    for size in useful[-_MAX_CAPACITIES:]:
        reviewed = np.clip(size - ahead, 0, weights)
        caught = float(reviewed[hits].sum())
        shares = float(caught / positives), float(caught / reviewed.sum())
        found.append(Capacity(size, caught / by_day.ngroups, *shares))
    return tuple(found)
