"""The rows of a delimited text file, every cell as it was typed.

pyarrow reads a regular file. Python's reader takes over for what pyarrow cannot read or would
let pass: aligned columns, comments, an open quote, and ragged rows, whose line it can name.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rbfflow.builtin.loaders.files import open_bytes, open_text
from rbfflow.builtin.loaders.layout import is_blank
from rbfflow.plugin import InputError, note

_BLOCK_BYTES = 2**22
_BLOCK_CELLS = 2**19
# Comments, and what chats and database shells print around a table.
_REMARK = re.compile(r"#.*|```|-[-+]+|\(\d+ rows?( affected)?\)")
_PADDED_QUOTE = re.compile(r'" +(?=[,;|\t]|$)')


def split_lines(lines: Iterable[str], separator: str, strict: bool) -> Any:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    elif strict:
        lines = (_PADDED_QUOTE.sub('"', line) for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


@dataclass(frozen=True)
class Body:
    """The part of a file below its header."""

    path: Path
    charset: str | None
    separator: str
    lines_above: int
    width: int

    def whole(self) -> pa.Table:
        if self.separator != " ":
            with suppress(pa.ArrowException, UnicodeError), open_bytes(self.path) as content:
                table = pyarrow.csv.read_csv(content, *self._options())
                if all(map(_is_plain, table.to_batches())):
                    return table
        return pa.Table.from_batches(self._by_line(skip=0), self._schema())

    def blocks(self) -> Iterator[pa.RecordBatch]:
        done = 0
        if self.separator != " ":
            with suppress(pa.ArrowException, UnicodeError), open_bytes(self.path) as content:
                for block in pyarrow.csv.open_csv(content, *self._options()):
                    if not _is_plain(block):
                        break
                    done += block.num_rows
                    yield block
                else:
                    return
        yield from self._by_line(skip=done)

    def _schema(self) -> pa.Schema:
        return pa.schema([(str(column), pa.large_string()) for column in range(self.width)])

    def _options(self) -> tuple[object, object, object]:
        return (
            pyarrow.csv.ReadOptions(
                skip_rows=self.lines_above,
                column_names=self._schema().names,
                encoding=self.charset or "utf8",
                block_size=_BLOCK_BYTES,
            ),
            pyarrow.csv.ParseOptions(delimiter=self.separator),
            pyarrow.csv.ConvertOptions(
                column_types=self._schema(), null_values=[""], strings_can_be_null=True
            ),
        )

    def _by_line(self, skip: int) -> Iterator[pa.RecordBatch]:
        rows = islice(self._rows(), skip, None)
        while block := list(islice(rows, _BLOCK_CELLS // self.width)):
            yield pa.record_batch(list(zip(*block, strict=True)), schema=self._schema())

    def _rows(self) -> Iterator[list[str]]:
        with open_text(self.path, self.charset) as lines:
            reader = split_lines(islice(lines, self.lines_above, None), self.separator, True)
            line = self.lines_above + 1
            try:
                for row in reader:
                    if len(row) >= self.width and is_blank(row[self.width :]):
                        yield row[: self.width]
                    elif not is_blank(row):
                        self._pass_over(row, line)
                    line = self.lines_above + reader.line_num + 1
            except csv.Error as fault:
                raise InputError(
                    f"{self.path.name}, line {line}: a quote is not closed properly ({fault}). "
                    'Inside a quoted cell, write a quote twice ("").'
                ) from None

    def _pass_over(self, row: list[str], line: int) -> None:
        text = self.separator.join(row)
        if not _REMARK.fullmatch(text) or (len(row) > 1 and not text.startswith("# ")):
            fix = "Quote any cell that holds it" if len(row) > self.width else "Complete the row"
            raise InputError(
                f"{self.path.name}, line {line}: expected {self.width} cells and found {len(row)} "
                f"in {text[:60]!r}. The separator was taken to be {self.separator!r}. {fix}, or "
                "set --separator or --skip-rows."
            )
        note(f"Comment lines in {self.path.name} were skipped.")


def _is_plain(block: pa.RecordBatch) -> bool:
    """Whether no cell holds a line end, the sign of an open quote, or a quote after padding."""
    for column in block.columns:
        text = np.frombuffer(column.buffers()[2] or b"", np.uint8)
        if text.min(initial=255) > ord('"'):
            continue
        ends_line, returns, quotes = ((text == byte).any() for byte in b'\n\r"')
        if (
            ends_line
            or returns
            or (quotes and pc.any(pc.match_substring_regex(column, '^ +"')).as_py())
        ):
            return False
    return True
