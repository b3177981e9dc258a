"""Generated tables whose rows depend on each other, and look-alikes whose rows do not.

Each function returns a table to train on and one of the rows that its model would then meet. The
target is `rare`.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

from rbfflow.data.arrays import Floats

Pair = tuple[pd.DataFrame, pd.DataFrame]
_DAYS = 360


def outbreaks(seed: int, rows: int = 9_000) -> Pair:
    """Cases in twelve regions, each of which has outbreaks of a week or two."""
    rng = np.random.default_rng(seed)
    day, region = rng.random(rows) * _DAYS, rng.integers(12, size=rows)
    ill = _spells(rng, day, region, count=4, days=12)
    table = _table(rng, rng.normal(size=(rows, 4)), 3 * ill - 3.4)
    return _by_time(table.assign(region=[f"region {k}" for k in region]), day)


def terminals(seed: int, rows: int = 12_000) -> Pair:
    """Payments at 200 terminals, which are compromised for about a month at a time."""
    rng = np.random.default_rng(seed)
    day, terminal = rng.random(rows) * _DAYS, rng.integers(200, size=rows)
    bad = _spells(rng, day, terminal, count=1, days=30)
    table = _table(rng, rng.normal(size=(rows, 4)), 4.5 * bad - 4)
    return _by_time(table.assign(till=[f"T{k}" for k in terminal]), day)


def disks(seed: int, count: int = 400) -> Pair:
    """Readings of disks every ten days. The target is a failure within two months."""
    rng = np.random.default_rng(seed)
    disk, day = (each.ravel() for each in np.meshgrid(range(count), np.arange(0, _DAYS, 10.0)))
    traits = rng.normal(size=(count, 4))
    left = (rng.exponential(900 * np.exp(-0.6 * traits[:, 0])))[disk] - day
    X = traits[disk] + 0.15 * rng.normal(size=(len(disk), 4))
    X[:, 1] += 1.2 * (left < 60) * rng.random(len(disk))
    table = pd.DataFrame(X).add_prefix("x").assign(serial=disk, rare=(left < 60).astype(int))
    return _by_time(table[left > 0], day[left > 0])


def patients(seed: int, count: int = 400, as_text: bool = True) -> Pair:
    """Two to eight scans of each patient, who has one class. The second table is of others."""
    rng = np.random.default_rng(seed)

    def scans(first: int, count: int) -> pd.DataFrame:
        people = _table(rng, rng.normal(size=(count, 6)), -1.8)
        table = people.loc[people.index.repeat(rng.integers(2, 9, count))]
        table = table + np.c_[0.3 * rng.normal(size=(len(table), 6)), np.zeros(len(table))]
        ids = first + table.index
        table = table.assign(
            rare=table.rare.astype(int), chart=ids.map("P{}".format) if as_text else ids
        )
        return table.sample(frac=1, random_state=seed, ignore_index=True)

    return scans(0, count), scans(count, 3 * count)


def independent(seed: int, rows: int = 1_500) -> Pair:
    """Rows that have nothing to do with each other."""
    rng = np.random.default_rng(seed)
    train, fresh = (_table(rng, rng.normal(size=(size, 6)), -2.6) for size in (rows, 20_000))
    return train, fresh


def copied(table: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Repeat each row two to four times, as a join might, and shuffle them."""
    counts = np.random.default_rng(seed).integers(2, 5, len(table))
    return table.loc[table.index.repeat(counts)].sample(frac=1, random_state=seed)


def births(seed: int, name: str, rows: int = 4_000) -> pd.DataFrame:
    """People whose risk rises with their age, and jumps at 65. The only date is their birth's."""
    rng = np.random.default_rng(seed)
    age = rng.uniform(18, 90, rows)
    table = _table(rng, rng.normal(size=(rows, 4)), 0.03 * age + (age > 65) - 4.5)
    born = pd.Timestamp("2024-01-01") - pd.to_timedelta(age * 365.25, "D")
    return table.assign(**{name: born.strftime("%Y-%m-%d")})


def merchants(seed: int, rows: int = 6_000) -> pd.DataFrame:
    """Payments at 300 shops, some far riskier than others, on dates that say nothing."""
    rng = np.random.default_rng(seed)
    shop = rng.integers(300, size=rows)
    table = _table(rng, rng.normal(size=(rows, 4)), 2 * rng.normal(size=300)[shop] - 3.5)
    return table.assign(shop_id=[f"S{k}" for k in shop], at=_dates(rng.random(rows) * _DAYS))


def few_columns(seed: int, rows: int = 3_000) -> pd.DataFrame:
    """Five small counts, so that many rows are equal by chance."""
    rng = np.random.default_rng(seed)
    return _table(rng, rng.poisson(1.0, (rows, 5)).astype(float), -3.5)


def _table(rng: np.random.Generator, X: Floats, log_odds: Floats | float) -> pd.DataFrame:
    risk = expit(log_odds + 0.9 * X[:, 0] + 0.5 * X[:, 1] * (X[:, 2] > 0))
    return pd.DataFrame(X).add_prefix("x").assign(rare=(rng.random(len(X)) < risk).astype(int))


def _spells(rng: np.random.Generator, day: Floats, entity: Floats, count: int, days: int) -> Floats:
    """Mark the rows that fall in one of `count` spells of their entity, each of `days` days."""
    starts = rng.uniform(-days, _DAYS, (entity.max() + 1, count))[entity]
    return ((starts <= day[:, None]) & (day[:, None] < starts + days)).any(axis=1)


def _by_time(table: pd.DataFrame, day: Floats) -> Pair:
    """Date the rows, and part the first two thirds of the time from the last."""
    table, is_early = table.assign(at=_dates(day)), day < 2 / 3 * _DAYS
    return table[is_early], table[~is_early]


def _dates(day: Floats) -> pd.Index:
    return (pd.Timestamp("2023-01-01") + pd.to_timedelta(day, "D")).strftime("%Y-%m-%d %H:%M:%S")
