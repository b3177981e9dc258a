"""Settling each column's rule, once, from the training table."""

import re
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from rbfflow.data.arrays import Floats
from rbfflow.data.categories import (
    MISSING_WORDS,
    LevelRule,
    as_levels,
    holds_collections,
    merge_spellings,
    without,
)
from rbfflow.data.dates import DateRule, are_dates, fits_format, is_dated, may_be_dates
from rbfflow.data.errors import InputError, collected_notes, listing, note
from rbfflow.data.frames import as_frame, named, nameless, plain
from rbfflow.data.numbers import SAMPLE_ROWS, Marks, NumberRule, is_code
from rbfflow.data.schema import Kind, Rule, Schema, TextRule

MAX_LEVELS = 1_000_000
_HINTS_KEY = "rbfflow"

ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]|^(index|key|row|unnamed: 0)$)|[a-z]I[dD]$"
)
_NUMBER_NAME = re.compile(r"(?i:(^|[\W_])(no|nr|num|number|ref|key)\.?$|#$)|[a-z](No|Num|Number)$")
# What pandas, R and polars call a saved index.
_INDEX_NAME = re.compile(
    r"(?i)unnamed: [\d.]+|row[._ ]?(names?|nr|number)|index|level_\d+|__index_level_\d+__|\.\.\.\d+"
)
_DATE_NAME = re.compile(r"(^|[\W_])(date|timestamp|datetime)($|[\W_])|_at$", re.IGNORECASE)
_AMOUNT = re.compile(r"[^\W\d]{1,4}\W{0,2}\d[\d,]*\.\d\d")
_COLLECTIONS = "lists, mappings or bytes"
_ROWS_TO_JUDGE = 10
# An identifier may have a few repeats, as when a batch was loaded twice.
_DISTINCT = 0.8
_THREADED_CELLS = 1_000_000


@dataclass(frozen=True)
class Hints:
    """What the user has said of a table's columns.

    Attributes:
        kinds: The kinds that overrule a guess.
        missing: The spellings of a missing value, in place of the usual ones.
    """

    kinds: Mapping[str, Kind] = field(default_factory=dict)
    missing: Collection[str] | None = None
    decimal: str | None = None
    date_format: str | None = None

    def leave_in(self, features: pd.DataFrame) -> None:
        """Keep the hints with a table that was read, so that a fit does not guess them anew."""
        if self.kinds or self.missing is not None:
            features.attrs[_HINTS_KEY] = {"kinds": dict(self.kinds), "missing": self.missing}

    @classmethod
    def left_in(cls, frame: pd.DataFrame) -> "Hints":
        return cls(**frame.attrs.get(_HINTS_KEY, {}))


class Column(NamedTuple):
    """A feature's rule, and the training rows' values under it."""

    rule: Rule
    values: Any


def infer_schema(X: Any) -> Schema:
    """The rules of a frame or an array. Unnamed columns are called x0, x1 and so on."""
    table = as_frame(X)
    unnamed = set(table.columns) == set(range(table.shape[1]))
    frame, hints = named(table.add_prefix("x") if unnamed else table), Hints.left_in(table)
    try:
        columns, _ = infer_columns(frame, hints, nameless(table))
    except NoFeaturesError:
        # With no other column beside them, numbers can only have been meant as features.
        numbers = frame.select_dtypes("number").dropna(axis=1, how="all")
        if numbers.empty:
            raise
        note(f"{listing(numbers)} may only number the rows, but there is no other feature.")
        columns, _ = infer_columns(frame, Hints(dict.fromkeys(numbers, "numeric")))
    rules = {name: column.rule for name, column in columns.items()}
    reading = {} if hints.missing is None else {"missing": hints.missing}
    return Schema(rules, reading=reading, inputs=tuple(frame.columns))


def infer_columns(
    frame: pd.DataFrame, hints: Hints, nameless: Collection[str] = ()
) -> tuple[dict[str, Column], Marks]:
    """The columns worth training on, and the table's decimal marks. Notes name the other columns.

    Args:
        nameless: The columns whose header was empty, as a saved index's is.
    """
    raw = [plain(column) for _, column in frame.items()]
    written = [
        column
        for column in raw
        if hints.kinds.get(column.name, "numeric") == "numeric" and not holds_collections(column)
    ]
    marks = Marks.of(written, hints.missing or (), hints.decimal)
    reader = _Reader(hints, marks, nameless)
    # pyarrow does the work and releases the GIL.
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        found = list((pool.map if frame.size > _THREADED_CELLS else map)(reader.read, raw))

    features, unfit = {}, dict[str, list[str]]()
    for name, (column, notes) in zip(frame, found, strict=True):
        for message in notes:
            note(message)
        if isinstance(column, str):
            unfit.setdefault(column, []).append(name)
        else:
            features[name] = column
    asides = [f"{listing(names)} ({reason})" for reason, names in unfit.items()]
    advice = "To train on such a column, name it with --nominal, --numeric, --date or --text."
    if not features:
        why = f"These were set aside: {'; '.join(asides)}. {advice}" if asides else ""
        raise NoFeaturesError(
            f"No column is left to train on. {why or 'Check --separator and --drop.'}"
        )
    for aside in asides:
        remedy = "Give each cell one value to use it." if _COLLECTIONS in aside else advice
        note(f"Set aside, and not trained on: {aside}. {remedy}")
    return features, marks


class NoFeaturesError(InputError):
    """Every column was set aside."""


@dataclass(frozen=True)
class _Reader:
    hints: Hints
    marks: Marks
    nameless: Collection[str]

    def read(self, column: pd.Series) -> tuple[Column | str, list[str]]:
        """The column as a feature or why it is not one, and the notes on it."""
        with collected_notes() as notes:
            match self.hints.kinds.get(column.name):
                case "numeric":
                    found: Column | str = self._numbers(column, required=True) or "empty"
                case "nominal":
                    found = self._nominal(self._levels(column))
                case "date":
                    found = self._dates(column)
                case "text":
                    found = self._text(column)
                case _:
                    found = self._guess(column)
        return found, notes

    @property
    def _missing(self) -> tuple[str, ...]:
        return MISSING_WORDS if self.hints.missing is None else tuple(self.hints.missing)

    def _guess(self, column: pd.Series) -> Column | str:
        if holds_collections(column):
            return _COLLECTIONS
        if is_dated(column):
            return self._guessed_dates(column)
        numbers = self._numbers(column, required=False)
        if numbers is None or is_code(column, numbers.values):
            return self._guess_levels(self._levels(column), coded=numbers is not None)
        name, values = str(column.name), numbers.values
        if np.isnan(values[:1]).all() and np.isnan(values).all():
            return "empty"
        dated = may_be_dates(values)
        if dated and _DATE_NAME.search(name):
            return self._guessed_dates(column)
        if reason := _identifies(values, name, name in self.nameless):
            return reason
        if dated:
            note(
                f"{name!r} is a feature, but may be dates as numbers. If so, use --date or --time."
            )
        return numbers

    def _guess_levels(self, column: pd.Series, coded: bool) -> Column | str:
        name, levels, filled = str(column.name), column.cat.categories, column.count()
        if not filled:
            return "empty"
        date_format = self.hints.date_format
        if are_dates(levels) or (date_format and not coded and fits_format(levels, date_format)):
            return self._guessed_dates(column)
        sample = levels[:: len(levels) // 200 + 1].tolist()
        if 2 * sum(bool(_AMOUNT.fullmatch(level)) for level in sample) > len(sample):
            note(
                f"{name!r} has cells such as {sample[0]!r}, and was not read as numbers. If they "
                "are amounts, write them with one currency sign, or none."
            )
        if filled >= _ROWS_TO_JUDGE or _is_named_as_id(name):
            if len(levels) > 0.5 * filled and _are_phrases(sample):
                return self._text(column)
            if len(levels) > _DISTINCT * filled:
                return "ids"
        if coded:
            note(f"{name!r} holds codes, so it is nominal. If not, pass --numeric.")
        return self._nominal(merge_spellings(column))

    def _numbers(self, column: pd.Series, required: bool) -> Column | None:
        found = NumberRule.infer(column, self.marks, self.hints.missing or (), required)
        return found and Column(*found)

    def _levels(self, column: pd.Series) -> pd.Series:
        levels = as_levels(column)
        if self.hints.missing is None and "NA" in levels.cat.categories:
            note(f"NA in {column.name!r} was read as missing. If it is a level, pass --missing ''.")
        return without(levels, self._missing)

    def _nominal(self, column: pd.Series) -> Column:
        levels = column.cat.categories
        if len(levels) > MAX_LEVELS:
            raise InputError(
                f"{column.name!r} has {len(levels):,} levels, and the limit is {MAX_LEVELS:,}. "
                "Leave it out with --drop."
            )
        return Column(LevelRule(tuple(levels.tolist()), self._missing), column.array)

    def _dates(self, column: pd.Series) -> Column:
        rule = DateRule.infer(column, self._missing, self.hints.date_format)
        return Column(rule, rule.read(column))

    def _guessed_dates(self, column: pd.Series) -> Column | str:
        try:
            dates = self._dates(column)
        except InputError as doubt:
            note(str(doubt))
            return "dates that cannot be read"
        return "empty" if np.isnan(dates.values).all() else dates

    def _text(self, column: pd.Series) -> Column:
        rule = TextRule(self._missing)
        return Column(rule, rule.read(column))


def _is_named_as_id(name: str) -> bool:
    return bool(ID_NAME.search(name) or _INDEX_NAME.fullmatch(name))


def _are_phrases(cells: list[str]) -> bool:
    """A person's name or a code such as `CLM 0042` has fewer words than a title or a remark."""
    words = sum(word[0].isalpha() for cell in cells for word in cell.split())
    return words >= 2.5 * len(cells)


def _identifies(values: Floats, name: str, nameless: bool) -> str | None:
    """Why whole numbers only number the rows, so that they would tell their order and no more."""
    if (np.floor(values[:SAMPLE_ROWS]) < values[:SAMPLE_ROWS]).any():
        return None
    known = values[np.isfinite(values)]
    if not len(known) or (np.floor(known) < known).any():
        return None
    rows, distinct, steps = len(known), len(pd.unique(known)), np.diff(known)
    if rows < 2 * _ROWS_TO_JUDGE:
        return "ids" if _is_named_as_id(name) and distinct == rows else None
    # An index starts anew wherever tables were joined end to end.
    if (nameless or _INDEX_NAME.fullmatch(name)) and distinct > max(rows / 10, _ROWS_TO_JUDGE):
        return "row numbers"
    beyond_doubt = known[0] in (0, 1) or rows >= 5 * _ROWS_TO_JUDGE
    if beyond_doubt and distinct > rows / 4 and np.mean(steps == 1) > 0.8:
        return "row numbers"
    if distinct <= _DISTINCT * rows:
        return None
    if ID_NAME.search(name) or _NUMBER_NAME.search(name) or _avoids_repeats(known, distinct):
        return "ids"
    if max(np.mean(steps >= 0), np.mean(steps <= 0)) > 0.95:
        if _is_counter(known):
            return "ids"
        note(f"{name!r} is a feature, and follows the order of the rows. If it is an id, use --id.")
    return None


def _avoids_repeats(known: Floats, distinct: int) -> bool:
    """Whether values repeat far less than any measurement in so narrow a range would."""
    low, high = np.quantile(known, [0.02, 0.98])
    room = (high - low + 1) / 0.96
    expected = len(known) + room * np.expm1(-len(known) / room)
    return bool(expected >= 2 * _ROWS_TO_JUDGE and len(known) - distinct < expected / 2)


def _is_counter(ordered: Floats) -> bool:
    """A counter takes small steps or even ones. A sorted measurement has long steps at an end."""
    if np.median(np.abs(np.diff(ordered))) <= 3 and len(ordered) >= 5 * _ROWS_TO_JUDGE:
        return True
    fifths = np.diff(np.quantile(ordered, np.linspace(0, 1, 6)))
    return bool(len(ordered) >= 10 * _ROWS_TO_JUDGE and fifths.max() < 1.5 * fifths.min())
