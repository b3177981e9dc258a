"""The size of an encoded table, refused before any fitting if it cannot be held."""

import sys
from contextlib import suppress
from pathlib import Path

import psutil

from rbfflow.data.errors import InputError

MAX_ENCODED_CELLS = 10**9
# The encoded rows in float64, and the one copy of them that a stage may make.
_BYTES_PER_CELL = 16
_FIX = "Drop some columns, or train on a sample, as a lower --memory does."
_SURELY_FREE = 200 * 2**20
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def check_encoded_size(rows: int, columns: int) -> None:
    size = f"{rows:,} rows × {columns:,} encoded columns"
    if rows * columns > MAX_ENCODED_CELLS:
        raise InputError(f"{size} is past the limit of {MAX_ENCODED_CELLS:,} cells. {_FIX}")
    needed = rows * columns * _BYTES_PER_CELL
    if needed > _SURELY_FREE and needed > (free := _free_memory()):
        raise InputError(
            f"{size} need about {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free. "
            + _FIX
        )


def _free_memory() -> int:
    """What the machine, a container and `ulimit -v` each leave this process."""
    used, free = psutil.Process().memory_info(), [psutil.virtual_memory().available]
    with suppress(OSError, ValueError):
        free.append(int(_CONTAINER_LIMIT.read_text()) - used.rss)
    if sys.platform == "linux" and (limit := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        free.append(limit - used.vms)
    return max(min(free), 0)
