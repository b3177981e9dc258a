"""What the loaders share: opening a file, compressed or not, and making frames of its rows."""

import bz2
import codecs
import gzip
import io
import lzma
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, ClassVar

import pandas as pd
import pyarrow as pa
from sklearn.base import BaseEstimator

from rbfflow.plugin import InputError, Request, Table, from_arrow, join_tables, listing

TEXT = pd.StringDtype("pyarrow")
# A compressed file may expand to this many times its size, and always to this many bytes.
_MAX_EXPANSION = 200
_FREE_EXPANSION = 256 * 2**20
_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pa.input_stream(path, compression="zstd"),
    ".zip": lambda path: _only_member(path),
}
COMPRESSIONS = tuple(_OPENERS)


class StreamingLoader(BaseEstimator, ABC):
    """A loader that reads in batches. Its whole table is those batches, joined."""

    streams: ClassVar[bool] = True

    @abstractmethod
    def batches(self, request: Request) -> Iterator[Table]:
        """Yield the table's rows in at least one batch."""

    def load(self, request: Request) -> Table:
        return join_tables(list(self.batches(request)))


def expansion_limit(path: Path) -> int:
    """Return the most bytes that a compressed file may expand to."""
    return max(_FREE_EXPANSION, _MAX_EXPANSION * path.stat().st_size)


def too_expanded(path: Path) -> InputError:
    """Return the error for a file that exceeds `expansion_limit`."""
    return InputError(
        f"{path.name} expands to more than {expansion_limit(path) / 2**20:,.0f} MiB, the limit for "
        "a compressed file of its size. If that is intended, save it as an uncompressed CSV file."
    )


def unpacked(path: Path) -> Path:
    """Return the path without the suffix of its compression."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Open a file's content, decompressed. A fault in reading it becomes an InputError."""
    try:
        if path.suffix.lower() in COMPRESSIONS:
            with _OPENERS[path.suffix.lower()](path) as content:
                yield io.BufferedReader(_Expanding(path, content), 2**16)
        else:
            with path.open("rb") as content:
                yield content
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as fault:
        raise InputError(f"{path.name} cannot be read: {fault}.") from None


@contextmanager
def open_text(path: Path, charset: str | None) -> Iterator[IO[str]]:
    """Open a file as text in a character set, UTF-8 by default."""
    codec = codecs.lookup(charset or "utf-8").name
    codec = "utf-8-sig" if codec == "utf-8" else codec  # A byte-order mark is not text.
    try:
        with open_bytes(path) as content, io.TextIOWrapper(content, codec) as text:
            yield text
    except UnicodeError:
        raise InputError(
            f"{path.name} is not {charset or 'UTF-8'} text. Name its character set with --charset: "
            "cp1252 for a Western Windows file, utf-16 for a spreadsheet's 'Unicode text'."
        ) from None


@contextmanager
def read_as(kind: str, path: Path) -> Iterator[None]:
    """Turn a library's failure to read a file into an InputError. Each fails in its own ways."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as fault:
        packed = " If it is packed, unzip it first." if unpacked(path) != path else ""
        cause = str(fault).strip().rstrip(".")
        raise InputError(f"{path.name} cannot be read as {kind}: {cause}.{packed}") from None


def stored_frame(table: pa.Table) -> pd.DataFrame:
    """Return a file's Arrow table as the frame that was saved in it."""
    saved = table.schema.pandas_metadata or {}
    # pandas stores an unnamed index as a last column, where it would be taken for the target.
    index = [name for name in saved.get("index_columns", []) if name in table.column_names]
    named = [name for name in index if not name.startswith("__index_level_")]
    if index:
        table = table.select([*named, *(name for name in table.column_names if name not in index)])
    # Parquet keeps only categories of text as such.
    nominal = {
        c.get("field_name") for c in saved.get("columns", []) if c["pandas_type"] == "categorical"
    }
    columns = table.columns
    for place, name in enumerate(table.column_names):
        # Some writers store text as bytes. What is not UTF-8 stays bytes.
        if columns[place].type in (pa.binary(), pa.large_binary()):
            with suppress(pa.ArrowInvalid):
                columns[place] = columns[place].cast(pa.large_string())
        if name in nominal and not pa.types.is_null(columns[place].type):
            columns[place] = columns[place].dictionary_encode()
    return from_arrow(pa.table(columns, names=table.column_names))


def frame_of(rows: Iterable[Sequence[object]], names: Iterable[str]) -> pd.DataFrame:
    """Return rows as a frame. A column has the type that its values share, or else object."""
    cells = pd.DataFrame(list(map(tuple, rows)), columns=list(names), dtype=object)
    frame = cells.infer_objects()
    for index, (_, column) in enumerate(frame.items()):
        # A null turns whole numbers into floats, which lose the last digits of long ids.
        if column.dtype.kind == "f" and column.abs().max() >= 2**53:
            frame.isetitem(index, cells.iloc[:, index])
        elif pd.api.types.infer_dtype(column) == "string":
            frame.isetitem(index, column.astype(TEXT))
    return frame


def _only_member(path: Path) -> IO[bytes]:
    """Open the one file in a zip archive."""
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) != 1:
            raise InputError(
                f"{path.name} must hold one file, and holds {listing(names) or 'none'}. "
                "Unpack it and name the table."
            )
        try:
            return archive.open(names[0])
        except RuntimeError as fault:  # encrypted, or packed by an unknown method
            raise InputError(f"{path.name} cannot be opened ({fault}). Unpack it.") from None


class _Expanding(io.RawIOBase):
    """A compressed file's content, up to the limit on its size."""

    def __init__(self, path: Path, content: IO[bytes]) -> None:
        self._path, self._content, self._left = path, content, expansion_limit(path)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        block = self._content.read(len(buffer))
        self._left -= len(block)
        if self._left < 0:
            raise too_expanded(self._path)
        buffer[: len(block)] = block
        return len(block)
