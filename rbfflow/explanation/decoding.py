"""Decode encoded columns back into the data's own numbers, categories, dates and words."""

import calendar
from collections.abc import Iterator

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Floats
from rbfflow.data.dates import from_seconds
from rbfflow.data.schema import names_of
from rbfflow.model.background import Players
from rbfflow.model.encoding import Term
from rbfflow.model.info import ranges_of
from rbfflow.model.model import Model
from rbfflow.model.terms import DAY, Calendar, Crossing, Interval, Key, Scaling
from rbfflow.model.text import Vocabulary
from rbfflow.model.values import Value, as_value, is_duration


def column_shares(model: Model) -> Floats:
    """Return each feature's share in each encoded column, as (encoded columns, features)."""
    players = Players.of(model.encoding, model.schema.features)
    return players.shares[players.of_columns]


def typical_row(model: Model) -> dict[str, Value]:
    """Return the training median of each number and date, and each commonest category."""
    kinds, encoding = model.schema.features, model.encoding
    row: dict[str, Value] = dict.fromkeys(kinds)
    row |= zip(names_of(kinds, "numeric"), encoding.scaling.fill.tolist(), strict=True)
    for name in names_of(kinds, "nominal"):
        *counts, _, missing = (histogram := model.info.profile[name]).counts
        row[name] = [*(histogram.levels or ()), None][np.argmax([*counts, missing])]
    for term in encoding.terms:
        if isinstance(term, Calendar):
            row[term.inputs[0]] = _date(model, term.inputs[0], term.scaling.fill[0])
    return row


class Decoder:
    """Reads an encoded point as a row, within the range of the training rows."""

    def __init__(self, model: Model) -> None:
        kept = model.info.kept
        self.model = model
        self.ranges = model.info.ranges or ({} if kept is None else ranges_of(kept.features))

    def row(self, point: Floats, precision: Floats) -> dict[str, Value]:
        """Decode a point. A nominal feature takes its nearest category.

        Args:
            precision: How much each column counts in that nearness; 0 where the point says nothing.
        """
        encoding, kinds = self.model.encoding, self.model.schema.features
        point, row = point * (precision > 0), dict[str, Value].fromkeys(kinds)
        numbers = _numbers(encoding.scaling, point[: encoding.scaling.width])
        for name, number in zip(names_of(kinds, "numeric"), numbers, strict=True):
            row[name] = None if number is None else self._clipped(name, number)
        nominal = zip(names_of(kinds, "nominal"), encoding.lookups, encoding.spans, strict=True)
        decoded = {n for n, on in zip(names_of(kinds, "numeric"), precision, strict=False) if on}
        for name, lookup, span in nominal:
            # If training saw no missing value, its row is that of an unseen category.
            saw_missing = not lookup.levels or not np.array_equal(*lookup.table[-2:])
            table = lookup.table[: len(lookup.levels) + saw_missing]
            row[name] = (*lookup.levels, None)[_nearest(table, point[span], precision[span])]
            if precision[span].any():
                decoded.add(name)
        # A feature's own columns come first, and say more of it than a pair's.
        for term, span in zip(encoding.terms, encoding.term_spans, strict=True):
            if precision[span].any():
                values = dict(self._of_term(term, point[span], precision[span]))
                row |= {name: value for name, value in values.items() if name not in decoded}
                decoded |= set(values)
        return row

    def _of_term(self, term: Term, point: Floats, precision: Floats) -> Iterator[tuple[str, Value]]:
        name = term.inputs[0]
        match term:
            case Calendar():
                yield name, self._of_calendar(term, point, precision)
            case Interval():
                days, end = _numbers(term.scaling, point)[0], term.inputs[1]
                yield name, None if days is None else _days_from(-days, end)
                yield end, None if days is None else _days_from(days, name)
            case Crossing():
                cell = int(term.cells[_nearest(term.table[:-1], point, precision)])
                for key, code in zip(
                    term.keys, divmod(cell, 2**31)[-len(term.keys) :], strict=True
                ):
                    yield key.name, self._of_key(key, code)
            case Vocabulary():
                yield name, _of_text(term, point, precision)

    def _of_calendar(self, term: Calendar, point: Floats, precision: Floats) -> Value:
        """Decode a date or, if the unit reads only its weekday, hour or season, just those."""
        name, numbers = term.inputs[0], _numbers(term.scaling, point)
        if numbers[0] is None:
            return None
        read = {p: n or 0.0 for p, n, on in zip(term.parts, numbers, precision, strict=False) if on}
        if "position" in read or not read:
            timed = "hour" in term.parts or np.mod(self.ranges.get(name, 0), DAY).any()
            step = 1 if timed else DAY
            return _date(self.model, name, self._clipped(name, round(numbers[0] / step) * step))
        return ", ".join(_in_cycle(part, number) for part, number in read.items())

    def _of_key(self, key: Key, code: int) -> Value:
        if key.levels is not None:
            return (*key.levels.levels, None, None)[code]
        if not code:
            return None
        start = self._clipped(key.name, (code - 2**30) * key.step)
        if self.model.schema.features[key.name] == "numeric":
            return round(start + key.step / 2, -int(np.ceil(np.log10(key.step))))
        return _date(self.model, key.name, start)

    def _clipped(self, name: str, number: float) -> float:
        return float(np.clip(number, *self.ranges.get(name, (-np.inf, np.inf))))


def _numbers(scaling: Scaling, point: Floats) -> list[float | None]:
    scaled, flags = np.split(point, [len(scaling.center)])
    # Rounding error in the scaling would make 0 read as 1e-17, and 27 as 26.999999999999996.
    digits = (10 - np.log10(scaling.scale)).astype(int).tolist()
    numbers, missing = scaling.invert(scaled).tolist(), set(scaling.flagged[flags > 0.5])
    return [None if j in missing else round(n, digits[j]) + 0.0 for j, n in enumerate(numbers)]


def _nearest(table: Floats, point: Floats, precision: Floats) -> int:
    return int(((table - point) ** 2 @ precision).argmin())


def _date(model: Model, name: str, seconds: float) -> Value:
    moment = pd.Timestamp(from_seconds(np.array([seconds]))[0])
    return as_value(moment - pd.Timestamp(0) if is_duration(model, name) else moment)


def _days_from(days: float, other: str) -> str:
    return f"{abs(days):,.1f} days {'before' if days < 0 else 'after'} {other}"


def _in_cycle(part: str, number: float) -> str:
    if part == "weekday":
        return f"a {calendar.day_name[np.clip(round(number), 0, 6)]}"
    if part == "hour":
        return f"about {np.clip(round(number), 0, 23):02}:00"
    return f"day {np.clip(round(number), 0, 364) + 1} of a year"


def _of_text(term: Vocabulary, point: Floats, precision: Floats) -> str:
    scores = term.weights.shape[1]
    if not precision[:scores].any():
        return f"about {max(0, np.expm1(term.scaling.invert(point)[-1])):,.0f} characters"
    # The scaled scores say how the text differs from a typical one.
    direction = point[:scores] - term.scaling.scaled(term.scaling.fill[None])[0, :scores]
    words = term.common_words(direction * (precision[:scores] > 0), most=3)
    return f"words like {', '.join(words)}" if words else "typical words"


def vocabularies(model: Model) -> dict[str, Vocabulary]:
    return {t.inputs[0]: t for t in model.encoding.terms if isinstance(t, Vocabulary)}


def predictive_words(model: Model, most: int) -> dict[str, dict[str, list[str]]]:
    """Return, for each text feature, the words that predict each class most strongly."""
    return {
        name: dict(zip(model.labels, vocabulary.predictive_words(most), strict=True))
        for name, vocabulary in vocabularies(model).items()
    }
