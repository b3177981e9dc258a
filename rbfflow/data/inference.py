"""Inferring each column's rule from the training table, and setting aside ids and the like."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Bools, Floats, Ints
from rbfflow.data.categories import (
    MISSING_WORDS,
    CategoryRule,
    as_categories,
    category_counts,
    drop_categories,
    holds_collections,
    merge_spellings,
)
from rbfflow.data.dates import (
    DateRule,
    are_dates,
    format_of,
    is_dated,
    may_be_dates,
    may_be_written_dates,
)
from rbfflow.data.errors import InputError, listing, note, quoted_cell
from rbfflow.data.frames import as_frame, named, plain, unnamed_columns
from rbfflow.data.numbers import SAMPLE_ROWS, DecimalMarks, NumberRule, is_code
from rbfflow.data.schema import Kind, Rule, Schema, TextRule

MAX_CATEGORIES = 1_000_000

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
# A filler, such as "No remarks", has this share of the rows or more. So have the other rows.
_FILLER = 0.05


@dataclass(frozen=True)
class ColumnOptions:
    """What is known of a table's columns, beside their cells.

    Attributes:
        kinds: The kinds that overrule a guess.
        missing: The spellings of a missing value, in place of the usual ones.
        stands_for: For a sample, how many of the table's rows each row stands for.
    """

    kinds: Mapping[str, Kind] = field(default_factory=dict)
    missing: Collection[str] | None = None
    decimal: str | None = None
    date_format: str | None = None
    stands_for: Floats | None = None


class NoFeaturesError(InputError):
    """Every column was set aside."""


class Column(NamedTuple):
    """A feature's rule, and the training rows' values under it."""

    rule: Rule
    values: Any


def infer_schema(X: Any) -> Schema:
    """Infer the rules of a frame or an array. Unnamed columns are called x0, x1 and so on."""
    table = as_frame(X)
    unnamed = set(table.columns) == set(range(table.shape[1]))
    frame = named(table.add_prefix("x") if unnamed else table)
    try:
        columns, _ = infer_columns(frame, ColumnOptions(), unnamed_columns(table))
    except NoFeaturesError:
        # With no other column beside them, numbers can only have been meant as features.
        numbers = frame.select_dtypes("number").dropna(axis=1, how="all")
        if numbers.empty:
            raise
        note(f"{listing(numbers)} may only number the rows, but there is no other feature.")
        columns, _ = infer_columns(frame, ColumnOptions(dict.fromkeys(numbers, "numeric")))
    rules = {name: column.rule for name, column in columns.items()}
    return Schema(rules, inputs=tuple(frame.columns))


def infer_columns(
    frame: pd.DataFrame, hints: ColumnOptions, nameless: Collection[str] = ()
) -> tuple[dict[str, Column], DecimalMarks]:
    """Return the columns worth training on, and the table's decimal marks. Notes name the rest.

    Args:
        nameless: The columns whose header was empty, as a saved index's is.
    """
    raw = [plain(column) for _, column in frame.items()]
    written = [
        column
        for column in raw
        if hints.kinds.get(column.name, "numeric") == "numeric" and not holds_collections(column)
    ]
    marks = DecimalMarks.of(written, hints.missing or (), hints.decimal)
    reader = _ColumnReader(hints, marks, nameless)
    features, unfit = {}, dict[str, list[str]]()
    for name, cells in zip(frame, raw, strict=True):
        column = reader.read(cells)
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


@dataclass(frozen=True)
class _ColumnReader:
    """Infers the rule of one column at a time, given what is known of the whole table."""

    hints: ColumnOptions
    marks: DecimalMarks
    nameless: Collection[str]

    def read(self, column: pd.Series) -> Column | str:
        """Return the column as a feature, or the reason why it is none."""
        match self.hints.kinds.get(column.name):
            case "numeric":
                return self._numbers(column, required=True) or "empty"
            case "nominal":
                return self._nominal(self._categories(column))
            case "date":
                return self._dates(column)
            case "text":
                return self._text(column)
            case _:
                return self._guess(column)

    @property
    def _missing(self) -> tuple[str, ...]:
        return MISSING_WORDS if self.hints.missing is None else tuple(self.hints.missing)

    def _guess(self, column: pd.Series) -> Column | str:
        if holds_collections(column):
            return _COLLECTIONS
        if is_dated(column):
            return self._guess_dates(column)
        numbers = self._numbers(column, required=False)
        if numbers is None or is_code(column, numbers.values):
            return self._guess_categories(self._categories(column), coded=numbers is not None)
        name, values = str(column.name), numbers.values
        if np.isnan(values[:1]).all() and np.isnan(values).all():
            return "empty"
        dated = may_be_dates(values)
        if dated and _DATE_NAME.search(name):
            return self._guess_dates(column)
        if reason := _why_an_id(values, name, name in self.nameless, self.hints.stands_for):
            return reason
        if dated:
            note(
                f"{name!r} is a feature, but may be dates as numbers. If so, use --date or --time."
            )
        return numbers

    def _guess_categories(self, column: pd.Series, coded: bool) -> Column | str:
        name, levels, filled = str(column.name), column.cat.categories, column.count()
        if not filled:
            return "empty"
        sample, date_format = levels[:: len(levels) // 200 + 1].tolist(), self.hints.date_format
        dated = date_format or re.search(r"\d", "".join(sample))
        if dated and (are_dates(levels) or (not coded and format_of(levels, date_format))):
            return self._guess_dates(column)
        if 2 * sum(bool(_AMOUNT.fullmatch(level)) for level in sample) > len(sample):
            note(
                f"{name!r} has cells such as {quoted_cell(sample[0])}, and was not read as "
                "numbers. If they are amounts, write them with one currency sign, or none."
            )
        if dated and may_be_written_dates(levels):
            note(f"{name!r} may hold dates or times. To read it as such, give --date-format.")
        if filled >= _ROWS_TO_JUDGE or _is_named_as_id(name):
            codes, stands_for = column.cat.codes.to_numpy(), self.hints.stands_for
            if _are_phrases(sample) and _distinct_share(_without_fillers(column), stands_for) > 0.5:
                return self._text(column)
            if len(levels) > _DISTINCT * filled and _distinct_share(codes, stands_for) > _DISTINCT:
                return "ids"
        if coded:
            note(f"{name!r} holds codes, so it is nominal. If not, pass --numeric.")
        return self._nominal(merge_spellings(column))

    def _numbers(self, column: pd.Series, required: bool) -> Column | None:
        found = NumberRule.infer(column, self.marks, self.hints.missing or (), required)
        return found and Column(*found)

    def _categories(self, column: pd.Series) -> pd.Series:
        levels = as_categories(column)
        if self.hints.missing is None and "NA" in levels.cat.categories:
            note(f"NA in {column.name!r} was read as missing. If it is a value, pass --missing ''.")
        return drop_categories(levels, self._missing)

    def _nominal(self, column: pd.Series) -> Column:
        levels = column.cat.categories
        if len(levels) > MAX_CATEGORIES:
            raise InputError(
                f"{column.name!r} has {len(levels):,} categories, and the limit is "
                f"{MAX_CATEGORIES:,}. Leave it out with --drop."
            )
        return Column(CategoryRule(tuple(levels.tolist()), self._missing), column.array)

    def _dates(self, column: pd.Series) -> Column:
        fillers = []
        if column.dtype.kind not in "mM":
            cells = as_categories(column, self._missing)
            common = cells.cat.categories[_are_fillers(category_counts(cells))]
            if fillers := [cell for cell in common if not re.search(r"\d", cell)]:
                words = listing(fillers, quote=quoted_cell)
                note(f"Among the dates of {column.name!r}, {words} was read as missing.")
            column = cells
        rule = DateRule.infer(column, (*self._missing, *fillers), self.hints.date_format)
        return Column(rule, rule.read(column))

    def _guess_dates(self, column: pd.Series) -> Column | str:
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
    """Return whether cells have the words of a remark, more than a name or `CLM 0042` has."""
    words = sum(word[0].isalpha() for cell in cells for word in cell.split())
    return words >= 2.5 * len(cells)


def _are_fillers(counts: Ints) -> Bools:
    return counts >= max(_FILLER * counts.sum(), _ROWS_TO_JUDGE)


def _without_fillers(column: pd.Series) -> Ints:
    """Return a column's codes, with −1 for the few values that fill it where nothing was said."""
    codes, counts = column.cat.codes.to_numpy(), category_counts(column)
    fillers = _are_fillers(counts)
    rest = counts[~fillers].sum()
    if fillers.sum() > 5 or rest < max(_FILLER * counts.sum(), 3 * _ROWS_TO_JUDGE):
        return codes
    return np.where(fillers[codes], -1, codes)


def _distinct_share(codes: Ints, stands_for: Floats | None) -> float:
    """Return the distinct values of the whole table per row that has one. −1 is no value.

    Values repeat less in a sample than in its table. So those that a sample missed are estimated
    from how many it has once and twice (Chao and Lin, 2012), among the most thinly sampled rows.
    """
    kept, factor = codes >= 0, 1.0
    if stands_for is not None and kept.any():
        kept &= stands_for >= stands_for[kept].max() / 2
        factor = stands_for[kept].mean()
    counts = np.bincount(codes[kept])
    distinct, once, twice = np.count_nonzero(counts), np.sum(counts == 1), np.sum(counts == 2)
    missed = once**2 / (2 * twice + once / (factor - 1)) if once and factor > 1 else 0
    return float((distinct + missed) / max(factor * kept.sum(), 1))


def _why_an_id(values: Floats, name: str, nameless: bool, stands_for: Floats | None) -> str | None:
    """Return the reason to set a column of numbers aside as ids or row numbers, or None."""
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
    if stands_for is not None and _distinct_share(pd.factorize(values)[0], stands_for) <= _DISTINCT:
        return None
    if ID_NAME.search(name) or _NUMBER_NAME.search(name) or _avoids_repeats(known, distinct):
        return "ids"
    if max(np.mean(steps >= 0), np.mean(steps <= 0)) > 0.95:
        if _is_counter(known):
            return "ids"
        note(f"{name!r} is a feature, and follows the order of the rows. If it is an id, use --id.")
    return None


def _avoids_repeats(known: Floats, distinct: int) -> bool:
    """Return whether values repeat far less than a measurement in so narrow a range would."""
    low, high = np.quantile(known, [0.02, 0.98])
    room = (high - low + 1) / 0.96
    expected = len(known) + room * np.expm1(-len(known) / room)
    return bool(expected >= 2 * _ROWS_TO_JUDGE and len(known) - distinct < expected / 2)


def _is_counter(ordered: Floats) -> bool:
    """Return whether sorted values take small or even steps. A measurement's grow at an end."""
    if np.median(np.abs(np.diff(ordered))) <= 3 and len(ordered) >= 5 * _ROWS_TO_JUDGE:
        return True
    fifths = np.diff(np.quantile(ordered, np.linspace(0, 1, 6)))
    return bool(len(ordered) >= 10 * _ROWS_TO_JUDGE and fifths.max() < 1.5 * fifths.min())
