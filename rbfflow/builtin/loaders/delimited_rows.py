"""The rows of a delimited text file, every cell as it was typed.

pyarrow splits the cells. It is handed the text in pieces of whole rows whose quotes are closed,
because it would let an open quote swallow the rows below, and it cannot name a line.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rbfflow.builtin.loaders.files import open_text
from rbfflow.builtin.loaders.layout import ROW_NAMES, is_blank, note_repeated_header
from rbfflow.plugin import InputError, note

MAX_ROW_CHARACTERS = 10_000_000
_PIECE_CHARACTERS = 2**22
_BLOCK_BYTES = 2**20
# Comments, and what chats and database shells print around a table.
_REMARK = re.compile(r"#.*|```|-[-+]+|\(\d+ rows?( affected)?\)")
_QUOTED = r'"[^"]*(?:""[^"]*)*"'
_QUOTED_ON_ONE_LINE = r'"[^"\n]*(?:""[^"\n]*)*"'


def split_lines(lines: Iterable[str], separator: str) -> Any:
    """A reader of a few lines of any widths, to find the table in them or to describe a fault."""
    # The limit is the whole process's, so it is only ever raised.
    csv.field_size_limit(2**31 - 1)
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


@dataclass(frozen=True)
class Body:
    """The part of a file below its header."""

    path: Path
    charset: str | None
    separator: str
    lines_above: int
    names: list[str]

    def whole(self) -> pa.Table:
        return pa.concat_tables([*self.blocks()] or [self._schema().empty_table()])

    def blocks(self) -> Iterator[pa.Table]:
        for rows, line in self._pieces():
            try:
                block = self._parse(rows, _BLOCK_BYTES)
            except pa.ArrowInvalid:  # A row has another width, or is longer than a block.
                even = self._evened(rows.decode(), line).encode()
                block = self._parse(even, len(even) + 1)
            if block.num_rows:
                yield block

    def _schema(self) -> pa.Schema:
        return pa.schema([(str(column), pa.large_string()) for column in range(len(self.names))])

    def _parse(self, rows: bytes, block_size: int) -> pa.Table:
        schema = self._schema()
        return pyarrow.csv.read_csv(
            pa.BufferReader(rows),
            pyarrow.csv.ReadOptions(column_names=schema.names, block_size=block_size),
            pyarrow.csv.ParseOptions(delimiter=self.separator, newlines_in_values=b'"' in rows),
            pyarrow.csv.ConvertOptions(
                column_types=schema, null_values=[""], strings_can_be_null=True, check_utf8=False
            ),
        )

    def _pieces(self) -> Iterator[tuple[bytes, int]]:
        """Whole rows in UTF-8, and the line on which they start."""
        rest, line = "", self.lines_above + 1
        with open_text(self.path, self.charset) as file:
            for _ in islice(file, self.lines_above):
                pass
            while True:
                wanted = min(MAX_ROW_CHARACTERS + 1 - len(rest), _PIECE_CHARACTERS)
                more = file.read(wanted)
                ended = len(more) < wanted
                # Files that were joined leave their byte-order marks at the starts of lines.
                text = (rest + more).removeprefix("\ufeff").replace("\n\ufeff", "\n")
                rows, rest = self._whole_rows(text + "\n" if ended else text)
                if rows:
                    yield rows, line
                    line += _line_ends(rows)
                if (ended and rest) or len(rest) > MAX_ROW_CHARACTERS:
                    raise self._unended(rest, line)
                if ended:
                    return

    def _whole_rows(self, text: str) -> tuple[bytes, str]:
        """The rows that end within the text, without padding that would mislead, and the rest."""
        aligned = self.separator == " "
        content = (text.replace("\t", " ") if aligned else text).encode()
        if b'"' in content:
            plain = self._end_of_rows(content, self._cell())
            padded = plain + self._end_of_rows(content[plain:], self._cell(padded=True))
            end = padded + self._end_of_rows(content[padded:], self._cell(padded=True, loose=True))
            if end > padded:
                note(f"Text follows a closing quote in {self.path.name}. The quotes were dropped.")
        else:
            plain = end = content.rfind(b"\n") + 1
        plain = 0 if aligned else plain
        return content[:plain] + self._unpadded(content[plain:end]), content[end:].decode()

    @property
    def _mark(self) -> str:
        """The separator, as a pattern."""
        return f"\\x{ord(self.separator):02x}"

    def _cell(self, padded: bool = False, loose: bool = False) -> str:
        """The pattern of a cell. If `padded`, spaces may come before its opening quote.

        If `loose`, text may follow its closing quote, but not on a later line than the opening
        one: that is how an open quote looks when it runs into the next quoted cell.
        """
        mark, spaces = self._mark, "" if self.separator == " " else " *"
        quoted = _QUOTED + spaces
        if loose:
            quoted = rf'{_QUOTED_ON_ONE_LINE}[^"{mark}\n][^{mark}\n]*|{quoted}'
        return rf'(?:{spaces * padded}(?:{quoted})|{spaces}(?:[^" {mark}\n][^{mark}\n]*)?)'

    def _end_of_rows(self, content: bytes, cell: str) -> int:
        # pyarrow's regular expressions take one pass, several times faster than Python's.
        rows = rf"\A(?:{cell}(?:{self._mark}{cell})*\n)*"
        rest = pc.replace_substring_regex(pa.scalar(content, pa.large_binary()), rows, "")
        return len(content) - len(rest.as_py())

    def _unpadded(self, rows: bytes) -> bytes:
        if self.separator == " ":
            pattern = rf"(?m)(?<![^ \n])({_QUOTED})|^ +| +(?= |$)"
        else:
            pattern = rf"(?<![^{self._mark}\n]) *({_QUOTED})"
        return re.sub(pattern.encode(), rb"\1", rows)

    def _evened(self, rows: str, first_line: int) -> str:
        """The rows without trailing separators, and without lines that are no part of the table."""
        cell, mark = f"(?>{self._cell(loose=True)})", self._mark
        even = rf'({cell}(?:{mark}{cell}){{{len(self.names) - 1}}})(?:{mark}(?:" *")? *+)*+\n'
        kept, line = [], first_line
        for row in re.finditer(rf"{even}|{cell}(?:{mark}{cell})*\n", rows):
            if row[1] is None:
                self._pass_over(row[0], line)
            else:
                kept.append(row[1])
            line += row[0].count("\n")
        return "\n".join(kept) + "\n"

    def _pass_over(self, typed: str, line: int) -> None:
        row, width = next(split_lines([typed], self.separator)), len(self.names)
        text = self.separator.join(row)
        if is_blank(row):
            return
        if [cell.strip() for cell in (ROW_NAMES, *row)] == self.names:
            note_repeated_header(self.path.name)
        elif _REMARK.fullmatch(text) and (len(row) == 1 or text.startswith("# ")):
            note(f"Comment lines in {self.path.name} were skipped.")
        else:
            fix = "Quote any cell that holds it" if len(row) > width else "Complete the row"
            raise InputError(
                f"{self.path.name}, line {line}: expected {width} cells and found {len(row)} "
                f"in {text[:60]!r}. The separator was taken to be {self.separator!r}. {fix}, or "
                "set --separator or --skip-rows."
            )

    def _unended(self, text: str, line: int) -> InputError:
        too_long = f"the row is longer than the limit of {MAX_ROW_CHARACTERS:,} characters"
        if '"' not in text:
            return InputError(f"{self.path.name}, line {line}: {too_long}. Shorten its cells.")
        other_cause = f", or {too_long}" if len(text) > MAX_ROW_CHARACTERS else ""
        return InputError(
            f"{self.path.name}, line {line}: a quote is not closed properly{other_cause}. "
            'Inside a quoted cell, write a quote twice ("").'
        )


def _line_ends(rows: bytes) -> int:
    """As `bytes.count`, which is slow enough to show in the time to read a file."""
    return int(np.count_nonzero(np.frombuffer(rows, np.uint8) == ord("\n")))
