"""A grid that the command line has prepared to check it, so that the flow need not do so again."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rbfflow.jobs.study import StudyJob
from rbfflow.sources.reading import read_dataset
from rbfflow.study.grid import Grid, check_options

_grid: ContextVar[Grid | None] = ContextVar("grid", default=None)


@contextmanager
def prepared_ahead(job: StudyJob) -> Iterator[None]:
    """Prefect takes seconds to start, so faults in the input are looked for first."""
    token = _grid.set(_prepare(job))
    try:
        yield
    finally:
        _grid.reset(token)


def prepared_grid() -> Grid | None:
    return _grid.get()


def _prepare(job: StudyJob) -> Grid | None:
    """None where it takes the flow: to read a Prefect secret, or to try again."""
    if any(entry.password_secret for entry in job.data):
        check_options(job)
        return None
    try:
        return Grid.prepare(job, read_dataset)
    except (ConnectionError, TimeoutError):
        return None
