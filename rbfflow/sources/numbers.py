"""Numeric columns: which columns hold numbers, and what their marks mean."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Bools, Floats
from rbfflow.data.errors import InputError, listing, note
from rbfflow.data.levels import MISSING_WORDS, is_typed_text
from rbfflow.sources.number_syntax import SAMPLE_ROWS, Cells, contains, is_wordy, plain_numbers
from rbfflow.sources.source import Source

_FEW_NUMBERS = 10


@dataclass(frozen=True)
class Numbers:
    """How one table writes its numbers.

    Attributes:
        marks: The decimal marks that the user named or that the table's first rows prove.
        named: Whether the user named the mark.
        missing: The user's spellings of a missing value.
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
        for _, column in features.head(SAMPLE_ROWS).items():
            if not is_typed_text(column):
                continue
            if not contains(column, "," if "." in marks else "[.,]"):
                continue
            cells = Cells(column, missing)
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
        elif required or (is_typed_text(column) and not is_wordy(column)):
            if len(self.marks) < 2:
                values = plain_numbers(column, self.decimal or ".")
            if values is None:
                values = self._spelled(Cells(column, self.missing), required)
        if values is None:
            return None
        for word in self.missing:
            with suppress(ValueError):
                number = float(word.replace(self.decimal or ".", "."))
                values = np.where(values == number, np.nan, values)
        if (infinite := np.isinf(values)).any():
            note(f"Infinite values in {column.name!r} were read as missing.")
            values = np.where(infinite, np.nan, values)
        return pd.Series(values, column.index, name=column.name, copy=False)

    def _spelled(self, cells: Cells, required: bool) -> Floats | None:
        name, marks = cells.column.name, [*self.marks] if self.named else cells.marks()
        mark = self.decimal if self.decimal in marks else marks[0]
        values, fits = cells.values(mark), cells.fits[mark]
        totals = pd.Series(cells.counts[fits]).groupby(cells.units[fits]).sum()
        unit = totals.idxmax() if len(totals) else ""
        numbers = fits & ((cells.units == unit) | (values == 0))
        words = ~numbers & ~cells.is_missing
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


def _is_nominal(cells: Cells, numbers: Bools, words: Bools, unit: str) -> bool:
    """Tell levels such as 2, 3, 4 and `5more` from measurements with a stray word among them."""
    many = numbers.sum() > min(_FEW_NUMBERS, cells.counts.sum() / 2)
    if not numbers.any():
        return not cells.column.cat.categories.isin(MISSING_WORDS).all()
    if unit.isalpha() and not many:
        return True
    if not words.any():
        return False
    rare = cells.share(words) <= 0.05 or cells.counts[words].sum() == 1
    if cells.share(numbers) > 0.5 and (rare or (many and words.sum() <= 5)):
        return False
    if many or cells.share(numbers) > 0.5:
        training_set = listing(cells.column.cat.categories[words], most=3)
        note(
            f"{cells.column.name!r} mixes numbers with {training_set}, so it was read as text. "
            "If those are missing values, name them with --missing."
        )
    return True


def _stray(cells: Cells, words: Bools) -> InputError:
    strays = cells.column[np.append(words, False)[cells.column.cat.codes]]
    word, others = strays.iloc[0][:60], len(strays) - 1
    return InputError(
        f"The column {cells.column.name!r} holds numbers, but data row {strays.index[0] + 1:,} has "
        f"{word!r}{f' and {others:,} more rows have text too' if others else ''}. Correct it, or "
        f"pass --missing={word!r} if it is a missing value. To train on the column as text, "
        "use --nominal."
    )


def _holds_numbers(column: pd.Series) -> bool:
    if column.dtype != object:
        return column.dtype.kind in "iuf"
    kinds = ("decimal", "integer", "floating", "mixed-integer-float", "empty")
    return pd.api.types.infer_dtype(column) in kinds
