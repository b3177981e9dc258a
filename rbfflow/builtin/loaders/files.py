"""Opening a user's file, compressed or not, within the limit on its size."""

import bz2
import codecs
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa

from rbfflow.plugin import InputError, listing

MAX_EXPANSION = 200
FREE_EXPANSION = 256 * 2**20


def expansion_limit(path: Path) -> int:
    """The most bytes that a compressed file may expand to."""
    return max(FREE_EXPANSION, MAX_EXPANSION * path.stat().st_size)


def too_expanded(path: Path) -> InputError:
    return InputError(
        f"{path.name} expands to more than {expansion_limit(path) / 2**20:,.0f} MiB, the limit for "
        "a compressed file of its size. If that is intended, save it as an uncompressed CSV file."
    )


def _only_member(path: Path) -> IO[bytes]:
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


_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pa.input_stream(path, compression="zstd"),
    ".zip": _only_member,
}


COMPRESSIONS = tuple(_OPENERS)


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in _OPENERS


def unpacked(path: Path) -> Path:
    """The path without the suffix of its compression."""
    return path.with_suffix("") if is_compressed(path) else path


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


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    try:
        if is_compressed(path):
            with _OPENERS[path.suffix.lower()](path) as content:
                yield io.BufferedReader(_Expanding(path, content), 2**16)
        else:
            with path.open("rb") as content:
                yield content
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as fault:
        raise InputError(f"{path.name} cannot be read: {fault}.") from None


@contextmanager
def open_text(path: Path, charset: str | None) -> Iterator[IO[str]]:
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


TEXT = pd.StringDtype("pyarrow")


def frame_of(rows: Iterable[Sequence[object]], names: Iterable[str]) -> pd.DataFrame:
    """Each column with the type that its values share, or as objects if they share none."""
    cells = pd.DataFrame(list(map(tuple, rows)), columns=list(names), dtype=object)
    frame = cells.infer_objects()
    for index, (_, column) in enumerate(frame.items()):
        # A null turns whole numbers into floats, which lose the last digits of long ids.
        if column.dtype.kind == "f" and column.abs().max() >= 2**53:
            frame.isetitem(index, cells.iloc[:, index])
    return _with_plain_text(frame)


def joined(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The frames end to end. Text stays text, though one of them holds only nulls."""
    return _with_plain_text(pd.concat(frames, ignore_index=True))


def _with_plain_text(frame: pd.DataFrame) -> pd.DataFrame:
    for index, (_, column) in enumerate(frame.items()):
        if pd.api.types.infer_dtype(column) == "string":
            frame.isetitem(index, column.astype(TEXT))
    return frame
