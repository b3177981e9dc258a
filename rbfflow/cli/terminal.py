"""Messages and progress on stderr, and results on stdout."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

from rbfflow.data.progress import watched_by
from rbfflow.reports.summary import plain

_LOG_SECONDS = 10

# Users' text is never markup. Off a terminal, nothing is folded to an imagined width.
out = Console(
    markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 160
)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_note(message: str) -> None:
    err.print(Text.assemble(("Note: ", "cyan"), plain(message)), soft_wrap=True)


def print_error(message: str) -> None:
    lines = Text("\n").join(plain(line) for line in message.splitlines())
    err.print(Text.assemble(("Error: ", "bold red"), lines), soft_wrap=True)


@contextmanager
def showing_progress(activity: str, lasting: bool = False) -> Iterator[None]:
    """On a terminal, show what the job announces, in a line that goes when the block ends.

    Lasting work also leaves a line now and then in a log, as does a count with no known end.
    """
    from rich import progress

    columns = (
        progress.SpinnerColumn(),
        progress.BarColumn(bar_width=24),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    bar = progress.Progress(
        *columns, console=err, transient=True, disable=not err.is_terminal, redirect_stdout=False
    )
    task = bar.add_task(activity, total=None)
    logged, counting = time.monotonic(), False

    def show(activity: str, done: int, total: int | None) -> None:
        nonlocal logged, counting
        if total is None and not counting:
            # A count is timed from its own start, and not from that of a slow command.
            logged = time.monotonic()
        counting = total is None and done > 0
        bar.update(task, description=plain(activity).plain, completed=done, total=total)
        due = done == total or time.monotonic() - logged > _LOG_SECONDS
        if (lasting or total is None) and done and due and not err.is_terminal:
            err.print(plain(activity))
            logged, counting = time.monotonic(), False

    with bar, watched_by(show):
        yield
