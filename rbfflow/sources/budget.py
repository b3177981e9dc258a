"""How many of a table's rows a memory budget holds."""

import sys
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil

# As read, typed and encoded, and the copies that folds and their fits make of each.
_COPIES = 8
_MIN_ROWS = 1_000
_MEASURED_ROWS = 1_000
_CONTAINER_LIMITS = ("memory.max", "memory/memory.limit_in_bytes")


def default_budget() -> int:
    """Half of what this process may ever have. What is free now would differ from run to run."""
    limits = [psutil.virtual_memory().total]
    for name in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    if sys.platform == "linux" and (limit := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(limit)
    return min(limits) // 2


def rows_within(budget: int, frame: pd.DataFrame) -> int:
    """For rows like these. However small a cell is stored, it becomes a float64."""
    rows = frame.take(range(0, len(frame), len(frame) // _MEASURED_ROWS + 1))
    sizes = (
        0 if column.dtype == "category" else column.memory_usage(index=False, deep=True)
        for _, column in rows.items()
    )
    row_bytes = sum(max(size / max(len(rows), 1), 8) for size in sizes)
    return max(int(budget / _COPIES / max(row_bytes, 8)), _MIN_ROWS)
