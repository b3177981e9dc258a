"""Reading numeric columns, with their decimal marks, thousands separators, signs and units.

`NumberRule` is what training stores about a column, and `DecimalMarks` what a whole table shows
about its decimal mark. Plain numbers are cast at once. Any other text is taken apart by `_Cells`.
"""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rbfflow.data.arrays import Bools, Floats
from rbfflow.data.categories import (
    MISSING_WORDS,
    as_categories,
    as_text,
    category_counts,
    is_typed_text,
)
from rbfflow.data.errors import InputError, listing, note, quoted_cell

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
# The ends of a scale, such as <1 and 20+.
_BOUND = r"^[<>≤≥]=? ?|\+$"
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
_FEW_NUMBERS = 10
# Beyond this, a number's square overflows on the way to a spread.
_LARGEST = 1e100
# Shares seldom go above this, and percentages written without their sign mostly do.
_LARGEST_SHARE = 2


@dataclass(frozen=True)
class DecimalMarks:
    """The decimal marks of one table.

    Attributes:
        proven: Those that the user named, or that the table's first rows prove.
        named: Whether the user named the mark.
    """

    proven: frozenset[str] = frozenset()
    named: bool = False

    @classmethod
    def of(
        cls,
        columns: Iterable[pd.Series],
        missing: Collection[str],
        decimal: str | None,
        settled: bool = False,
    ) -> Self:
        """Find the marks that the columns' first rows prove, unless the user named `decimal`.

        `settled` says that training's mark decides where these rows do not, so no note is due.
        """
        if decimal:
            return cls(frozenset(decimal), True)
        marks, doubtful = set[str](), []
        for column in (column.head(SAMPLE_ROWS) for column in columns if column.dtype.kind == "O"):
            if not is_typed_text(column) or not _contains(column, "," if "." in marks else "[.,]"):
                continue
            cells = _Cells(column, missing)
            fitting = cells.marks()
            if cells.share(cells.fits[fitting[0]]) > 0.9:
                marks.update(fitting if len(fitting) == 1 else ())
                doubtful += cells.example_with(".")
        if doubtful and not marks and not settled:
            note(
                f"The point in numbers such as {quoted_cell(doubtful[0])} was read as a decimal "
                "mark. If it groups thousands, pass --decimal ,"
            )
        return cls(frozenset(marks))

    @property
    def decimal(self) -> str | None:
        return min(self.proven) if len(self.proven) == 1 else None


@dataclass(frozen=True)
class NumberRule:
    """How to read a numeric column.

    Attributes:
        missing: The user's spellings of a missing value, beside the usual ones.
        decimal: The mark that decides what `1,234` is, unless a later table proves the other.
        unit: Such as "$" or "%", or "" for none. None if training did not record it.
        size: The ninth decile of the absolute values, which tells shares from percentages.
    """

    kind: ClassVar[Literal["numeric"]] = "numeric"

    missing: tuple[str, ...] = ()
    decimal: str | None = None
    unit: str | None = None
    size: float = 0.0

    @classmethod
    def infer(
        cls, column: pd.Series, marks: DecimalMarks, missing: Collection[str], required: bool
    ) -> tuple[Self, Floats] | None:
        """Return the rule and the numbers, or None if they are not `required` and look nominal."""
        if (parsed := _parse(column, marks, tuple(missing), required, None)) is None:
            return None
        values, mark, unit = parsed
        if unit:
            how = "as hundredths" if unit == "%" else f"without the unit {unit!r}"
            note(f"{column.name!r} was read as numbers, {how}. If it is not, pass --nominal.")
        return cls(tuple(missing), mark, unit, _typical_size(values, 0.9)), values

    @property
    def takes_numbers_as_they_are(self) -> bool:
        return not self.missing and self.unit != "%"

    def read(self, column: pd.Series, marks: DecimalMarks) -> Floats:
        """Return the column as numbers. Refuse stray text, and another unit than training's."""
        if column.dtype == np.float64 and self.takes_numbers_as_they_are:
            return column.to_numpy()
        if marks.decimal is None and self.decimal:
            marks = DecimalMarks(frozenset(self.decimal))
        parsed = _parse(column, marks, self.missing, True, self.unit)
        assert parsed is not None
        if parsed.unit != self.unit and (size := _typical_size(parsed.values, 0.5)):
            self._check_unit(column, parsed.unit, size)
        return parsed.values

    def _check_unit(self, column: pd.Series, unit: str, size: float) -> None:
        name = column.name
        if self.unit == "%" and not unit:
            # A workbook stores 45% as 0.45, and so does `load`. Text could mean either.
            if not _holds_numbers(column) or size > max(1, 2 * self.size):
                raise InputError(
                    f"{name!r} held percentages in training, and here its numbers have no % sign, "
                    "so 45 could be 45% or 4,500%. Write the sign."
                )
            note(f"{name!r} held percentages in training, so 0.45 was read as 45%.")
        elif unit == "%" and self.unit == "" and self.size > _LARGEST_SHARE:
            raise InputError(
                f"{name!r} holds percentages, and in training it held plain numbers up to about "
                f"{self.size:,.3g}, so 45% could be 45 or 0.45. Write them as in training."
            )
        elif unit and self.unit:
            raise InputError(
                f"{name!r} is in {unit!r} here, and was in {self.unit!r} in training. Convert it."
            )
        elif unit:
            how = "as hundredths" if unit == "%" else f"without the unit {unit!r}"
            note(f"{name!r} was read {how}.")


def infinity_as_missing(numeric: Floats, names: Sequence[str]) -> Floats:
    """Replace infinity with NaN in an array of shape (rows, names), and refuse huge numbers."""
    highest = np.fmax.reduce(numeric, axis=None, initial=0)
    if float(max(highest, -np.fmin.reduce(numeric, axis=None, initial=0))) <= _LARGEST:
        return numeric
    infinite = np.isinf(numeric)
    for column in np.flatnonzero(infinite.any(axis=0)).tolist():
        note(f"Infinite values in {names[column]!r} were read as missing.")
    numeric = np.where(infinite, np.nan, numeric)
    if (huge := (np.abs(numeric, dtype=np.float64) > _LARGEST).any(axis=0)).any():
        where = listing(names[column] for column in np.flatnonzero(huge).tolist())
        raise InputError(
            f"A number beyond ±{_LARGEST:g} stands in {where}. Cap those cells or empty them."
        )
    return numeric


def is_code(column: pd.Series, whole: Floats) -> bool:
    """Return whether whole numbers are codes: with leading zeros, or too long for a float."""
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


class _Cells:
    """The distinct cells of a text column, each taken apart into sign, digits and unit."""

    def __init__(self, column: pd.Series, missing: Collection[str], truths: bool = False) -> None:
        """With `truths`, true and false are the numbers 1 and 0."""
        if column.dtype == object:
            column = column.map(_without_mark, na_action="ignore")
        self.column = as_categories(column, missing)
        self.counts = category_counts(self.column)
        text = pa.array(self.column.cat.categories.array, pa.large_string())
        text = pc.utf8_normalize(text, "NFKC")
        for pattern, replacement in _RESPELLINGS + _TRUTHS * truths:
            text = pc.replace_substring_regex(text, pattern, replacement)
        self.is_missing = _matches(text, _MISSING)
        self.is_bound = _matches(text, _BOUND)
        parts = pc.extract_regex(pc.replace_substring_regex(text, _BOUND, ""), _PARTS)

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
        """Return the decimal mark under which most cells are numbers, or both on a tie."""
        fitting = {mark: self.counts[fit].sum() for mark, fit in self.fits.items()}
        return [mark for mark, count in fitting.items() if count == max(fitting.values())]

    def share(self, chosen: Bools) -> float:
        """Return the share of the filled rows that the chosen distinct cells make up."""
        return self.counts[chosen].sum() / max(self.counts[~self.is_missing].sum(), 1)

    def example_with(self, mark: str) -> list[str]:
        """Return a list of one number that has this mark in it, or an empty list."""
        held = self.fits[mark] & _matches(self.digits, f"[{mark}]")
        return self.column.cat.categories[held][:1].tolist()

    def values(self, mark: str) -> Floats:
        digits = pc.if_else(self.fits[mark], self.digits, None)
        digits = pc.replace_substring_regex(digits, "[, '’]" if mark == "." else "[. '’]", "")
        values = _floats(pc.replace_substring(digits, ",", "."))
        return np.where(self.negative, -values, values)


class _Parsed(NamedTuple):
    values: Floats
    mark: str | None
    unit: str


def _parse(
    column: pd.Series,
    marks: DecimalMarks,
    missing: tuple[str, ...],
    required: bool,
    unit: str | None,
) -> _Parsed | None:
    """Read a column as numbers, or return None. A cell may leave out `unit`, training's unit."""
    parsed = None
    if required and isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if _holds_numbers(column) or (required and column.dtype.kind == "b"):
        parsed = _Parsed(_as_floats(column), marks.decimal, "")
    elif required or (is_typed_text(column) and not _is_mostly_words(column)):
        values = _plain_numbers(column, marks.decimal or ".") if len(marks.proven) < 2 else None
        if values is not None:
            parsed = _Parsed(values, marks.decimal, "")
        else:
            parsed = _parse_formatted(
                _Cells(column, missing, truths=required), marks, required, unit
            )
    for word in missing if parsed else ():
        with suppress(ValueError):
            assert parsed is not None
            number = float(word.replace(marks.decimal or ".", "."))
            parsed = parsed._replace(
                values=np.where(parsed.values == number, np.nan, parsed.values)
            )
    return parsed


def _as_floats(column: pd.Series) -> Floats:
    if isinstance(column.dtype, np.dtype) and column.dtype != object:
        return column.to_numpy(None if column.dtype.kind == "f" else np.float64)
    return column.to_numpy(np.float64, na_value=np.nan)


def _parse_formatted(
    cells: _Cells, table: DecimalMarks, required: bool, known: str | None
) -> _Parsed | None:
    """Read cells with separators, signs or units. `known` is training's unit, if it had one."""
    name, marks = cells.column.name, [*table.proven] if table.named else cells.marks()
    mark = table.decimal if table.decimal in marks else marks[0]
    values, fits, units = cells.values(mark), cells.fits[mark], cells.units
    if known and known != "%":
        units = np.where(units == "", known, units)
    totals = pd.Series(cells.counts[fits]).groupby(units[fits]).sum()
    unit = totals.idxmax() if len(totals) else ""
    if "%" in totals and known == "%":
        unit = "%"
    numbers = fits & ((units == unit) | (values == 0))
    words = ~numbers & ~cells.is_missing
    bounds = numbers & cells.is_bound
    # Beside few other numbers, <30 and >30 may well be categories.
    as_words = bounds & ((numbers & ~bounds).sum() <= _FEW_NUMBERS)
    if not required and _is_nominal(cells, numbers & ~as_words, words | as_words, unit):
        return None
    if words.any():
        # Among codes, such as postcodes, one with letters is no slip.
        if not required and is_code(
            pd.Series(cells.column.cat.categories[numbers]), values[numbers]
        ):
            return None
        raise _stray_text_error(cells, words)
    doubtful = cells.example_with(",") or (cells.example_with(".") if table.proven else [])
    if len(marks) > 1 and table.decimal is None and doubtful:
        raise InputError(
            f"In {name!r}, {doubtful[0]} could have a decimal mark or a thousands separator. "
            "Name the decimal mark: --decimal . or --decimal ,"
        )
    if bounds.any():
        example = cells.column.cat.categories[bounds][0]
        note(f"In {name!r}, a bound such as {quoted_cell(example)} was read as its number.")
    if mark == "," and table.decimal != ",":
        note(f"The commas in {name!r} were read as decimal marks. If not, pass --nominal.")
    values = np.append(values / 100 if unit == "%" else values, np.nan)[cells.column.cat.codes]
    return _Parsed(values, mark if len(marks) == 1 else table.decimal, unit)


def _typical_size(values: Floats, share: float) -> float:
    """Return a quantile of the absolute values other than zero, from a sample, or else 0."""
    for sample in (values[:: len(values) // SAMPLE_ROWS + 1], values):
        sizes = np.sort(np.abs(sample[np.isfinite(sample) & (sample != 0)]))
        if len(sizes):
            return float(sizes[int(share * len(sizes))])
    return 0.0


def _is_nominal(cells: _Cells, numbers: Bools, words: Bools, unit: str) -> bool:
    """Return whether the cells are categories, as 2, 3 and `5more` are, or flawed measurements."""
    many = numbers.sum() > min(_FEW_NUMBERS, cells.counts.sum() / 2)
    if not numbers.any():
        return not cells.column.cat.categories.isin(MISSING_WORDS).all()
    # In a code such as 017xx or 007AB, the letters are no unit.
    coded = set(unit) <= set("xX") or _matches(cells.digits.filter(numbers), r"^0\d").any()
    if unit.isalpha() and (coded or not many):
        return True
    if not words.any():
        return False
    rare = cells.share(words) <= 0.05 or cells.counts[words].sum() == 1
    if cells.share(numbers) > 0.5 and (rare or (many and words.sum() <= 5)):
        return False
    if many or cells.share(numbers) > 0.5:
        examples = listing(cells.column.cat.categories[words], most=3, quote=quoted_cell)
        note(
            f"{cells.column.name!r} mixes numbers with {examples}, so it was read as text. "
            "If those are missing values, name them with --missing."
        )
    return True


def _stray_text_error(cells: _Cells, words: Bools) -> InputError:
    strays = cells.column[np.append(words, False)[cells.column.cat.codes]]
    word, others = strays.iloc[0][:60], len(strays) - 1
    more = f" and {others:,} more rows have text too" if others else ""
    return InputError(
        f"The column {cells.column.name!r} holds numbers, but data row {strays.index[0] + 1:,} has "
        f"{quoted_cell(word)}{more}. Correct it, or pass {quoted_cell(f'--missing={word!r}')} if "
        "it is a missing value. To train on the column as text, use --nominal."
    )


def _holds_numbers(column: pd.Series) -> bool:
    if column.dtype != object:
        return column.dtype.kind in "iuf"
    kinds = ("decimal", "integer", "floating", "mixed-integer-float", "empty")
    # A mixture of floats and Decimals, or of either and pd.NA, is only "mixed" to pandas.
    kind = pd.api.types.infer_dtype(column)
    return kind in kinds or (kind.startswith("mixed") and all(map(_is_number, column.dropna())))


def _is_number(cell: object) -> bool:
    return isinstance(cell, Real | Decimal) and not isinstance(cell, bool)


def _contains(column: pd.Series, pattern: str) -> bool:
    return bool(_matches(_arrow(column), pattern).any())


def _plain_numbers(column: pd.Series, mark: str) -> Floats | None:
    """Cast a column of only plain numbers and common missing values. Return None for any other."""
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


def _is_mostly_words(column: pd.Series) -> bool:
    """Return whether a sample of the cells already shows that the column is text."""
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
    """Write a stored number so that it reads the same under either mark: 1.25 as 125e-2."""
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
