"""The parts of an encoding: scaled numbers, categories, dates and pairs of features."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.categories import TRUTHS, category_counts, spelling_keys
from rbfflow.data.rare import MIN_ROWS, murmur3
from rbfflow.data.schema import Features

# A value this many spreads out is beyond every unit. The bound keeps its square finite.
FARTHEST = 1e6

# A rare category: the hash of its text, then that of the form that its other spellings share.
_HASHED = re.compile(r"<rare ([0-9a-f]{8})([0-9a-f]{8})?>")
# These say nothing of anyone, and have spellings that no hash would match.
_NEVER_HASHED = frozenset(spelling_keys([*TRUTHS, "0", "1"]))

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
class Scaling:
    """Numeric columns: (x − center) / scale, through asinh if `tamed`.

    Attributes:
        fill: What stands in for a missing value.
        flagged: The columns that had missing values in training. Each gets a 0/1 column for them.
        bounds: Of shape (2, columns): x is clipped to these first. A position in time is held to
            training's range, as every later row would otherwise lie far from every unit.
    """

    center: Floats
    scale: Floats
    fill: Floats
    flagged: Ints
    tamed: bool
    bounds: Floats | None = None

    @property
    def width(self) -> int:
        return len(self.center) + len(self.flagged)

    def scaled(self, numeric: Floats) -> Floats:
        """Return the scaled columns, then the missing-value flags."""
        self.transform(numeric, out := np.empty((len(numeric), self.width)))
        return out

    def transform(self, numeric: Floats, out: Floats) -> None:
        """Write the scaled columns and the flags into `out`."""
        scaled, missing = out[:, : len(self.center)], np.isnan(numeric)
        filled = np.where(missing, self.fill, numeric) if missing.any() else numeric
        if self.bounds is not None:
            filled = filled.clip(*self.bounds)
        np.subtract(filled, self.center, out=scaled)
        scaled /= self.scale
        if self.tamed:
            # This is asinh to within 1e-15, at three times the speed of numpy's.
            size = np.minimum(np.abs(scaled), 1e150)
            np.copysign(np.log(size + np.sqrt(size * size + 1)), scaled, out=scaled)
        np.clip(scaled, -FARTHEST, FARTHEST, out=scaled)
        out[:, len(self.center) :] = missing[:, self.flagged]

    def invert(self, scaled: Floats) -> Floats:
        """Return the numbers that these scaled ones stand for."""
        return self.center + self.scale * (np.sinh(scaled) if self.tamed else scaled)


@dataclass(frozen=True, eq=False)
class Levels:
    """The categories that a nominal column has in the training rows, as `stored_levels` gives."""

    levels: tuple[str, ...]

    @property
    def named(self) -> tuple[str, ...]:
        """The categories that are stored as text."""
        return tuple(level for level in self.levels if not _HASHED.fullmatch(level))

    @cached_property
    def hashed(self) -> dict[int, int]:
        """The place in `levels` that each hash of a rare category stands for."""
        found = [(n, m) for n, m in enumerate(map(_HASHED.fullmatch, self.levels)) if m]
        respelt = {int(match[2], 16): place for place, match in found if match[2]}
        return respelt | {int(match[1], 16): place for place, match in found}

    def codes(self, column: pd.Categorical) -> Ints:
        """Return each cell's place in `levels`. Missing comes next, and then unseen."""
        # Blocks of one table share their categories, which may far outnumber a block's rows.
        # So the places of the latest are remembered.
        categories, places = self._latest[0]
        if categories is not column.categories:
            texts = column.categories.tolist()
            known = np.array([self._places.get(text, -1) for text in texts], int)
            if self.hashed and len(others := np.flatnonzero(known < 0)):
                known[others] = self._places_by_hash([texts[other] for other in others])
            places = np.append(np.where(known < 0, len(self.levels) + 1, known), len(self.levels))
            self._latest[0] = column.categories, places
        return places[column.codes]

    def _places_by_hash(self, texts: Sequence[str]) -> list[int]:
        places, pairs = self.hashed, _hash_pairs(texts)
        return [places.get(exact, places.get(respelt, -1)) for exact, respelt in pairs]

    @cached_property
    def _latest(self) -> list[tuple[pd.Index | None, Ints]]:
        return [(None, np.empty(0, int))]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {level: place for place, level in enumerate(self.levels)}


def stored_levels(column: pd.Categorical) -> tuple[tuple[str, ...], int]:
    """Return a column's categories as a model stores them, and how many are left out.

    The common ones come first, as text. The rare ones follow as hashes, in an order that says
    nothing of their text. A category of a single row is left out, and so counts as unseen.
    """
    counts, texts = category_counts(column), column.categories.to_numpy()
    named = texts[counts >= MIN_ROWS].tolist()
    rare = texts[(counts > 1) & (counts < MIN_ROWS)].tolist()
    if rare:
        # As a hash, another spelling of a common category would be read as that category.
        harmless = _NEVER_HASHED.union(spelling_keys(named))
        keys = dict(zip(rare, spelling_keys(rare), strict=True))
        named += [level for level, key in keys.items() if key in harmless]
        pairs = dict(_hash_pairs([level for level, key in keys.items() if key not in harmless]))
        rare = [f"<rare {a:08x}>" if a == b else f"<rare {a:08x}{b:08x}>" for a, b in pairs.items()]
    return (*sorted(named), *sorted(set(rare) - set(named))), int(np.count_nonzero(counts == 1))


def _hash_pairs(texts: Sequence[str]) -> list[tuple[int, int]]:
    """Hash each text as it is, and in the form that its other spellings share."""
    return list(zip(murmur3(texts).tolist(), murmur3(spelling_keys(texts)).tolist(), strict=True))


@dataclass(frozen=True, eq=False)
class Lookup(Levels):
    """A nominal column's encoding: each category stands for a row of `table`.

    Attributes:
        table: A row per category, then one for a missing value, then one for an unseen category.
        learned: Whether the table was computed from the labels.
        lone: How many categories had a single row. They are not in `levels`, and count as unseen.
    """

    table: Floats
    learned: bool
    lone: int = 0

    @property
    def cardinality(self) -> int:
        """The number of categories that training had."""
        return len(self.levels) + self.lone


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
    """Compute these parts of each date, of shape (rows, parts)."""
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
    """A feature as a category: a nominal one as it is, a date as its day or hour, or a number.

    Attributes:
        levels: The categories, for a nominal feature.
        step: For a date, the seconds that count as one category. For a number, a length so
            small that each recurring value is a category.
    """

    name: str
    levels: Levels | None = None
    step: float = 0

    def codes(self, features: Features) -> Ints:
        """Number each row's category, from 0 to 2³¹."""
        column = features.column(self.name)
        if self.levels is not None:
            return self.levels.codes(column)
        steps = np.floor(column / self.step).clip(1 - 2**30, 2**30 - 1)
        return np.where(np.isnan(steps), 0, steps + 2**30).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Crossing:
    """One key or a pair as a single nominal feature, such as an airport on a day.

    Attributes:
        cells: The combinations that two or more rows had, as `cells_of` numbers them, ascending.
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
        """Return the row of `table` that each row gets."""
        cells = cells_of(self.keys, features)
        if not len(self.cells):
            return np.zeros(len(cells), int)
        places = np.searchsorted(self.cells, cells).clip(max=len(self.cells) - 1)
        return np.where(self.cells[places] == cells, places, len(self.cells))

    def transform(self, features: Features) -> Floats:
        return self.table[self.codes(features)]


def cells_of(keys: tuple[Key, ...], features: Features) -> Ints:
    """Number each row's combination of the keys' categories."""
    first, *second = (key.codes(features).astype(np.int64) for key in keys)
    return first * 2**31 + second[0] if second else first
