"""CSV files and their relatives."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import ClassVar

import pandas as pd
import pyarrow as pa
from pydantic import NonNegativeInt
from sklearn.base import BaseEstimator

from rbfflow.builtin.loaders.delimited_rows import Body, split_lines
from rbfflow.builtin.loaders.files import open_text, unpacked
from rbfflow.builtin.loaders.layout import (
    SAMPLE_ROWS,
    Layout,
    find_layout,
    is_blank,
    is_number,
    usual_width,
    without_totals,
)
from rbfflow.plugin import InputError, Request, Table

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
        try:
            separator = separator or _separator(lines, request)
            reader = split_lines(lines, separator, strict=False)
            records = [(row, reader.line_num) for row in reader]
        except csv.Error as fault:
            raise InputError(f"{path.name} is not delimited text: {fault}.") from None
        rows, ends = [row for row, _ in records], [0, *(end for _, end in records)]
        layout = find_layout(rows, path.name, request, self.header, self.skip_rows is not None)
        # A header may end in separators that its rows lack.
        while len(layout.names) > usual_width(rows)[0] and layout.header and not layout.names[-1]:
            layout.names.pop()
        above = skipped + ends[layout.above_data]
        body = Body(path, charset, separator, above, len(layout.names))
        return body, replace(layout, above=skipped + ends[layout.above])

    def _table(self, cells: pa.Table, body: Body, layout: Layout, last: bool) -> Table:
        frame = cells.to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow"))
        frame.columns = layout.names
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


def _separator(lines: list[str], request: Request) -> str:
    """The separator that splits most rows alike. Spaces are common in text, so they come last."""
    shares = {}
    for separator in _SEPARATORS:
        try:
            rows = [row for row in split_lines(lines, separator, False) if not is_blank(row)]
        except csv.Error:
            continue
        width, count = usual_width(rows)
        if width > 1:
            numbers = sum(map(is_number, rows[-1])) / len(rows[-1])
            shares[separator] = (count / len(rows), numbers)
    if len(request.columns) == 1 and all(share < 1 for share, _ in shares.values()):
        return "\t"  # One feature and no target: the lines are the cells.
    marks = {separator: score for separator, score in shares.items() if separator != " "}
    if not marks:
        return next(iter(shares), ",")
    best = max(marks, key=lambda separator: marks[separator][0])
    # In `1,5 2,5 a` the commas split evenly too, but only the spaces give numbers.
    if best == "," and " " in shares and shares[" "][0] > marks[best][0] and shares[" "][1]:
        return " " if all(", " not in line for line in lines) else best
    return best
