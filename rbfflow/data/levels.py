"""Nominal columns: cells as categories of text, with their missing values and spellings."""

import re
import unicodedata
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from rbfflow.data.arrays import Ints
from rbfflow.data.errors import listing, note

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
# Past this many levels a column is taken as typed, and a model keeps no spellings for it.
MAX_SPELLINGS = 100_000

_WHOLE = re.compile(r"(-?\d+)[.,]00?")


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
    if column.dtype == object:
        column = column.map(as_text, na_action="ignore")
    codes, distinct = _factorize(column)
    if isinstance(distinct, pd.CategoricalIndex):
        distinct = distinct.astype(distinct.categories.dtype)
    if not isinstance(distinct.dtype, pd.StringDtype):
        distinct = pd.Index([as_text(value) for value in distinct.to_numpy()], dtype="string")
    levels = distinct.str.strip().str.rstrip("\0")
    return _recoded(column, codes, levels.where(~levels.isin(["", *missing])))


def level_counts(column: pd.Series) -> Ints:
    codes = column.cat.codes.to_numpy(int)
    return np.bincount(codes + 1, minlength=len(column.cat.categories) + 1)[1:]


def without(column: pd.Series, missing: Collection[str]) -> pd.Series:
    """The column with these levels as missing values."""
    found = column.cat.categories[column.cat.categories.isin(list(missing))]
    return column.cat.remove_categories(found) if len(found) else column


def merge_spellings(column: pd.Series) -> pd.Series:
    """Levels such as `Yes` and `yes`, or `1` and `1.0`, as the commonest of them."""
    levels = column.cat.categories
    if len(levels) > MAX_SPELLINGS:
        return column
    keys = pd.Index([_key(level) for level in levels.tolist()])
    if keys.is_unique:
        return column
    commonest = pd.Series(level_counts(column)).groupby(keys).transform("idxmax")
    merged = levels[commonest.to_numpy()]
    odd = merged != levels
    note(
        f"In {column.name!r}, {listing(levels[odd])} was read as {listing(merged[odd].unique())}. "
        "To keep such spellings apart, name the column with --nominal."
    )
    return _recoded(column, column.cat.codes.to_numpy(), merged)


def spelled_as(column: pd.Series, known: Sequence[str]) -> pd.Series:
    """Levels in the spelling of the training table, where only one of its levels fits."""
    levels, exact = column.cat.categories.tolist(), set(known)
    if not known or exact.issuperset(levels):
        return column
    fitting: dict[str, list[str]] = {}
    for level in known:
        fitting.setdefault(_code_key(level), []).append(level)
    for index, level in enumerate(levels):
        if level not in exact and len(fits := fitting.get(_code_key(level), [])) == 1:
            levels[index] = fits[0]
    return _recoded(column, column.cat.codes.to_numpy(), pd.Index(levels))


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


def _code_key(level: str) -> str:
    """A spreadsheet saves the code 007 as 7."""
    key = _key(level)
    return key.lstrip("0") if key.isdigit() else key
