"""How far a flow has come, for whoever started it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Watcher = Callable[[str, int, int | None], None]

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def announce(activity: str, done: int = 0, total: int | None = None) -> None:
    if (watcher := _watcher.get()) is not None:
        watcher(activity, done, total)


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def time_left(seconds: float) -> str:
    if seconds < 90:
        return f"about {max(seconds, 1):.0f} s left"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"about {hours} h {minutes} min left" if hours else f"about {minutes} min left"
