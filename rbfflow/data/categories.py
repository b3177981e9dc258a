"""Nominal columns: cells as categories of text, with their missing values and spellings."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.extensions import ExtensionArray

from rbfflow.data.arrays import Bools, Ints
from rbfflow.data.errors import InputError, listing, note, quoted_cell

# `None` and `-` are absent because they are common categories.
MISSING_WORDS = (
    "?",
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "NaN",
    "nan",
    "NULL",
    "null",
    "<null>",
    "<NA>",
    "\\N",
)
# With more categories than this, a column is taken as typed, with no other spellings.
_MAX_SPELLINGS = 100_000

TRUTHS = dict.fromkeys(("true", "t", "yes", "y"), "1") | dict.fromkeys(
    ("false", "f", "no", "n"), "0"
)

_WHOLE = re.compile(r"(-?\d+)[.,]00?")
_FRACTION = re.compile(r"-?\d{0,7}\.\d+(e-?\d+)?")
_COLLECTIONS = (list, tuple, set, frozenset, dict, np.ndarray, bytes, bytearray, memoryview)
# Up to here, looking each cell up is quicker than finding the distinct ones first.
FEW_ROWS = 32


@dataclass(frozen=True, eq=False)
class CategoryRule:
    """How to read a nominal column.

    Attributes:
        levels: The categories of training. A cell is one of them if it is written so, or else if it
            is another spelling of only one: `TRUE` or 1 of `True`, 7 of `007`.
        missing: The cells that count as empty, unless they are categories.
        rare_share: The share of training's values whose category is too rare to be in `levels`.
    """

    kind: ClassVar[Literal["nominal"]] = "nominal"

    levels: tuple[str, ...]
    missing: tuple[str, ...] = MISSING_WORDS
    rare_share: float = 0.0

    def read(self, column: pd.Series) -> pd.Categorical:
        """Return the cells as categories: `levels`, then any others."""
        refuse_collections(column)
        if len(column) <= FEW_ROWS:
            rows: Ints = np.arange(len(column))
            cells = _cells(column.array)
        else:
            rows, distinct = pd.factorize(column.array)
            cells = _cells(distinct)
        levels = [self.category_of(cell) for cell in cells]
        known, dtype = self._codes, self._dtype
        if unseen := list(dict.fromkeys(v for v in levels if v is not None and v not in known)):
            known = known | {level: code for code, level in enumerate(unseen, len(known))}
            dtype = pd.CategoricalDtype(list(known))
        codes = np.array([-1 if level is None else known[level] for level in (*levels, None)])[rows]
        others, filled = np.count_nonzero(codes >= len(self.levels)), np.count_nonzero(codes >= 0)
        # Among a few rows, rare categories may be the most by chance.
        margin = 2 * np.sqrt(self.rare_share * filled)
        if filled > 1 and others > filled * (1 + self.rare_share) / 2 + margin:
            note(
                f"Most rows have a category of {column.name!r} that the model never saw. Check "
                f"that it is written as in training: {listing(self.levels[:1_000], most=3)}."
            )
        return pd.Categorical.from_codes(codes, dtype=dtype, validate=False)

    def category_of(self, cell: object) -> str | None:
        """Return the category that a cell stands for, which may be new. None means missing."""
        if not isinstance(cell, str) and pd.isna(cell):
            return None
        text = as_text(cell)
        if text in self._codes or (text := text.strip().rstrip("\0")) in self._codes:
            return text
        if not text or text in self.missing:
            return None
        for key, levels in zip(_KEYS, self._respellings, strict=True):
            if fitting := levels.get(key(text)):
                return fitting[0] if len(fitting) == 1 else text
        return text

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def _dtype(self) -> pd.CategoricalDtype:
        return pd.CategoricalDtype(pd.Index(self.levels, dtype=str))

    @cached_property
    def _respellings(self) -> list[dict[str, list[str]]]:
        respellings: list[dict[str, list[str]]] = [{} for _ in _KEYS]
        for level in self.levels if len(self.levels) <= _MAX_SPELLINGS else ():
            for key, levels in zip(_KEYS, respellings, strict=True):
                levels.setdefault(key(level), []).append(level)
        # Among other categories, a lone `N` or `0` need not mean no.
        if set(respellings[-1]) - {"0", "1"}:
            respellings[-1] = {}
        return respellings


def is_typed_text(column: pd.Series) -> bool:
    """Return whether the cells are plain text, which may yet turn out to be numbers or dates."""
    if column.dtype == object:
        return pd.api.types.infer_dtype(column) in ("string", "mixed-integer", "mixed")
    return isinstance(column.dtype, pd.StringDtype)


def as_text(value: object) -> str:
    """Return a value as text. 3.0 is "3", as a missing value turns pandas' integers into floats."""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return str(value)


def as_categories(column: pd.Series, missing: Collection[str] = ()) -> pd.Series:
    """Return any column as sorted categories of stripped text, without blanks or `missing`."""
    refuse_collections(column)
    if column.dtype == object:
        column = column.map(as_text, na_action="ignore")
    codes, distinct = pd.factorize(column)
    if isinstance(distinct, pd.CategoricalIndex):
        distinct = distinct.categories.take(distinct.codes)
    if not isinstance(distinct.dtype, pd.StringDtype):
        distinct = pd.Index([as_text(value) for value in distinct.to_numpy()], dtype="string")
    levels = distinct.str.strip().str.rstrip("\0")
    absent = _are_among(levels, ["", *missing])
    return _recoded(column, codes, levels.where(~absent) if absent.any() else levels)


def _are_among(levels: pd.Index, words: Collection[str]) -> Bools:
    """Mark the levels that are one of the words, ten times as fast as pandas does for a few."""
    cells, wanted = (pa.array(each, pa.large_string()) for each in (levels.array, list(words)))
    return np.asarray(pc.is_in(cells, wanted))


def category_counts(column: pd.Series | pd.Categorical, weights: pd.Series | None = None) -> Ints:
    """Return the number of rows in each category, or the sum of their weights."""
    cells = column.array if isinstance(column, pd.Series) else column
    return np.bincount(cells.codes.astype(int) + 1, weights, len(cells.categories) + 1)[1:]


def drop_categories(column: pd.Series, missing: Collection[str]) -> pd.Series:
    """Return the column with these categories as missing values."""
    found = _are_among(column.cat.categories, missing)
    return column.cat.remove_categories(column.cat.categories[found]) if found.any() else column


def merge_spellings(column: pd.Series, stands_for: pd.Series | None = None) -> pd.Series:
    """Merge categories such as `Yes` and `yes`, or `1` and `1.0`, into the commonest of them."""
    levels = column.cat.categories
    if len(levels) > _MAX_SPELLINGS:
        return column
    keys = [_text_key(level) for level in levels.tolist()]
    if len(set(keys)) == len(keys):
        return column
    counts = pd.Series(category_counts(column, stands_for))
    commonest = counts.groupby(pd.Index(keys)).transform("idxmax")
    merged = levels[commonest.to_numpy()]
    odd = merged != levels
    found, read = (listing(each, quote=quoted_cell) for each in (levels[odd], merged[odd].unique()))
    note(
        f"In {column.name!r}, {found} was read as {read}. "
        "To keep such spellings apart, name the column with --nominal."
    )
    return _recoded(column, column.cat.codes.to_numpy(), merged)


def spelled_as(column: pd.Series, known: Sequence[str]) -> pd.Series:
    """Respell each category as the one of `known` that it matches, if it matches only one."""
    levels = list(map(CategoryRule(tuple(known), ()).category_of, column.cat.categories.tolist()))
    return _recoded(column, column.cat.codes.to_numpy(), pd.Index(levels, dtype=object))


def holds_collections(column: pd.Series) -> bool:
    """Return whether any cell is a list, a mapping or bytes, and not a single value."""
    if column.dtype != object:
        return False
    return any(issubclass(kind, _COLLECTIONS) for kind in set(map(type, column.to_numpy())))


def refuse_collections(column: pd.Series) -> None:
    if holds_collections(column):
        raise InputError(
            f"The column {column.name!r} holds lists, mappings or bytes. Give each cell one "
            "number or text."
        )


def _cells(values: ExtensionArray) -> list[object]:
    """Return the cells as a list. `tolist` is slow on a few rows of many categories."""
    if not isinstance(values, pd.Categorical):
        return values.tolist()
    categories = values.categories
    if len(categories) <= FEW_ROWS * len(values):
        categories = categories.tolist()
    return [None if code < 0 else categories[code] for code in values.codes.tolist()]


def _recoded(column: pd.Series, codes: Ints, levels: pd.Index) -> pd.Series:
    """Return the column in which code i means `levels[i]`, which may repeat or be missing."""
    renumbered, distinct = pd.factorize(levels, sort=True)
    lookup = np.append(renumbered, -1).astype(np.min_scalar_type(-len(levels) - 2))
    cells = pd.Categorical.from_codes(lookup.take(codes), distinct.astype(str), validate=False)
    return pd.Series(cells, column.index, name=column.name)


def spelling_keys(levels: Sequence[str]) -> Sequence[str]:
    """Return, for each category, the form that its other spellings share."""
    return list(map(_number_key, levels)) if len(levels) <= _MAX_SPELLINGS else levels


def _text_key(level: str) -> str:
    """Ignore case, spacing, a final period and the `.0` of a whole number."""
    key = " ".join(unicodedata.normalize("NFKC", level).casefold().split())
    key = key.removesuffix(".") or key
    return whole[1] if (whole := _WHOLE.fullmatch(key)) else key


def _number_key(level: str) -> str:
    """Also ignore leading zeros, which spreadsheets drop, and digits beyond float32's."""
    key = _text_key(level)
    if key.isdigit():
        return key.lstrip("0")
    return str(np.float32(key)) if _FRACTION.fullmatch(key) else key


def _truth_key(level: str) -> str:
    """Also take `yes`, `true` and 1 as one value, and their opposites as another."""
    key = _text_key(level)
    return TRUTHS.get(key, key)


# The ways to match a cell to a category, from the strictest to the loosest.
_KEYS = (_text_key, _number_key, _truth_key)
