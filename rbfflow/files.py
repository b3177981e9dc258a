"""Writing a file whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rbfflow.errors import InputError


def check_writable(path: Path) -> None:
    """Refuse an output path before the work that would fill it."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    if not os.access(path if _is_stream(path) else path.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: permission denied. Choose another place.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only if the block succeeds."""
    check_writable(path)
    if _is_stream(path):
        yield path
        return
    path = path.resolve()
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _is_stream(path: Path) -> bool:
    """A pipe or a device such as /dev/stdout must be written to, never replaced."""
    return path.exists() and not path.is_file()
