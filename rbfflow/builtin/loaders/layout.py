"""Finding the table among the rows of a text file or a sheet: its title, header and totals."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rbfflow.builtin.loaders.files import TEXT
from rbfflow.plugin import InputError, Request, check_shape, note, quoted_cell

ROW_NAMES = "row.names"
SAMPLE_ROWS = 200
_ROWS_TO_TYPE = 30

Row = Sequence[str]

_NUMBER = re.compile(r"[-+−($€£]*\s?[.,]?\d(?:[\d.,']|\s\d{3})*(?:[eE][-+]?\d+)?[-)%$€£]?")
_MISSING = re.compile(r"|[-?.]|n/?a|nan|null|none|\\n|#.*", re.IGNORECASE)
_TOTAL = re.compile(r"(?:grand |sub)?(?:totals?|sum|average)\s?:?", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """The number of rows above the table and above its data, and the columns' names."""

    above: int
    above_data: int
    header: bool
    names: list[str]
    numbered: bool = False
    """Whether a row of column numbers stands above the header."""


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def is_blank(row: Row) -> bool:
    return not any(cell.strip() for cell in row)


def usual_width(rows: Sequence[Row]) -> tuple[int, int]:
    """Return the commonest number of cells, the larger on a tie, and how many rows have it."""
    widths = Counter(len(row) for row in rows if not is_blank(row))
    return max(widths.items(), key=lambda pair: pair[::-1], default=(0, 0))


def find_layout(
    rows: Sequence[Row], name: str, request: Request, header: bool | None, at_top: bool
) -> Layout:
    """Find the table in the first rows. With `at_top`, the user has said that no title is left."""
    rows = [[cell.strip() for cell in row] for row in rows]
    filled = [index for index, row in enumerate(rows) if any(row)]
    if not filled:
        raise InputError(f"{name} is empty.")
    check_shape(name, 0, len(rows[filled[-1]]))
    filled = _without_copies_of_top(rows, filled)
    sample = _FirstRows([rows[index] for index in filled])
    numbered = not at_top and header is not False and sample.has_numbers_above_header()
    if numbered:
        note(f"The row of column numbers in {name} was skipped. To keep it, pass --skip-rows 0.")
        filled = filled[1:]
        sample = _FirstRows(sample.rows[1:])
    expected = {column.casefold() for column in request.columns}
    first = 0 if at_top else sample.first_row(expected)
    top = sample.rows[first]
    if header is None:
        if request.reading.get("header") is False:
            header = sample.has_words_over_numbers(top)
        else:
            header = bool(expected & {cell.casefold() for cell in top}) or sample.is_header(top)
            if not header:
                note(
                    f"The first row of {name} looks like data, so the columns were named column_1 "
                    "and so on. If it is a header, pass --header."
                )
            elif not expected and any(map(is_number, top)):
                note(f"The first row of {name} was read as a header. If not, pass --no-header.")
    if first:
        title = next(filter(None, sample.rows[0]))
        note(
            f"The text above the table in {name} ({quoted_cell(title[:40])}) was skipped. "
            "Set --skip-rows to start elsewhere."
        )
    if not header:
        return Layout(filled[first], filled[first], False, [""] * len(top))
    if not at_top and sample.holds_units(first + 1):
        note(f"The row of units below the header of {name} was skipped.")
        return Layout(filled[first], filled[first + 1] + 1, True, list(top), numbered)
    return Layout(filled[first], filled[first] + 1, True, list(top), numbered)


def is_column_numbers(row: Row) -> bool:
    """Return whether the cells count up from 0 or 1. Empty ones, as above an index, are ignored."""
    cells = [cell.strip().removesuffix(".0") for cell in row if cell.strip()]
    counts = [list(map(str, range(start, start + len(cells)))) for start in (0, 1)]
    return len(cells) > 1 and cells in counts


def note_repeated_header(name: str) -> None:
    note(f"The header of {name} is repeated among its rows. The repeats were skipped.")


def without_repeated_header(frame: pd.DataFrame, layout: Layout, name: str) -> pd.DataFrame:
    """Drop the rows that repeat the header, as some do where files were joined."""
    names = [(i, cell) for i, cell in enumerate(layout.names) if (i, cell) != (0, ROW_NAMES)]
    # A lone name, or names that are all numbers, could be a row of data.
    if len(names) < 2 or all(not cell or is_number(cell) for _, cell in names):
        return frame
    repeats = np.arange(len(frame))
    for column, cell in names:
        cells = frame.iloc[:, column]
        cells = (cells if len(repeats) == len(frame) else cells.iloc[repeats]).astype(TEXT)
        spellings = [cell, f"{cell}.0"]  # A sheet holds the name 2024 as a float.
        repeats = repeats[cells.fillna("").str.strip().isin(spellings)]
        if not repeats.size:
            return frame
    note_repeated_header(name)
    above = frame.iloc[repeats[repeats > 0] - 1]
    numbers = [
        label
        for label, row in zip(above.index, above.to_numpy(object, na_value=""), strict=True)
        if layout.numbered and is_column_numbers(list(map(str, row)))
    ]
    return frame.drop([*frame.index[repeats], *numbers]).reset_index(drop=True)


def without_totals(frame: pd.DataFrame, name: str, totals_row: bool | None) -> pd.DataFrame:
    """Drop a final row of totals from the last batch of a table."""
    if totals_row is False:
        return frame
    cells = frame.tail(SAMPLE_ROWS).to_numpy(object, na_value="")
    tail = [list(map(str, row)) for row in cells]
    while tail and is_blank(tail[-1]):
        tail.pop()
    if not tail:
        return frame
    if totals_row is None:
        column, word = next((i, cell.strip()) for i, cell in enumerate(tail[-1]) if cell.strip())
        if not _TOTAL.fullmatch(word) or any(row[column].strip() == word for row in tail[:-1]):
            return frame
        note(
            f"The last row of {name} starts with {word!r} and was left out. "
            "If it is data, pass --no-totals-row."
        )
    return frame.iloc[: max(len(frame) - SAMPLE_ROWS, 0) + len(tail) - 1]


def _without_copies_of_top(rows: Sequence[Row], filled: list[int]) -> list[int]:
    """Leave out the header's copies in joined files, which would make its names look like data."""
    top = next((i for i in filled[:2] if not any(map(is_number, rows[i]))), filled[0])
    unmarked = {i: [cell.removeprefix("\ufeff") for cell in rows[i]] for i in filled if i > top}
    copies = {i for i, row in unmarked.items() if row == rows[top]}
    # A row that is common, or holds a number, may well be data.
    if len(copies) > min(len(filled) // 6, 4) or any(map(is_number, rows[top])):
        return filled
    return [i for i in filled if i not in copies]


class _FirstRows:
    """The first rows that are not empty, and which of their columns hold numbers or categories."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self.width, _ = usual_width(rows)
        self.body = [row for row in rows if len(row) == self.width]
        # A title and a header are at the top, so the last rows show what the columns hold.
        lower = self.body[len(self.body) // 2 :][-_ROWS_TO_TYPE:]
        cells = [
            [c for c in column if not _MISSING.fullmatch(c)] for column in zip(*lower, strict=True)
        ]
        self.used = [i for i, column in enumerate(cells) if column] or [0]
        self.numeric = {i for i in self.used if _most(map(is_number, cells[i]))}
        self.nominal = {
            i
            for i in set(self.used) - self.numeric
            if 2 * len({row[i] for row in self.body[1:]}) <= len(self.body)
        }

    def first_row(self, expected: set[str]) -> int:
        """Return the position of the header or, if there is none, of the first row of data."""
        matches = [len(expected & set(map(str.casefold, row))) for row in self.rows if expected]
        if matches and 2 * max(matches) > len(expected):
            return matches.index(max(matches))
        data = next((i for i, row in enumerate(self.rows) if self._is_data(row)), None)
        wide = [i for i, row in enumerate(self.rows[:data]) if self._spans_table(row)]
        fitting = [i for i in wide if len(self.rows[i]) == self.width] or wide
        if not fitting:
            return data or 0
        if not self.numeric:
            return fitting[0]
        # A header names every column but an index, which a line of metadata does not.
        return max(fitting, key=lambda i: sum(map(bool, self.rows[i][1:])))

    def has_numbers_above_header(self) -> bool:
        if len(self.rows) < 3 or not is_column_numbers(self.rows[0]):
            return False
        if len(row := self.rows[1]) != self.width:
            return False
        is_new = not any(is_number(row[i]) or self._recurs(row, i) for i in self.used)
        return self.has_words_over_numbers(row) or (bool(self.nominal) and is_new)

    def has_words_over_numbers(self, row: Row) -> bool:
        cells = self._over_numbers(row)
        return bool(cells) and not _most(map(is_number, cells))

    def holds_units(self, index: int) -> bool:
        """Return whether a row gives units: only dashes, or words above columns of numbers."""
        if len(self.rows) < index + 3 or len(row := self.rows[index]) != self.width:
            return False
        if self.width > 2 and set(row) == {"", "-"}:
            return True
        cells = [i for i, cell in enumerate(row) if not _MISSING.fullmatch(cell)]
        if any(is_number(row[i]) or self._recurs(row, i) for i in cells):
            return False
        words = len(self._over_numbers(row))
        return words > 1 or words == len(cells) == 1

    def is_header(self, row: Row) -> bool:
        if len(row) != self.width or self.has_words_over_numbers(row):
            return True
        numbers = [i for i in sorted(self.numeric) if is_number(row[i])]
        if not numbers:
            return not self._has_categories(row)
        # Columns may be named by numbers: 0, 1, 2, or years or pixels beside the label's name.
        if len(row) > 2 and list(row) == list(map(str, range(len(row)))):
            return not all(self._recurs(row, i) for i in numbers)
        order = [(len(row[i]), row[i]) for i in numbers]
        rising = all(row[i].isdigit() for i in numbers) and order == sorted(set(order))
        words = [i for i in self.numeric | self.nominal if row[i][:1].isalpha()]
        new = words if len(numbers) > 2 else words + numbers
        named = bool(words) and not any(
            self._recurs(row, i) or _MISSING.fullmatch(row[i]) for i in new
        )
        return rising and named and len(self.body) > 3

    def _over_numbers(self, row: Row) -> list[str]:
        return [c for i, c in enumerate(row) if i in self.numeric and not _MISSING.fullmatch(c)]

    def _recurs(self, row: Row, column: int) -> bool:
        return any(other[column] == row[column] for other in self.body if other is not row)

    def _has_categories(self, row: Row) -> bool:
        return _most(self._recurs(row, i) for i in self.nominal if row[i])

    def _spans_table(self, row: Row) -> bool:
        reaches_end = len(row) == self.width and bool(row[self.used[-1]])
        return reaches_end or 2 * sum(map(bool, row)) > len(self.used)

    def _is_data(self, row: Row) -> bool:
        if len(row) != self.width:
            return len(row) > 1 and all(map(is_number, row[:-1]))
        if not (cells := self._over_numbers(row)):
            return self._has_categories(row)
        return _most(map(is_number, cells)) and (self._spans_table(row) or is_number(row[0]))


def _most(truths: Iterable[bool]) -> bool:
    return sum(1 if truth else -1 for truth in truths) > 0
