"""What rbfflow raises and warns, and the wording that its messages share."""

import difflib
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A fault in the user's data, options or files. The message names the cause and the fix."""


class PluginError(RuntimeError):
    """A component broke its contract. The message names the component and the stage."""


class Note(UserWarning):
    """Something that was assumed or worked around. A tracked run records it."""


def note(message: str) -> None:
    """Tell the user of something that was assumed or worked around."""
    warnings.warn(message, Note, stacklevel=2)


@contextmanager
def collected_notes() -> Iterator[list[str]]:
    """Gather the distinct notes raised in the block, in place of showing them."""
    notes: list[str] = []
    with warnings.catch_warnings():
        warnings.simplefilter("always", Note)
        show = warnings.showwarning

        def gather(message: Warning | str, category: type[Warning], *where: object) -> None:
            if not issubclass(category, Note):
                show(message, category, *where)  # type: ignore[arg-type]
            elif str(message) not in notes:
                notes.append(str(message))

        warnings.showwarning = gather  # type: ignore[assignment]
        yield notes


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that does not exist, with the nearest one that does."""
    choices = {choice.casefold(): choice for choice in known}
    if nearest := difflib.get_close_matches(name.casefold(), choices, n=1):
        advice = f"Did you mean {choices[nearest[0]]!r}?"
    elif choices:
        advice = f"Choose from {listing(choices.values(), most=15)}."
    else:
        advice = "There are none to choose from."
    return InputError(f"Unknown {what} {name!r}. {advice}")


def listing(names: Iterable[object], most: int = 6) -> str:
    """Quoted names for a message, cut short when there are many."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest
