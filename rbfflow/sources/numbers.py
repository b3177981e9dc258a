"""Numeric columns: numbers as people and spreadsheets write them."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rbfflow.arrays import Bools, Floats
from rbfflow.errors import InputError, listing, note
from rbfflow.sources.levels import GAP_WORDS, as_levels, is_typed_text, level_counts
from rbfflow.sources.source import Source

_SAMPLE_ROWS = 1000
_FEW_NUMBERS = 10
_POWERS = 10.0 ** np.arange(20)
_GAP = r"(?i)^([-–—?.]+|n\.?/?a\.?|-?nan|<?(null|na)>?|none|missing|\\n|#[a-z/0]+[!?]?)$"
_PARTS = (
    r"^(?P<open>\(?)(?P<sign>[-+]?)(?P<currency>[$€£¥₹]?) ?(?P<inner_sign>-?)"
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


class _Cells:
    """The distinct cells of a text column, each taken apart into sign, digits and unit."""

    def __init__(self, column: pd.Series, missing: Collection[str]) -> None:
        self.column = as_levels(column, missing)
        self.counts = level_counts(self.column)
        text = pa.array(self.column.cat.categories.array, pa.large_string())
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
        self.gap = _matches(text, _GAP)
        parts = pc.extract_regex(text, _PARTS)

        def part(name: str) -> pd.Series:
            return pc.struct_field(parts, name).fill_null("").to_pandas()

        self.digits = pc.struct_field(parts, "digits").fill_null("")
        signs = part("open") + part("sign") + part("inner_sign") + part("minus") + part("close")
        self.negative = signs.isin(["-", "()"]).to_numpy()
        self.units = (part("currency") + part("unit").str.strip()).to_numpy(object)
        signed = self.negative | signs.isin(["", "+"]).to_numpy()
        self.fits = {mark: signed & _matches(self.digits, p) for mark, p in _PATTERNS.items()}

    def marks(self) -> list[str]:
        """The decimal marks under which most cells are numbers: both, where nothing tells."""
        fitting = {mark: self.counts[fit].sum() for mark, fit in self.fits.items()}
        return [mark for mark, count in fitting.items() if count == max(fitting.values())]

    def share(self, chosen: Bools) -> float:
        return self.counts[chosen].sum() / max(self.counts[~self.gap].sum(), 1)

    def holding(self, mark: str) -> list[str]:
        """The numbers that have this mark in them."""
        held = self.fits[mark] & _matches(self.digits, f"[{mark}]")
        return self.column.cat.categories[held][:1].tolist()

    def values(self, mark: str) -> Floats:
        digits = pc.if_else(self.fits[mark], self.digits, None)
        digits = pc.replace_substring_regex(digits, "[, '’]" if mark == "." else "[. '’]", "")
        values = _floats(pc.replace_substring(digits, ",", "."))
        return np.where(self.negative, -values, values)


@dataclass(frozen=True)
class Numbers:
    """How one table writes its numbers.

    Attributes:
        marks: The decimal marks that the user named or that the table's first rows prove.
        named: Whether the user named the mark.
        missing: The user's spellings of a gap.
    """

    marks: frozenset[str]
    named: bool
    missing: tuple[str, ...]

    @classmethod
    def of(cls, features: pd.DataFrame, source: Source, earlier_mark: str | None) -> Self:
        """Work out the style. `earlier_mark` decides where the table itself does not."""
        missing = tuple(source.missing or ())
        if source.decimal:
            return cls(frozenset(source.decimal), True, missing)
        marks, doubtful = set[str](), []
        for _, column in features.head(_SAMPLE_ROWS).items():
            if not is_typed_text(column):
                continue
            if not _matches(_arrow(column), "," if "." in marks else "[.,]").any():
                continue
            cells = _Cells(column, missing)
            fitting = cells.marks()
            if cells.share(cells.fits[fitting[0]]) > 0.9:
                marks.update(fitting if len(fitting) == 1 else ())
                doubtful += cells.holding(".")
        if not marks and earlier_mark:
            marks = {earlier_mark}
        elif not marks and doubtful:
            note(
                f"The point in numbers such as {doubtful[0]} was read as a decimal mark. "
                "If it groups thousands, pass --decimal ,"
            )
        return cls(frozenset(marks), False, missing)

    @property
    def decimal(self) -> str | None:
        return min(self.marks) if len(self.marks) == 1 else None

    def read(self, column: pd.Series, required: bool) -> pd.Series | None:
        """The column as float64, or None if it is nominal and numbers are not `required`."""
        values = None
        if _holds_numbers(column) or (required and column.dtype.kind == "b"):
            values = column.astype(float).to_numpy()
        elif required or (is_typed_text(column) and not _is_wordy(column)):
            if len(self.marks) < 2:
                values = _plain(column, self.decimal or ".")
            if values is None:
                values = self._spelled(_Cells(column, self.missing), required)
        if values is None:
            return None
        for word in self.missing:
            with suppress(ValueError):
                values = np.where(values == float(word.replace(",", ".")), np.nan, values)
        if (infinite := np.isinf(values)).any():
            note(f"Infinite values in {column.name!r} were read as gaps.")
            values = np.where(infinite, np.nan, values)
        return pd.Series(values, column.index, name=column.name, copy=False)

    def _spelled(self, cells: _Cells, required: bool) -> Floats | None:
        name, marks = cells.column.name, [*self.marks] if self.named else cells.marks()
        mark = self.decimal if self.decimal in marks else marks[0]
        values, fits = cells.values(mark), cells.fits[mark]
        totals = pd.Series(cells.counts[fits]).groupby(cells.units[fits]).sum()
        unit = totals.idxmax() if len(totals) else ""
        numbers = fits & ((cells.units == unit) | (values == 0))
        words = ~numbers & ~cells.gap
        if not required and _is_nominal(cells, numbers, words, unit):
            return None
        if words.any():
            raise _stray(cells, words)
        doubtful = cells.holding(",") or (cells.holding(".") if self.marks else [])
        if len(marks) > 1 and self.decimal is None and doubtful:
            raise InputError(
                f"In {name!r}, {doubtful[0]} could have a decimal mark or a thousands separator. "
                "Name the decimal mark: --decimal . or --decimal ,"
            )
        if mark == "," and self.decimal != ",":
            note(f"The commas in {name!r} were read as decimal marks. If not, pass --nominal.")
        if unit:
            how = "as hundredths" if unit == "%" else f"without the unit {unit!r}"
            note(f"{name!r} was read as numbers, {how}. If it is not, pass --nominal.")
        values = values / 100 if unit == "%" else values
        return np.append(values, np.nan)[cells.column.cat.codes]


def is_code(column: pd.Series, values: pd.Series) -> bool:
    """Whether whole numbers are codes: they have leading zeros, or too many digits for a float."""
    whole = values.to_numpy()
    if (whole[:_SAMPLE_ROWS] % 1 > 0).any() or (np.floor(whole) < whole).any():
        return False
    if not is_typed_text(column):
        return column.dtype.kind in "iu" and bool((np.abs(whole) > 2**53).any())
    text = _arrow(column)
    # Only a cell that is longer than its number's digits can have a leading zero.
    lengths = pc.binary_length(text).fill_null(0).to_numpy(zero_copy_only=False)
    suspects = (lengths > 1) & (whole < _POWERS.take(lengths - 1, mode="clip")) | (whole > 2**53)
    if not suspects.any():
        return False
    return bool(_matches(text.filter(suspects), r"^\s*(0\d+|\d{16,})\s*$").any())


def _is_nominal(cells: _Cells, numbers: Bools, words: Bools, unit: str) -> bool:
    """Tell levels such as 2, 3, 4 and `5more` from measurements with a stray word among them."""
    many = numbers.sum() > min(_FEW_NUMBERS, cells.counts.sum() / 2)
    if not numbers.any():
        return not cells.column.cat.categories.isin(GAP_WORDS).all()
    if unit.isalpha() and not many:
        return True
    if not words.any():
        return False
    rare = cells.share(words) <= 0.05 or cells.counts[words].sum() == 1
    if cells.share(numbers) > 0.5 and (rare or (many and words.sum() <= 5)):
        return False
    if many or cells.share(numbers) > 0.5:
        examples = listing(cells.column.cat.categories[words], most=3)
        note(
            f"{cells.column.name!r} mixes numbers with {examples}, so it was read as text. "
            "If those are gaps, name them with --missing."
        )
    return True


def _stray(cells: _Cells, words: Bools) -> InputError:
    strays = cells.column[np.append(words, False)[cells.column.cat.codes]]
    word, others = strays.iloc[0][:60], len(strays) - 1
    return InputError(
        f"The column {cells.column.name!r} holds numbers, but data row {strays.index[0] + 1:,} has "
        f"{word!r}{f' and {others:,} more rows have text too' if others else ''}. Correct it, or "
        f"pass --missing {word!r} if it is a gap. To train on the column as text, use --nominal."
    )


def _holds_numbers(column: pd.Series) -> bool:
    if column.dtype != object:
        return column.dtype.kind in "iuf"
    kinds = ("decimal", "integer", "floating", "mixed-integer-float", "empty")
    return pd.api.types.infer_dtype(column) in kinds


def _plain(column: pd.Series, mark: str) -> Floats | None:
    """The fast way, for a column of nothing but plain numbers and the commonest gaps."""
    if not isinstance(column.dtype, pd.StringDtype):
        return None
    text = _arrow(column)
    if mark == ",":
        if pc.any(pc.match_substring(text, ".")).as_py():
            return None
        text = pc.replace_substring(text, ",", ".")
    for tidy in (lambda cells: cells, _unpadded_with_gaps):
        # A failing cast is slow, so a few cells go first.
        with suppress(pa.ArrowInvalid):
            _floats(tidy(text[:50]))
            return _floats(tidy(text))
    return None


def _is_wordy(column: pd.Series) -> bool:
    """Whether a sample already shows that the column is text."""
    text = _arrow(column.iloc[:: len(column) // _SAMPLE_ROWS + 1])
    words = _matches(text, "^ *[A-Za-z]")
    if words.any():
        words = words & ~_matches(pc.ascii_trim_whitespace(text), _GAP)
    return bool(words.sum() > 0.9 * len(text))


def _unpadded_with_gaps(text: pa.Array) -> pa.Array:
    text = pc.ascii_trim_whitespace(text)
    return pc.if_else(pc.is_in(text, pa.array(["", *GAP_WORDS])), None, text)


def _arrow(column: pd.Series) -> pa.Array:
    return pa.array(column.astype("string[pyarrow]") if column.dtype == object else column)


def _floats(text: pa.Array) -> Floats:
    return pc.cast(text, pa.float64()).to_numpy(zero_copy_only=False)


def _matches(text: pa.Array, pattern: str) -> Bools:
    return pc.match_substring_regex(text, pattern).fill_null(False).to_numpy(zero_copy_only=False)
