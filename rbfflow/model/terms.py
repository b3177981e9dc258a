"""Encoded columns that are derived from dates, or from two features together."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.features import Features
from rbfflow.model.scaling import Levels, Scaling

HOUR, DAY = 3_600, 86_400
YEAR = 365.2425 * DAY

# Each takes seconds since 1970, which began on a Thursday.
CALENDAR_PARTS: dict[str, Callable[[Floats], Floats]] = {
    "position": lambda seconds: seconds,
    "hour": lambda seconds: seconds % DAY / HOUR,
    "weekday": lambda seconds: (np.floor(seconds / DAY) + 3) % 7,
    "day of the year": lambda seconds: seconds % YEAR / DAY,
}


@dataclass(frozen=True, eq=False)
class Calendar:
    """A date's position in time and its place in some cycles, each scaled as a number is."""

    inputs: tuple[str]
    parts: tuple[str, ...]
    scaling: Scaling

    @property
    def width(self) -> int:
        return self.scaling.width

    def transform(self, features: Features) -> Floats:
        return self.scaling.scaled(calendar_parts(features.column(self.inputs[0]), self.parts))


def calendar_parts(seconds: Floats, parts: tuple[str, ...]) -> Floats:
    return np.array([CALENDAR_PARTS[part](seconds) for part in parts]).T


@dataclass(frozen=True, eq=False)
class Interval:
    """The days from one date to another, scaled as a number is."""

    inputs: tuple[str, str]
    scaling: Scaling

    @property
    def width(self) -> int:
        return self.scaling.width

    def transform(self, features: Features) -> Floats:
        return self.scaling.scaled(days_between(features, *self.inputs))


def days_between(features: Features, start: str, end: str) -> Floats:
    return (features.column(end) - features.column(start))[:, None] / DAY


@dataclass(frozen=True, eq=False)
class Key:
    """A feature as a level: a nominal one as it is, or a date as its day or hour.

    Attributes:
        levels: Of a nominal feature.
        step: Of a date, the seconds that count as one level.
    """

    name: str
    levels: Levels | None = None
    step: int = 0

    def codes(self, features: Features) -> Ints:
        """Whole numbers from 0 to 2³¹."""
        column = features.column(self.name)
        if self.levels is not None:
            return self.levels.codes(column)
        steps = np.floor(column / self.step).clip(1 - 2**30, 2**30 - 1)
        return np.where(np.isnan(steps), 0, steps + 2**30).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Crossing:
    """One key or a pair as a single nominal feature, such as an airport on a day.

    Attributes:
        cells: The combinations that training saw, as `cells_of` numbers them, ascending.
        table: A row for each of those, then one for any other.
    """

    keys: tuple[Key, ...]
    cells: Ints
    table: Floats

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(key.name for key in self.keys)

    @property
    def width(self) -> int:
        return self.table.shape[1]

    def codes(self, features: Features) -> Ints:
        """Each row's row in the table."""
        cells = cells_of(self.keys, features)
        places = np.searchsorted(self.cells, cells).clip(max=len(self.cells) - 1)
        return np.where(self.cells[places] == cells, places, len(self.cells))

    def transform(self, features: Features) -> Floats:
        return self.table[self.codes(features)]


def cells_of(keys: tuple[Key, ...], features: Features) -> Ints:
    first, *second = (key.codes(features).astype(np.int64) for key in keys)
    return first * 2**31 + second[0] if second else first
