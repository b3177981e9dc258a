"""Reading CSV files and their relatives, with every cell as it was typed.

The first lines decide the separator and the layout. The rest is cut into pieces of whole rows,
which pyarrow parses. Only a piece that it refuses is repaired row by row.
"""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from pydantic import NonNegativeInt

from rbfflow.builtin.loaders.files import COMPRESSIONS, TEXT, StreamingLoader, open_text, unpacked
from rbfflow.builtin.loaders.layout import (
    ROW_NAMES,
    SAMPLE_ROWS,
    Layout,
    Row,
    find_layout,
    is_blank,
    is_column_numbers,
    is_number,
    note_repeated_header,
    usual_width,
    without_repeated_header,
    without_totals,
)
from rbfflow.plugin import InputError, Request, Table, note, quoted_cell

_SEPARATORS = "\t;|, "
_SAMPLE_CHARACTERS = 2**21
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\r?\n?')
MAX_ROW_CHARACTERS = 10_000_000
_PIECE_CHARACTERS = 2**22
_BLOCK_BYTES = 2**20
# Comments, and what chats and database shells print around a table.
_REMARK = re.compile(r"#.*|```|-[-+]+|\(\d+ rows?( affected)?\)")
_QUOTED = r'"[^"]*(?:""[^"]*)*"'
_QUOTED_ON_ONE_LINE = r'"[^"\n]*(?:""[^"\n]*)*"'


@dataclass
class Delimited(StreamingLoader):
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

    def batches(self, request: Request) -> Iterator[Table]:
        body, layout = self._survey(request)
        blocks = body.blocks()
        block = next(blocks, None) or body.schema().empty_table()
        for following in blocks:
            # Only the row below tells whether these are data or stand above a repeated header.
            if layout.numbered and is_column_numbers([cells[-1].as_py() or "" for cells in block]):
                block = pa.concat_tables([block, following])
            else:
                yield self._table(block, body, layout, last=False)
                block = following
        yield self._table(block, body, layout, last=True)

    def _survey(self, request: Request) -> tuple["_Body", Layout]:
        """Find the separator, the header and where the data starts, from the first lines."""
        path = Path(request.location)
        charset = self.charset or request.reading.get("charset")
        skipped, separator = self.skip_rows or 0, self.separator
        lines = _first_lines(path, charset, skipped)
        if lines and (hint := _EXCEL_HINT.fullmatch(lines[0])):
            lines, skipped, separator = lines[1:], skipped + 1, separator or hint[1]
        separator = separator or _find_separator(lines, request)
        reader = _split_lines(lines, separator)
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
        body = _Body(path, charset, separator, above, layout.names)
        return body, replace(layout, above=skipped + ends[layout.above])

    def _table(self, cells: pa.Table, body: "_Body", layout: Layout, last: bool) -> Table:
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
    """Return whether rows start with a name or a number for which the header has no cell."""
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


class _SeparatorScore(NamedTuple):
    """The share of rows that a separator splits alike, and the share of cells that are numbers."""

    even: float
    numbers: float


def _find_separator(lines: list[str], request: Request) -> str:
    """Return the separator that splits the lines most evenly."""
    if _is_one_column(lines, request):
        return "\t"
    fits = {mark: fit for mark in _SEPARATORS if (fit := _score_separator(lines, mark))}
    # Spaces are common in text, so they must also yield more numbers than any other mark.
    spaced = fits.pop(" ", None)
    if spaced and all(spaced.numbers > f.numbers and spaced.even >= f.even for f in fits.values()):
        return " "
    return max(fits, key=fits.__getitem__, default=",")


def _is_one_column(lines: list[str], request: Request) -> bool:
    """Return whether the file holds only a model's one feature, so that each line is a cell."""
    if len(request.columns) != 1:
        return False
    named = request.columns[0].casefold() in (line.strip().casefold() for line in lines)
    return named or (request.reading.get("decimal") == "," and all(map(is_number, lines)))


def _score_separator(lines: list[str], separator: str) -> _SeparatorScore | None:
    rows = [row for row in _split_lines(lines, separator) if not is_blank(row)]
    width, count = usual_width(rows)
    if width < 2:
        return None
    cells = [cell for row in rows[-5:] for cell in row]
    return _SeparatorScore(count / len(rows), sum(map(is_number, cells)) / len(cells))


def _split_lines(lines: Iterable[str], separator: str) -> Any:
    """Return a `csv.reader` for a few lines, which may have any numbers of cells."""
    # The limit is the whole process's, so it is only ever raised.
    csv.field_size_limit(2**31 - 1)
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


@dataclass(frozen=True)
class _Body:
    """The part of a file below its header."""

    path: Path
    charset: str | None
    separator: str
    lines_above: int
    names: list[str]

    def blocks(self) -> Iterator[pa.Table]:
        """Yield the rows as tables of text, a piece of the file at a time."""
        for rows, line in self._pieces():
            try:
                block = self._parse(rows, _BLOCK_BYTES)
            except pa.ArrowInvalid:  # A row has another width, or is longer than a block.
                even = self._even_out(rows.decode(), line).encode()
                block = self._parse(even, len(even) + 1)
            if block.num_rows:
                yield block

    def schema(self) -> pa.Schema:
        return pa.schema([(str(column), pa.large_string()) for column in range(len(self.names))])

    def _parse(self, rows: bytes, block_size: int) -> pa.Table:
        schema = self.schema()
        return pyarrow.csv.read_csv(
            pa.BufferReader(rows),
            pyarrow.csv.ReadOptions(column_names=schema.names, block_size=block_size),
            pyarrow.csv.ParseOptions(delimiter=self.separator, newlines_in_values=b'"' in rows),
            pyarrow.csv.ConvertOptions(
                column_types=schema, null_values=[""], strings_can_be_null=True, check_utf8=False
            ),
        )

    def _pieces(self) -> Iterator[tuple[bytes, int]]:
        """Yield whole rows in UTF-8, with the number of the line on which they start."""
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
                    line += rows.count(b"\n")
                if (ended and rest) or len(rest) > MAX_ROW_CHARACTERS:
                    raise self._unended_row_error(rest, line)
                if ended:
                    return

    def _whole_rows(self, text: str) -> tuple[bytes, str]:
        """Return the rows that end within the text, without padding before quotes, and the rest."""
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
        return content[:plain] + self._strip_padding(content[plain:end]), content[end:].decode()

    @property
    def _mark(self) -> str:
        """The separator, as a pattern."""
        return f"\\x{ord(self.separator):02x}"

    def _cell(self, padded: bool = False, loose: bool = False) -> str:
        """Return the pattern of a cell. If `padded`, spaces may come before its opening quote.

        If `loose`, text may follow its closing quote, but not on a later line than the opening
        one: that is how an open quote looks when it runs into the next quoted cell.
        """
        mark, spaces = self._mark, "" if self.separator == " " else " *"
        quoted = _QUOTED + spaces
        if loose:
            quoted = rf'{_QUOTED_ON_ONE_LINE}[^"{mark}\n][^{mark}\n]*|{quoted}'
        return rf'(?:{spaces * padded}(?:{quoted})|{spaces}(?:[^" {mark}\n][^{mark}\n]*)?)'

    def _end_of_rows(self, content: bytes, cell: str) -> int:
        """Return the length of the leading rows whose cells all match a pattern."""
        # pyarrow's regular expressions take one pass, several times faster than Python's.
        rows = rf"\A(?:{cell}(?:{self._mark}{cell})*\n)*"
        rest = pc.replace_substring_regex(pa.scalar(content, pa.large_binary()), rows, "")
        return len(content) - len(rest.as_py())

    def _strip_padding(self, rows: bytes) -> bytes:
        if self.separator == " ":
            pattern = rf"(?m)(?<![^ \n])({_QUOTED})|^ +| +(?= |$)"
        else:
            pattern = rf"(?<![^{self._mark}\n]) *({_QUOTED})"
        return re.sub(pattern.encode(), rb"\1", rows)

    def _even_out(self, rows: str, first_line: int) -> str:
        """Return the rows without trailing separators, and without lines that are not data."""
        cell, mark = f"(?>{self._cell(loose=True)})", self._mark
        even = rf'({cell}(?:{mark}{cell}){{{len(self.names) - 1}}})(?:{mark}(?:" *")? *+)*+\n'
        kept, line = [], first_line
        for row in re.finditer(rf"{even}|{cell}(?:{mark}{cell})*\n", rows):
            if row[1] is None:
                self._skip_or_refuse(row[0], line)
            else:
                kept.append(row[1])
            line += row[0].count("\n")
        return "\n".join(kept) + "\n"

    def _skip_or_refuse(self, typed: str, line: int) -> None:
        """Refuse a row of the wrong width, unless it is blank, a comment or a repeated header."""
        row, width = next(_split_lines([typed], self.separator)), len(self.names)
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
                f"in {quoted_cell(text[:60])}. The separator was taken to be "
                f"{self.separator!r}. {fix}, or set --separator or --skip-rows."
            )

    def _unended_row_error(self, text: str, line: int) -> InputError:
        too_long = f"the row is longer than the limit of {MAX_ROW_CHARACTERS:,} characters"
        if '"' not in text:
            return InputError(f"{self.path.name}, line {line}: {too_long}. Shorten its cells.")
        other_cause = f", or {too_long}" if len(text) > MAX_ROW_CHARACTERS else ""
        return InputError(
            f"{self.path.name}, line {line}: a quote is not closed properly{other_cause}. "
            'Inside a quoted cell, write a quote twice ("").'
        )
