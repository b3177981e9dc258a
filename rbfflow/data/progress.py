"""Reporting progress to whoever started the work, such as the command line's progress line."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Watcher = Callable[[str, int, int | None], None]

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def announce(activity: str, done: int = 0, total: int | None = None) -> None:
    """Report what is being done to the current watcher, if there is one."""
    if (watcher := _watcher.get()) is not None:
        watcher(activity, done, total)


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    """Send the progress that is announced in the block to `watcher`."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


class Countdown:
    """Announces how many things are done, and how long the rest will take."""

    def __init__(self, things: str, done: int, total: int) -> None:
        self.things, self.done, self.total = things, done, total
        self._times: list[float] = []
        announce(str(self), done, total)

    def advance(self) -> None:
        self.done += 1
        self._times.append(time.monotonic())
        announce(str(self), self.done, self.total)

    @property
    def percent(self) -> float:
        return 100 * self.done / self.total

    def __str__(self) -> str:
        text = f"{self.done:,} of {self.total:,} {self.things} done"
        if len(self._times) < 3 or self.done == self.total:
            return text
        # From the first to finish, as the wait for that one includes starting the workers.
        pace = (self._times[-1] - self._times[0]) / (len(self._times) - 1)
        return f"{text}, {_time_left(pace * (self.total - self.done))}"


class Pace:
    """Announces how many rows are done, and how many a second."""

    def __init__(self, verb: str) -> None:
        self.verb, self.rows, self._start = verb, 0, time.perf_counter()

    def advance(self, rows: int) -> None:
        self.rows += rows
        announce(str(self), self.rows)

    def __str__(self) -> str:
        rate = self.rows / (time.perf_counter() - self._start)
        return f"{self.verb} {self.rows:,} rows, {float(f'{rate:.3g}'):,.0f} rows/s"


def _time_left(seconds: float) -> str:
    if seconds < 90:
        return f"about {max(seconds, 1):.0f} s left"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"about {hours} h {minutes} min left" if hours else f"about {minutes} min left"
