"""What rbfflow raises and warns, and the wording that its messages share."""

import difflib
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class InputError(ValueError):
    """A fault in the user's data, options or files. The message names the cause and the fix."""


class PluginError(RuntimeError):
    """A component broke its contract. The message names the component and the stage."""


class Note(UserWarning):
    """Something that was assumed or worked around. A tracked run records it."""


_collector: ContextVar[list[str] | None] = ContextVar("notes", default=None)


def note(message: str) -> None:
    """Tell the user of something that was assumed or worked around.

    Examples:
        >>> with warnings.catch_warnings(record=True) as caught:
        ...     note("Three rows were left out.")
        >>> caught[0].category.__name__
        'Note'
    """
    if (notes := _collector.get()) is None:
        warnings.warn(message, Note, stacklevel=2)
    elif message not in notes:
        notes.append(message)


@contextmanager
def collected_notes() -> Iterator[list[str]]:
    """Gather the distinct notes raised in the block, and none of another thread's."""
    notes: list[str] = []
    token = _collector.set(notes)
    try:
        yield notes
    finally:
        _collector.reset(token)


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    """Return the error for a name that does not exist, suggesting the nearest one that does.

    Examples:
        >>> print(unknown("column", "amont", ["age", "amount"]))
        Unknown column 'amont'. Did you mean 'amount'?
    """
    choices = {choice.casefold(): choice for choice in known}
    if nearest := difflib.get_close_matches(name.casefold(), choices, n=1):
        advice = f"Did you mean {choices[nearest[0]]!r}?"
    elif choices:
        advice = f"Choose from {listing(choices.values(), most=15)}."
    else:
        advice = "There are none to choose from."
    return InputError(f"Unknown {what} {name!r}. {advice}")


def quoted_cell(cell: object) -> str:
    """Quote a cell of the user's table, in marks by which runs and reports leave it out.

    Examples:
        >>> print(message := f"'born' has {quoted_cell('ask Ann')}.", without_cells(message))
        'born' has “ask Ann”. 'born' has “…”.
    """
    return f"“{repr(str(cell))[1:-1].replace('”', chr(34))}”"


def without_cells(text: str) -> str:
    """Blank the cells that a message quotes, which may be anyone's, for it to be stored."""
    return re.sub("“[^”\n]*”?", "“…”", text)


def listing(names: Iterable[object], most: int = 6, quote: Callable[[str], str] = repr) -> str:
    """Quote names for a message, and cut the list short if there are many.

    Examples:
        >>> print(listing("abcd", most=2))
        'a', 'b' and 2 more
    """
    quoted = [quote(str(name)) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest
