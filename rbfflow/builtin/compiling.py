"""numba, for loops that numpy cannot make quick. Importing this module loads it."""

from collections.abc import Callable
from typing import Any, TypeVar

from numba import njit

F = TypeVar("F", bound=Callable[..., Any])


def compiled(loop: F, **options: Any) -> F:
    """Cached on disk, unless no folder can be written to, as in a read-only installation."""
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return njit(loop, cache=True, **options)
    except RuntimeError:
        return njit(loop, **options)
