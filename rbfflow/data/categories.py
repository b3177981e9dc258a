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

from rbfflow.data.arrays import Ints
from rbfflow.data.errors import InputError, listing, note

# `None` and `-` are absent because they are common levels.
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
# Past this many levels a column is taken as typed, with no other spellings.
MAX_SPELLINGS = 100_000

TRUTHS = dict.fromkeys(("true", "t", "yes", "y"), "1") | dict.fromkeys(
    ("false", "f", "no", "n"), "0"
)

_WHOLE = re.compile(r"(-?\d+)[.,]00?")
_FRACTION = re.compile(r"-?\d{0,7}\.\d+(e-?\d+)?")
_COLLECTIONS = (list, tuple, set, frozenset, dict, np.ndarray, bytes, bytearray, memoryview)
# Up to here, looking each cell up is quicker than finding the distinct ones first.
FEW_ROWS = 32


@dataclass(frozen=True, eq=False)
class LevelRule:
    """A nominal column.

    Attributes:
        levels: Those of training. A cell is one of them if it is written so, or else if it is
            another spelling of only one: `TRUE` or 1 of `True`, 7 of `007`.
        missing: The cells that count as empty, unless they are levels.
    """

    kind: ClassVar[Literal["nominal"]] = "nominal"

    levels: tuple[str, ...]
    missing: tuple[str, ...] = MISSING_WORDS

    def read(self, column: pd.Series) -> pd.Categorical:
        """Categories: the rule's levels, then any that training never saw."""
        refuse_collections(column)
        if len(column) <= FEW_ROWS:
            rows: Ints = np.arange(len(column))
            cells = _cells(column)
        else:
            rows, distinct = _factorize(column)
            cells = distinct.tolist()
        levels = [self.level_of(cell) for cell in cells]
        known, dtype = self._codes, self._dtype
        if unseen := list(dict.fromkeys(v for v in levels if v is not None and v not in known)):
            known = known | {level: code for code, level in enumerate(unseen, len(known))}
            dtype = pd.CategoricalDtype(list(known))
        codes = np.array([-1 if level is None else known[level] for level in (*levels, None)])[rows]
        if (
            unseen
            and 2 * np.count_nonzero(codes >= len(self.levels)) > np.count_nonzero(codes >= 0) > 1
        ):
            note(
                f"Most rows have a level of {column.name!r} that the model never saw. Check that "
                f"it is written as in training: {listing(self.levels[:1_000], most=3)}."
            )
        return pd.Categorical.from_codes(codes, dtype=dtype, validate=False)

    def level_of(self, cell: object) -> str | None:
        """The level that a cell stands for, which may be a new one. None if it is missing."""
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
        for level in self.levels if len(self.levels) <= MAX_SPELLINGS else ():
            for key, levels in zip(_KEYS, respellings, strict=True):
                levels.setdefault(key(level), []).append(level)
        # Among other levels, a lone `N` or `0` need not mean no.
        if set(respellings[-1]) - {"0", "1"}:
            respellings[-1] = {}
        return respellings


def is_typed_text(column: pd.Series) -> bool:
    """Whether the cells are text whose meaning the source leaves open."""
    if column.dtype == object:
        return pd.api.types.infer_dtype(column) in ("string", "mixed-integer", "mixed")
    return isinstance(column.dtype, pd.StringDtype)


def as_text(value: object) -> str:
    """A level or label as text. 3.0 is "3", as a missing value makes pandas' integers floats."""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return str(value)


def as_levels(column: pd.Series, missing: Collection[str] = ()) -> pd.Series:
    """Any column as sorted categories of unpadded text, without empty cells or `missing`."""
    refuse_collections(column)
    if column.dtype == object:
        column = column.map(as_text, na_action="ignore")
    codes, distinct = _factorize(column)
    if isinstance(distinct, pd.CategoricalIndex):
        distinct = distinct.astype(distinct.categories.dtype)
    if not isinstance(distinct.dtype, pd.StringDtype):
        distinct = pd.Index([as_text(value) for value in distinct.to_numpy()], dtype="string")
    levels = distinct.str.strip().str.rstrip("\0")
    return _recoded(column, codes, levels.where(~levels.isin(["", *missing])))


def level_counts(column: pd.Series, weights: pd.Series | None = None) -> Ints:
    codes = column.cat.codes.to_numpy(int)
    return np.bincount(codes + 1, weights, len(column.cat.categories) + 1)[1:]


def without(column: pd.Series, missing: Collection[str]) -> pd.Series:
    """The column with these levels as missing values."""
    found = column.cat.categories[column.cat.categories.isin(list(missing))]
    return column.cat.remove_categories(found) if len(found) else column


def merge_spellings(column: pd.Series, stands_for: pd.Series | None = None) -> pd.Series:
    """Levels such as `Yes` and `yes`, or `1` and `1.0`, as the commonest of them."""
    levels = column.cat.categories
    if len(levels) > MAX_SPELLINGS:
        return column
    keys = pd.Index([_key(level) for level in levels.tolist()])
    if keys.is_unique:
        return column
    commonest = pd.Series(level_counts(column, stands_for)).groupby(keys).transform("idxmax")
    merged = levels[commonest.to_numpy()]
    odd = merged != levels
    note(
        f"In {column.name!r}, {listing(levels[odd])} was read as {listing(merged[odd].unique())}. "
        "To keep such spellings apart, name the column with --nominal."
    )
    return _recoded(column, column.cat.codes.to_numpy(), merged)


def spelled_as(column: pd.Series, known: Sequence[str]) -> pd.Series:
    """Levels in the spelling of the training table, where only one of its levels fits."""
    levels = list(map(LevelRule(tuple(known), ()).level_of, column.cat.categories.tolist()))
    return _recoded(column, column.cat.codes.to_numpy(), pd.Index(levels, dtype=object))


def holds_collections(column: pd.Series) -> bool:
    """Whether its cells are lists, mappings or bytes, and not single values."""
    if column.dtype != object:
        return False
    return any(issubclass(kind, _COLLECTIONS) for kind in set(map(type, column.to_numpy())))


def refuse_collections(column: pd.Series) -> None:
    if holds_collections(column):
        raise InputError(
            f"The column {column.name!r} holds lists, mappings or bytes. Give each cell one "
            "number or text."
        )


def _cells(column: pd.Series) -> list[object]:
    """As `tolist`, which is slow on a few rows of categories."""
    if not isinstance(values := column.array, pd.Categorical):
        return column.tolist()
    return [None if code < 0 else values.categories[code] for code in values.codes.tolist()]


def _factorize(column: pd.Series) -> tuple[Ints, pd.Index]:
    """pandas copies the codes of pyarrow's text several times over, which shows in a long file."""
    in_arrow = isinstance(column.dtype, pd.StringDtype) and column.dtype.storage == "pyarrow"
    if not in_arrow or column.empty:
        return pd.factorize(column)
    chunks = pa.chunked_array(pa.array(column)).dictionary_encode().chunks
    codes = [(c.indices.fill_null(-1) if c.null_count else c.indices).to_numpy() for c in chunks]
    return np.concatenate(codes), pd.Index(chunks[-1].dictionary.to_pandas(), dtype=column.dtype)


def _recoded(column: pd.Series, codes: Ints, levels: pd.Index) -> pd.Series:
    """The column in which code i means `levels[i]`, which may repeat or be missing."""
    renumbered, distinct = pd.factorize(levels, sort=True)
    lookup = np.append(renumbered, -1).astype(np.min_scalar_type(-len(levels) - 2))
    cells = pd.Categorical.from_codes(lookup.take(codes), distinct.astype(str), validate=False)
    return pd.Series(cells, column.index, name=column.name)


def _key(level: str) -> str:
    key = " ".join(unicodedata.normalize("NFKC", level).casefold().split())
    key = key.removesuffix(".") or key
    return whole[1] if (whole := _WHOLE.fullmatch(key)) else key


def _number_key(level: str) -> str:
    """A spreadsheet saves the code 007 as 7, and float32 keeps 0.1 as 0.10000000149."""
    key = _key(level)
    if key.isdigit():
        return key.lstrip("0")
    return str(np.float32(key)) if _FRACTION.fullmatch(key) else key


def _truth_key(level: str) -> str:
    key = _key(level)
    return TRUTHS.get(key, key)


# Ever looser ways for a cell to be a level.
_KEYS = (_key, _number_key, _truth_key)
