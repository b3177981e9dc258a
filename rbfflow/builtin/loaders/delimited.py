"""CSV files and their relatives."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import ClassVar, NamedTuple

import pyarrow as pa
from pydantic import NonNegativeInt
from sklearn.base import BaseEstimator

from rbfflow.builtin.loaders.delimited_rows import Body, split_lines
from rbfflow.builtin.loaders.files import COMPRESSIONS, open_text, unpacked
from rbfflow.builtin.loaders.layout import (
    ROW_NAMES,
    SAMPLE_ROWS,
    Layout,
    Row,
    find_layout,
    is_blank,
    is_number,
    numbers_columns,
    usual_width,
    without_repeated_header,
    without_totals,
)
from rbfflow.builtin.loaders.records import TEXT
from rbfflow.plugin import InputError, Request, Table, note

_SEPARATORS = "\t;|, "
_SAMPLE_CHARACTERS = 2**21
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\r?\n?')


@dataclass
class Delimited(BaseEstimator):
    """Reads CSV, TSV and other delimited text, compressed or not.

    Args:
        separator: The character between cells. By default the one that splits rows evenly.
        header: Whether the first row names the columns. By default, unless it looks like data.
        skip_rows: The number of lines above the table. By default a title is skipped.
        totals_row: Whether the last row holds totals. By default, if it starts with "Total".
        charset: The file's character set. UTF-8 by default.
    """

    suffixes: ClassVar[tuple[str, ...]] = (".csv", ".tsv", ".tab", ".txt", ".data")
    compressions: ClassVar[tuple[str, ...]] = COMPRESSIONS

    separator: str | None = None
    header: bool | None = None
    skip_rows: NonNegativeInt | None = None
    totals_row: bool | None = None
    charset: str | None = None

    def load(self, request: Request) -> Table:
        body, layout = self._survey(request)
        return self._table(body.whole(), body, layout, last=True)

    def batches(self, request: Request) -> Iterator[Table]:
        body, layout = self._survey(request)
        blocks = body.blocks()
        block = next(blocks, None) or body.whole()
        for following in blocks:
            # Only the row below tells whether these are data or stand above a repeated header.
            if layout.numbered and numbers_columns([cells[-1].as_py() or "" for cells in block]):
                block = pa.concat_tables([block, following])
            else:
                yield self._table(block, body, layout, last=False)
                block = following
        yield self._table(block, body, layout, last=True)

    def _survey(self, request: Request) -> tuple[Body, Layout]:
        path = Path(request.location)
        charset = self.charset or request.reading.get("charset")
        skipped, separator = self.skip_rows or 0, self.separator
        lines = _first_lines(path, charset, skipped)
        if lines and (hint := _EXCEL_HINT.fullmatch(lines[0])):
            lines, skipped, separator = lines[1:], skipped + 1, separator or hint[1]
        separator = separator or _separator(lines, request)
        reader = split_lines(lines, separator)
        records = [(row, reader.line_num) for row in reader]
        rows, ends = [row for row, _ in records], [0, *(end for _, end in records)]
        layout = find_layout(rows, path.name, request, self.header, self.skip_rows is not None)
        # A header may end in separators that its rows lack.
        while len(layout.names) > usual_width(rows)[0] and layout.header and not layout.names[-1]:
            layout.names.pop()
        if layout.header and _has_row_names(rows[layout.above_data :], len(layout.names)):
            note(
                f"The header of {path.name} is one cell shorter than its rows, as R writes it. "
                f"The first cell of each row was taken as its name, in the column {ROW_NAMES!r}."
            )
            layout.names.insert(0, ROW_NAMES)
        above = skipped + ends[layout.above_data]
        body = Body(path, charset, separator, above, layout.names)
        return body, replace(layout, above=skipped + ends[layout.above])

    def _table(self, cells: pa.Table, body: Body, layout: Layout, last: bool) -> Table:
        frame = cells.to_pandas(types_mapper=lambda _: TEXT)
        frame.columns = layout.names
        frame = without_repeated_header(frame, layout, body.path.name)
        if last:
            frame = without_totals(frame, body.path.name, self.totals_row)
        reading = {
            "separator": body.separator,
            "header": layout.header,
            "skip_rows": layout.above,
            "charset": body.charset,
        }
        return Table(frame, unpacked(body.path).stem, reading=reading)


def _first_lines(path: Path, charset: str | None, skipped: int) -> list[str]:
    lines, size = [], 0
    with open_text(path, charset) as text:
        for line in islice(text, skipped, skipped + SAMPLE_ROWS):
            lines.append(line)
            size += len(line)
            if size > _SAMPLE_CHARACTERS and len(lines) > 5:
                break
    if lines and "\0" in lines[0]:
        raise InputError(
            f"{path.name} holds zero bytes, so it is not {charset or 'UTF-8'} text. If it is a "
            "table, name its character set with --charset, such as utf-16-le."
        )
    return lines


def _has_row_names(rows: Sequence[Row], named: int) -> bool:
    """Whether rows have one cell more than the header, and a name or a row number comes first."""
    if usual_width(rows)[0] != named + 1:
        return False
    rows = [row for row in rows if len(row) == named + 1]
    if is_blank([row[-1] for row in rows]):  # They end in a separator.
        return False
    names = [row[0].strip() for row in rows]
    # Where files were joined, the names start again.
    first_file = names[: names.index(names[0], 1)] if names[0] == "1" in names[1:] else names
    counted = first_file == [str(number + 1) for number in range(len(first_file))]
    distinct = len(set(names)) == len(names) or (counted and len(first_file) > 2)
    return distinct and all(name.isdigit() or (name and not is_number(name)) for name in names)


class _Fit(NamedTuple):
    """The share of rows that a separator splits alike, and of the cells that are numbers."""

    even: float
    numbers: float


def _separator(lines: list[str], request: Request) -> str:
    if _is_one_column(lines, request):
        return "\t"
    fits = {mark: fit for mark in _SEPARATORS if (fit := _fit(lines, mark))}
    # Spaces are common in text, so they must also yield more numbers than any other mark.
    spaced = fits.pop(" ", None)
    if spaced and all(spaced.numbers > f.numbers and spaced.even >= f.even for f in fits.values()):
        return " "
    return max(fits, key=fits.__getitem__, default=",")


def _is_one_column(lines: list[str], request: Request) -> bool:
    """Whether the file holds only a model's one feature, so that each line is a cell."""
    if len(request.columns) != 1:
        return False
    named = request.columns[0].casefold() in (line.strip().casefold() for line in lines)
    return named or (request.reading.get("decimal") == "," and all(map(is_number, lines)))


def _fit(lines: list[str], separator: str) -> _Fit | None:
    rows = [row for row in split_lines(lines, separator) if not is_blank(row)]
    width, count = usual_width(rows)
    if width < 2:
        return None
    cells = [cell for row in rows[-5:] for cell in row]
    return _Fit(count / len(rows), sum(map(is_number, cells)) / len(cells))
