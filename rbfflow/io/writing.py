"""Writing a table a batch at a time, in the format that the file's ending names."""

import csv
import gzip
import json
import re
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from rbfflow.data.errors import InputError, listing
from rbfflow.data.files import check_writable, replacing

Frames = Iterable[pd.DataFrame]

_STAMP = b"rbfflow"
_FORMULA = re.compile(r"\s*[-+=@]|[\t\r]")
_HARMLESS = re.compile(r"[-+]|[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")


def check_table_path(path: Path) -> None:
    """Refuse an output path that cannot be written, before the work that would fill it."""
    check_writable(path)
    _writer_for(path)


def write_table(frames: Frames, path: Path) -> None:
    """Write the frames as one table, whole or not at all."""
    write = _writer_for(path)
    with replacing(path) as draft:
        write(frames, draft)


def write_stamped(frames: Frames, path: Path, stamp: str) -> None:
    """Write Parquet, whole or not at all, with a stamp in its metadata to recognize it by."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        _write_parquet(frames, draft, stamp)


def read_stamp(path: Path) -> tuple[str | None, int]:
    """Return the stamp and the rows of a file from `write_stamped`, or else None and 0."""
    with suppress(OSError, pa.ArrowException, KeyError):
        footer = pq.read_metadata(path)
        return (footer.metadata or {})[_STAMP].decode(), footer.num_rows
    return None, 0


def write_csv(frames: Frames, stream: IO[str], separator: str = ",") -> None:
    """Write the frames as one table. Text that a spreadsheet would run gets a leading quote."""
    writer = csv.writer(stream, delimiter=separator, lineterminator="\n")
    for index, frame in enumerate(frames):
        if index == 0:
            writer.writerow(map(_as_text, frame.columns))
        writer.writerows(zip(*(_cells(column) for _, column in frame.items()), strict=True))


def _writer_for(path: Path) -> Callable[[Frames, Path], None]:
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        return _write_parquet
    if zipped := suffix == ".gz":
        suffix = Path(path.stem).suffix.lower()
    if suffix not in _TEXT_FORMATS:
        raise InputError(
            f"Cannot write a table as {path.name}. End its name in '.parquet', or in one of "
            f"{listing(filter(None, _TEXT_FORMATS))}, with or without '.gz'."
        )

    def write(frames: Frames, draft: Path) -> None:
        with (gzip.open if zipped else open)(draft, "wt", encoding="utf-8", newline="") as stream:
            _TEXT_FORMATS[suffix](frames, stream)

    return write


def _write_json_lines(frames: Frames, stream: IO[str]) -> None:
    for frame in map(_distinctly_named, frames):
        for row in frame.astype(object).where(frame.notna(), None).to_dict("records"):
            stream.write(json.dumps(row, ensure_ascii=False, default=str) + "\n")


def _write_parquet(frames: Frames, draft: Path, stamp: str | None = None) -> None:
    with ExitStack() as stack:
        writer = None
        for frame in map(_distinctly_named, frames):
            # Which type such cells come to may differ from one batch to the next.
            loose = frame.columns[[dtype in (object, "category") for dtype in frame.dtypes]]
            table = pa.Table.from_pandas(
                frame.astype(dict.fromkeys(loose, "string")), preserve_index=False
            )
            writer = writer or stack.enter_context(pq.ParquetWriter(draft, table.schema))
            writer.write_table(table.cast(writer.schema))
        if writer and stamp:
            writer.add_key_value_metadata({_STAMP: stamp})


def _distinctly_named(frame: pd.DataFrame) -> pd.DataFrame:
    for name in frame.columns[frame.columns.duplicated()]:
        raise InputError(f"The output has its own column {name!r}. Rename that id, or write CSV.")
    return frame


def _cells(column: pd.Series) -> list[object]:
    cells = column.to_numpy(object, na_value=None).tolist()
    return cells if column.dtype.kind in "iufb" else list(map(_as_text, cells))


def _as_text(cell: object) -> str:
    """Return a cell as text that no spreadsheet runs as a formula."""
    text = "" if cell is None else str(cell)
    if _FORMULA.match(text) and not _HARMLESS.fullmatch(text):
        text = f"'{text}"
    # csv quotes only the line end that it writes, and a bare return would start a new row.
    return re.sub(r"\r\n?", "\n", text) if "\r" in text else text


_TEXT_FORMATS: dict[str, Callable[[Frames, IO[str]], None]] = {
    "": write_csv,
    ".csv": write_csv,
    ".txt": write_csv,
    ".tsv": partial(write_csv, separator="\t"),
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
}
