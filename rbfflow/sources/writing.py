"""Writing predictions as CSV."""

import csv
import re
from collections.abc import Iterable
from typing import IO

import pandas as pd

_FORMULA = re.compile(r"\s*[-+=@]|[\t\r]")
_HARMLESS = re.compile(r"[-+]|[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")


def write_csv(frames: Iterable[pd.DataFrame], stream: IO[str]) -> None:
    """Write the frames as one table. Text that a spreadsheet would run gets a leading quote."""
    writer = csv.writer(stream, lineterminator="\n")
    for index, frame in enumerate(frames):
        if index == 0:
            writer.writerow(map(_as_text, frame.columns))
        writer.writerows(zip(*(_cells(column) for _, column in frame.items()), strict=True))


def _cells(column: pd.Series) -> list[object]:
    cells = column.to_numpy(object, na_value=None).tolist()
    return cells if column.dtype.kind in "iufb" else list(map(_as_text, cells))


def _as_text(cell: object) -> str:
    text = "" if cell is None else str(cell)
    if _FORMULA.match(text) and not _HARMLESS.fullmatch(text):
        text = f"'{text}"
    # csv quotes only the line end that it writes, and a bare return would start a new row.
    return re.sub(r"\r\n?", "\n", text) if "\r" in text else text
