"""The syntax of numbers in text: marks, grouping, signs and units."""

from collections.abc import Collection
from contextlib import suppress
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rbfflow.data.arrays import Bools, Floats
from rbfflow.data.levels import MISSING_WORDS, as_levels, as_text, is_typed_text, level_counts

SAMPLE_ROWS = 1000

_SAMPLE_RUNS = 20
_LEAST_OF_LENGTH = np.array([0, 0, *(10.0**zeros for zeros in range(1, 20))])
_MISSING = r"(?i)^([-—?.]+|n\.?/?a\.?|-?nan|<?(null|na)>?|none|missing|\\n|#[a-z/0]+[!?]?)$"
# Typographic minus signs, and the accounting format of spreadsheets: $ (3.50), and $ - for zero.
_RESPELLINGS = (
    ("[−–]", "-"),
    (r"^([$€£¥₹]) *(\(?)", r"\2\1"),
    (r"^([$€£¥₹])-$|^- *([$€£¥₹])$", r"0\1\2"),
)
_TRUTHS = (("^(?i:true)$", "1"), ("^(?i:false)$", "0"))
_SYMBOLS = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}
_CURRENCIES = (
    r"(?:US|[ACR]|CA|AU|HK|NZ)\$|USD|EUR|GBP|JPY|INR|AED|AUD|BRL|CAD|CHF|CNY|CZK|DKK|HKD|HUF|IDR"
    "|ILS|KRW|MXN|NGN|NOK|NZD|PLN|RUB|SEK|SGD|THB|TRY|ZAR"
)
_PARTS = (
    r"^(?P<open>\(?)(?P<sign>[-+]?)(?P<currency>[$€£¥₹]|" + _CURRENCIES + r"|) ?(?P<inner_sign>-?)"
    r"(?P<digits>[.,]?\d(?:[\d.,'’ ]*[\d.])?(?:[eE][-+]?\d+)?|(?i:inf(?:inity)?))(?P<minus>-?)"
    r"(?P<unit> ?[%$€£¥₹]| [A-Za-z°μ][A-Za-z/23]{0,9}|[A-Za-z°μ][A-Za-z/]{1,4}|)(?P<close>\)?)$"
)
_NUMBER = (
    r"^((\d+|[1-9]\d{{0,2}}(([{group} '’]\d{{3}})+|({group}\d\d)+{group}\d{{3}}))({mark}\d*)?"
    r"|{mark}\d+)([eE][-+]?\d+)?$|^(?i:inf(inity)?)$"
)
_PATTERNS = {
    ".": _NUMBER.format(group=",", mark=r"\."),
    ",": _NUMBER.format(group=r"\.", mark=",").replace(r"|(\.\d\d)+\.\d{3}", ""),
}


class Cells:
    """The distinct cells of a text column, each taken apart into sign, digits and unit."""

    def __init__(self, column: pd.Series, missing: Collection[str], truths: bool = False) -> None:
        """With `truths`, true and false are the numbers 1 and 0."""
        if column.dtype == object:
            column = column.map(_without_mark, na_action="ignore")
        self.column = as_levels(column, missing)
        self.counts = level_counts(self.column)
        text = pa.array(self.column.cat.categories.array, pa.large_string())
        text = pc.utf8_normalize(text, "NFKC")
        for pattern, replacement in _RESPELLINGS + _TRUTHS * truths:
            text = pc.replace_substring_regex(text, pattern, replacement)
        self.is_missing = _matches(text, _MISSING)
        parts = pc.extract_regex(text, _PARTS)

        def part(name: str) -> pd.Series:
            return pc.struct_field(parts, name).fill_null("").to_pandas()

        self.digits = pc.struct_field(parts, "digits").fill_null("")
        signs = part("open") + part("sign") + part("inner_sign") + part("minus") + part("close")
        self.negative = signs.isin(["-", "()"]).to_numpy()
        self.units = (
            (part("currency") + part("unit").str.strip()).replace(_SYMBOLS).to_numpy(object)
        )
        signed = self.negative | signs.isin(["", "+"]).to_numpy()
        self.fits = {mark: signed & _matches(self.digits, p) for mark, p in _PATTERNS.items()}

    def marks(self) -> list[str]:
        """The decimal marks under which most cells are numbers: both, where nothing tells."""
        fitting = {mark: self.counts[fit].sum() for mark, fit in self.fits.items()}
        return [mark for mark, count in fitting.items() if count == max(fitting.values())]

    def share(self, chosen: Bools) -> float:
        return self.counts[chosen].sum() / max(self.counts[~self.is_missing].sum(), 1)

    def holding(self, mark: str) -> list[str]:
        """The numbers that have this mark in them."""
        held = self.fits[mark] & _matches(self.digits, f"[{mark}]")
        return self.column.cat.categories[held][:1].tolist()

    def values(self, mark: str) -> Floats:
        digits = pc.if_else(self.fits[mark], self.digits, None)
        digits = pc.replace_substring_regex(digits, "[, '’]" if mark == "." else "[. '’]", "")
        values = _floats(pc.replace_substring(digits, ",", "."))
        return np.where(self.negative, -values, values)


def contains(column: pd.Series, pattern: str) -> bool:
    return bool(_matches(_arrow(column), pattern).any())


def is_code(column: pd.Series, whole: Floats) -> bool:
    """Whether whole numbers are codes: they have leading zeros, or too many digits for a float."""
    if (np.floor(whole[:SAMPLE_ROWS]) < whole[:SAMPLE_ROWS]).any():
        return False
    if not is_typed_text(column):
        return column.dtype.kind in "iuO" and bool((np.abs(whole) > 2**53).any())
    text = _arrow(column)
    # Only a cell that is longer than its number's digits can have a leading zero.
    lengths = pc.binary_length(text).fill_null(0).to_numpy(zero_copy_only=False)
    suspects = (whole < _LEAST_OF_LENGTH.take(lengths, mode="clip")) | (whole > 2**53)
    if not suspects.any() or (np.floor(whole) < whole).any():
        return False
    return bool(_matches(text.filter(suspects), r"^\s*(0\d+|\d{16,})\s*$").any())


def plain_numbers(column: pd.Series, mark: str) -> Floats | None:
    """The fast way, for a column of nothing but plain numbers and the commonest missing values."""
    if not isinstance(column.dtype, pd.StringDtype):
        return None
    text = _arrow(column)
    if mark == ",":
        if pc.any(pc.match_substring(text, ".")).as_py():
            return None
        text = pc.replace_substring(text, ",", ".")
    for tidy in (lambda cells: cells, _unpadded_with_nulls):
        # A failing cast is slow, so a few cells go first.
        with suppress(pa.ArrowInvalid):
            _floats(tidy(text[:50]))
            return _floats(tidy(text))
    return None


def is_wordy(column: pd.Series) -> bool:
    """Whether a sample already shows that the column is text."""
    text = _arrow(column)
    if len(text) > SAMPLE_ROWS:
        # Runs of rows are views. Single rows from all over would first copy the whole column.
        starts = range(0, len(text), len(text) // _SAMPLE_RUNS)
        runs = [text[start : start + SAMPLE_ROWS // _SAMPLE_RUNS] for start in starts]
        text = pa.concat_tables(pa.table({"": run}) for run in runs).combine_chunks()[0]
    words = _matches(text, "^ *[A-Za-z]")
    if words.any():
        text = pc.ascii_trim_whitespace(text)
        words = words & ~_matches(text, _MISSING) & ~_matches(text, rf"^({_CURRENCIES}) ?-?\d")
    return bool(words.sum() > 0.9 * len(text))


def _without_mark(cell: object) -> str:
    """A number that the source stores as one is the same under either mark: 1.25 is 125e-2."""
    if isinstance(cell, Decimal) and cell.is_finite() and cell != cell.to_integral_value():
        cell = float(cell)
    if not isinstance(cell, float) or not np.isfinite(cell) or cell.is_integer():
        return as_text(cell)
    whole, _, fraction = np.format_float_positional(cell).partition(".")
    return f"{whole}{fraction}e-{len(fraction)}"


def _unpadded_with_nulls(text: pa.Array) -> pa.Array:
    text = pc.ascii_trim_whitespace(text)
    return pc.if_else(pc.is_in(text, pa.array(["", *MISSING_WORDS])), None, text)


def _arrow(column: pd.Series) -> pa.Array:
    return pa.array(column.astype("string[pyarrow]") if column.dtype == object else column)


def _floats(text: pa.Array) -> Floats:
    return pc.cast(text, pa.float64()).to_numpy(zero_copy_only=False)


def _matches(text: pa.Array, pattern: str) -> Bools:
    return pc.match_substring_regex(text, pattern).fill_null(False).to_numpy(zero_copy_only=False)
