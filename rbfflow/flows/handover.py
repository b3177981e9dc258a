"""Work that a command prepares to check its input, so that its flow need not prepare it again."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TypeVar

from rbfflow.sources.source import Source

T = TypeVar("T")

# What may go away by itself, and is worth another try.
PASSING_FAULTS = (ConnectionError, TimeoutError)

_prepared: ContextVar[object] = ContextVar("prepared", default=None)


@contextmanager
def prepared_ahead(sources: Iterable[Source], prepare: Callable[[], object]) -> Iterator[None]:
    """Prefect takes seconds to start, so faults in the input are looked for first.

    Sources are left to the flow if it takes one to read them: for a secret, or for another try.
    """
    prepared = None
    if not any(source.password_secret for source in sources):
        with suppress(*PASSING_FAULTS):
            prepared = prepare()
    token = _prepared.set(prepared)
    try:
        yield
    finally:
        _prepared.reset(token)


def handed_over(kind: type[T]) -> T | None:
    prepared = _prepared.get()
    return prepared if isinstance(prepared, kind) else None
