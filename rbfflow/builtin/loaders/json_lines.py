"""JSON Lines files."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import ClassVar

import pandas as pd
from sklearn.base import BaseEstimator

from rbfflow.builtin.loaders.files import frame_of, joined, open_text, unpacked
from rbfflow.plugin import InputError, Request, Table, check_shape

_BATCH_CELLS = 2**20


@dataclass
class JsonLines(BaseEstimator):
    """Reads a file with a JSON object on each line, compressed or not. Each key is a column.

    Args:
        charset: The file's character set. UTF-8 by default.
    """

    suffixes: ClassVar[tuple[str, ...]] = (".jsonl", ".ndjson")

    charset: str | None = None

    def load(self, request: Request) -> Table:
        path = Path(request.location)
        return Table(joined(list(self._frames(path, whole=True))), unpacked(path).stem)

    def batches(self, request: Request) -> Iterator[Table]:
        path = Path(request.location)
        for frame in self._frames(path, whole=False):
            yield Table(frame, unpacked(path).stem)

    def _frames(self, path: Path, whole: bool) -> Iterator[pd.DataFrame]:
        # A key may first appear on the last line, so the file is read twice.
        names, count = self._survey(path)
        check_shape(path.name, count if whole else 0, len(names))
        rows = ([*map(record.get, names)] for record in self._records(path))
        try:
            while batch := list(islice(rows, max(_BATCH_CELLS // len(names), 1))):
                yield frame_of(batch, names)
        except UnicodeError as fault:
            raise InputError(
                f"{path.name} holds an escape that is no character: {fault}."
            ) from None

    def _survey(self, path: Path) -> tuple[list[str], int]:
        """The columns' names and the number of rows."""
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
        cause = f"{text[:40]!r} is not an object"
    raise InputError(
        f"{path.name}, line {line}: {cause}. Write each row on a line of its own, such as "
        '{"amount": 1.5, "status": "paid"}.'
    )
