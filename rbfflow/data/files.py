"""Writing a file whole or not at all."""

import errno
import glob
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rbfflow.data.errors import InputError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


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
    """Yield a path to write to, which takes the place of `path` only if the block succeeds."""
    check_writable(path)
    if _is_stream(path):
        yield path
        return
    path = path.resolve()
    prefix = f".{path.name[:40]}."
    _remove_abandoned_drafts(path.parent, prefix)
    draft = path.with_name(f"{prefix}{uuid.uuid4().hex[:8]}.{os.getpid()}.part")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    except OSError as fault:
        if fault.errno not in NO_ROOM:
            raise
        raise OSError(f"Cannot write {path}: {fault.strerror}. Make room, and run again.") from None
    finally:
        draft.unlink(missing_ok=True)


def _remove_abandoned_drafts(folder: Path, prefix: str) -> None:
    """Remove the unfinished files that a killed process left behind."""
    for draft in folder.glob(f"{glob.escape(prefix)}{'[0-9a-f]' * 8}.*.part"):
        pid = draft.suffixes[-2].lstrip(".")
        if pid.isdecimal() and _has_ended(int(pid)):
            with suppress(OSError):
                draft.unlink()


def _has_ended(pid: int) -> bool:
    """Return whether a process is gone. Windows is not asked: it protects a file in use."""
    if os.name != "posix":
        return True
    try:
        os.kill(pid, 0)
    except (PermissionError, OverflowError):
        return False
    except ProcessLookupError:
        return True
    return False


def _is_stream(path: Path) -> bool:
    """Return whether it is a pipe or a device, such as /dev/stdout, which is never replaced."""
    return path.exists() and not path.is_file()
