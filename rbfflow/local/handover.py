"""A table that the command line has read to check it, so that the flow need not read it again."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rbfflow.core.dataset import Dataset, Schema
from rbfflow.sources.reading import read_dataset
from rbfflow.sources.source import Source

_dataset: ContextVar[Dataset | None] = ContextVar("dataset", default=None)


def read_ahead(source: Source, like: Schema | None = None) -> Dataset | None:
    """None where it takes the flow: to read a Prefect secret, or to try again."""
    if source.password_secret is not None:
        return None
    try:
        return read_dataset(source, like)
    except (ConnectionError, TimeoutError):
        return None


@contextmanager
def handing_over(dataset: Dataset | None) -> Iterator[None]:
    token = _dataset.set(dataset)
    try:
        yield
    finally:
        _dataset.reset(token)


def handed_over(like: Schema | None = None) -> Dataset | None:
    """Not if it was read for another model, as happens when an alias moves in between."""
    dataset = _dataset.get()
    return dataset if dataset is not None and like in (None, dataset.schema) else None
