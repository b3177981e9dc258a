"""How much memory the machine, a container and `ulimit -v` allow this process."""

import sys
from contextlib import suppress
from pathlib import Path

import psutil

# Versions 2 and 1 of cgroups.
_CONTAINER_LIMITS = (
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
)


def total_memory() -> int:
    """Return the most bytes that this process may ever have. It is the same on every run."""
    return min(psutil.virtual_memory().total, _container_limit(), _address_space_limit())


def free_memory() -> int:
    """Return the bytes that this process can still take now."""
    used = psutil.Process().memory_info()
    within_limits = min(_container_limit() - used.rss, _address_space_limit() - used.vms)
    return max(min(psutil.virtual_memory().available, within_limits), 0)


def _container_limit() -> int:
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # Without a limit, the file is absent or says "max".
            return int(path.read_text())
    return sys.maxsize


def _address_space_limit() -> int:
    if sys.platform == "linux" and (limit := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        return limit
    return sys.maxsize
