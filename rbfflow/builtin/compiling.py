"""numba, for loops that are sequential by nature. Importing this module loads it."""

from collections.abc import Callable
from typing import Any, TypeVar

from numba import njit

F = TypeVar("F", bound=Callable[..., Any])


def compiled(loop: F) -> F:
    """Cached on disk, unless no folder can be written to, as in a read-only installation."""
    try:
        return njit(loop, cache=True, nogil=True, error_model="numpy")
    except RuntimeError:
        return njit(loop, nogil=True, error_model="numpy")
