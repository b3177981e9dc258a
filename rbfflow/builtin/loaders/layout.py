"""Where the table sits among the rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from rbfflow.builtin.loaders.limits import check_shape
from rbfflow.plugin import InputError, Request, note

SAMPLE_ROWS = 200

Row = Sequence[str]

_NUMBER = re.compile(r"[-+−($€£]*\s?[.,]?\d[\d.,'\s]*(?:[eE][-+]?\d+)?[-)%$€£]?")
_GAP = re.compile(r"|[-?.]|n/?a|nan|null|none|\\n|#.*", re.IGNORECASE)
_TOTAL = re.compile(r"(?:grand |sub)?(?:totals?|sum|average)\s?:?", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """The number of rows above the table and above its data, and the columns' names."""

    above: int
    above_data: int
    header: bool
    names: list[str]


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def is_blank(row: Row) -> bool:
    return not any(cell.strip() for cell in row)


def usual_width(rows: Sequence[Row]) -> tuple[int, int]:
    """The commonest number of cells, the larger on a tie, and how many rows have it."""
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
    sample = _Sample([rows[index] for index in filled])
    expected = {column.casefold() for column in request.columns}
    first = 0 if at_top else sample.first_row(expected)
    top = sample.rows[first]
    if header is None:
        if request.reading.get("header") is False:
            header = sample.has_words_over_numbers(first)
        else:
            header = bool(expected & {cell.casefold() for cell in top}) or sample.is_header(first)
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
            f"The text above the table in {name} ({title[:40]!r}) was skipped. "
            "Set --skip-rows to start elsewhere."
        )
    if not header:
        return Layout(filled[first], filled[first], False, [""] * len(top))
    if not at_top and sample.holds_units(first + 1):
        note(f"The row of units below the header of {name} was skipped.")
        return Layout(filled[first], filled[first + 1] + 1, True, list(top))
    return Layout(filled[first], filled[first] + 1, True, list(top))


class _Sample:
    """The first rows that are not empty."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self.width, _ = usual_width(rows)
        self.body = [row for row in rows if len(row) == self.width]
        # A title and a header are at the top, so the lower half shows what the columns hold.
        lower = self.body[len(self.body) // 2 :]
        self.numeric = []
        self.used = 0
        for column in range(self.width):
            cells = [row[column] for row in lower if not _GAP.fullmatch(row[column])]
            self.used += bool(cells)
            if 2 * sum(map(is_number, cells)) > len(cells):
                self.numeric.append(column)

    def first_row(self, expected: set[str]) -> int:
        """The header, or the first row of data where there is none."""
        matches = [len(expected & {cell.casefold() for cell in row}) for row in self.rows]
        if 2 * max(matches) > len(expected):
            return matches.index(max(matches))
        data = next((i for i, row in enumerate(self.rows) if self._is_data(row)), len(self.rows))
        # A header names every column but an index, which a title or a line of metadata does not.
        named = [sum(map(bool, row)) for row in self.rows[:data]]
        wide = [i for i, count in enumerate(named) if 2 * count > min(self.used, self.width)]
        if self.width == 2 and self.rows[0][0] == "":
            return 0
        fitting = [i for i in wide if len(self.rows[i]) == self.width] or wide
        if not fitting:
            return data if data < len(self.rows) else 0
        return max(fitting, key=lambda i: named[i] + (self.rows[i][0] == ""))

    def has_words_over_numbers(self, index: int) -> bool:
        row = self.rows[index]
        cells = [row[column] for column in self.numeric if column < len(row)]
        words = [cell for cell in cells if not is_number(cell) and not _GAP.fullmatch(cell)]
        return bool(words) and 2 * len(words) >= sum(map(bool, cells))

    def holds_units(self, index: int) -> bool:
        """Whether a row has words over the numbers, no number, and no level of a text column."""
        if len(self.rows) < index + 3 or len(row := self.rows[index]) != self.width:
            return False
        below = {cell for other in self.rows[index + 1 :] for cell in other}
        cells = [cell for cell in row if not _GAP.fullmatch(cell)]
        like_data = any(is_number(cell) or cell in below for cell in cells)
        words = sum(row[column] in cells for column in self.numeric)
        return not like_data and (words > 1 or words == len(cells) == 1)

    def is_header(self, index: int) -> bool:
        row = self.rows[index]
        if len(row) != self.width or self.has_words_over_numbers(index):
            return True
        below = [other for other in self.rows[index + 1 :] if len(other) == self.width]
        columns = [{other[column] for other in below} for column in range(self.width)]
        recurs = [
            row[column] in levels
            for column, levels in enumerate(columns)
            if column not in self.numeric and 2 * len(levels) <= len(below) and row[column]
        ]
        numbers = [row[column] for column in self.numeric if is_number(row[column])]
        if not numbers:
            return 2 * sum(recurs) <= len(recurs)
        # Columns may be named by numbers: 0, 1, 2, or years or wavelengths beside a label's name.
        seen = [cell in levels for cell, levels in zip(row, columns, strict=True)]
        if len(row) > 2 and list(row) == list(map(str, range(len(row)))):
            return not all(seen)
        order = [(len(number), number) for number in numbers]
        rising = all(map(str.isdigit, numbers)) and order == sorted(set(order))
        return rising and bool(recurs) and not any(seen) and len(below) > 3

    def _is_data(self, row: Row) -> bool:
        if len(row) != self.width:
            return len(row) > 1 and all(is_number(cell) for cell in row[:-1])
        cells = [row[column] for column in self.numeric if not _GAP.fullmatch(row[column])]
        titled = bool(row[0]) and 0 in self.numeric and not is_number(row[0]) and len(cells) < 3
        return 2 * sum(map(is_number, cells)) > len(cells) and not titled


def without_totals(frame: pd.DataFrame, name: str, totals_row: bool | None) -> pd.DataFrame:
    """The last rows of a table, without a final row of totals."""
    if totals_row is False:
        return frame
    tail = frame.tail(SAMPLE_ROWS).astype(object).fillna("").astype(str).to_numpy().tolist()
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
