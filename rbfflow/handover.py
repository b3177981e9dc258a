"""A table that the command line has read to check it, so that the flow need not read it again."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rbfflow.dataset import Dataset

_dataset: ContextVar[Dataset | None] = ContextVar("dataset", default=None)


@contextmanager
def handing_over(dataset: Dataset | None) -> Iterator[None]:
    token = _dataset.set(dataset)
    try:
        yield
    finally:
        _dataset.reset(token)


def handed_over() -> Dataset | None:
    return _dataset.get()
