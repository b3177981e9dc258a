"""JSON Lines files."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import ClassVar

from rbfflow.builtin.loaders.files import StreamingLoader, frame_of, open_text, unpacked
from rbfflow.plugin import InputError, Request, Table, check_shape, quoted_cell

_BATCH_CELLS = 2**20


@dataclass
class JsonLines(StreamingLoader):
    """Reads a file with a JSON object on each line, compressed or not. Each key is a column.

    Args:
        charset: The file's character set. UTF-8 by default.
    """

    suffixes: ClassVar[tuple[str, ...]] = (".jsonl", ".ndjson")

    charset: str | None = None

    def batches(self, request: Request) -> Iterator[Table]:
        path = Path(request.location)
        # A key may first appear on the last line, so the file is read twice.
        names, count = self._survey(path)
        check_shape(path.name, 0, len(names))
        rows = ([*map(record.get, names)] for record in self._records(path))
        try:
            while batch := list(islice(rows, max(_BATCH_CELLS // len(names), 1))):
                yield Table(frame_of(batch, names), unpacked(path).stem, total_rows=count)
        except UnicodeError as fault:
            raise InputError(
                f"{path.name} holds an escape that is no character: {fault}."
            ) from None

    def _survey(self, path: Path) -> tuple[list[str], int]:
        """Return the columns' names and the number of rows."""
        seen: dict[str, object] = {}
        fullest: list[str] = []
        count = 0
        for record in self._records(path):
            seen |= record
            fullest = list(record) if len(record) > len(fullest) else fullest
            count += 1
        if not fullest:
            raise InputError(f"{path.name} is empty.")
        # The last column is the default target, which a key that few rows have must not become.
        *first, last = fullest
        return [*(name for name in dict.fromkeys(chain(first, seen)) if name != last), last], count

    def _records(self, path: Path) -> Iterator[dict[str, object]]:
        with open_text(path, self.charset) as lines:
            for number, line in enumerate(lines, 1):
                # Files that were joined leave their byte-order marks at the starts of lines.
                if text := line.removeprefix("\ufeff").rstrip():
                    yield _record(text, path, number)


def _record(text: str, path: Path, line: int) -> dict[str, object]:
    try:
        record = json.loads(text)
    except json.JSONDecodeError as fault:
        cause = f"the JSON is not valid at character {fault.colno} ({fault.msg})"
    except (ValueError, RecursionError):
        cause = "a number is too long, or values are nested too deeply"
    else:
        if isinstance(record, dict):
            return record
        cause = f"{quoted_cell(text[:40])} is not an object"
    raise InputError(
        f"{path.name}, line {line}: {cause}. Write each row on a line of its own, such as "
        '{"amount": 1.5, "status": "paid"}.'
    )
