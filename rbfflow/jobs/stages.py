"""How a job's steps are run: here as plain calls, and in `flows/` as Prefect tasks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from rbfflow.data.progress import Countdown, announce
from rbfflow.io.source import Source
from rbfflow.jobs.keys import Job
from rbfflow.jobs.results import Result

if TYPE_CHECKING:
    from rbfflow.tracking.run import Run

T = TypeVar("T")

# A file of this size is read in a small part of the time that Prefect takes to start.
_SMALL_BYTES = 5_000_000


class Stages:
    """Runs each stage as it is given, as `--direct` does. The hooks for Prefect do nothing."""

    def __call__(self, stage: str, work: Callable[[], T], /, retry: bool = False) -> T:
        """Run one stage. With `retry`, a flow tries again after a lost connection."""
        return work()

    def branch(self, label: str) -> Self:
        """Return stages that follow the last one, beside other branches, such as "fold 2"."""
        return self

    def join(self, branches: Sequence[Self]) -> None:
        """Make the next stage follow the last of each of these branches."""

    def abandon(self) -> None:
        """Close the stages that threads are still running, after an interruption."""

    def log_message(self, message: str) -> None:
        """Add a line to the flow run's log."""

    def publish(self, key: str, markdown: str) -> None:
        """Add an artifact to the flow run."""

    def publish_summary(self, key: str, result: Result, run: "Run") -> None:
        self.publish(key, f"{result.summary().markdown()}\n\n{run.link}")

    def show_progress(self, countdown: Countdown) -> None:
        """Update the flow run's progress bar."""

    def password(self, source: Source) -> str | None:
        """Return what the source's Prefect Secret block holds, if it names one."""
        return None

    def begin(self) -> dict[str, str]:
        """Mark the flow run as this process's, and return the MLflow tags that lead to it."""
        return {}

    @contextmanager
    def tracked(self, job: Job) -> Iterator["Run"]:
        """Open the job's MLflow run before any work, so that a failure to load is on record."""
        # `predict` on the command line records nothing, and need not wait for MLflow.
        from rbfflow.tracking.run import end_abandoned_runs, tracked_run
        from rbfflow.tracking.store import Store

        announce("Opening MLflow")
        tags = {"kind": job.kind, "job": job.as_tag(), **self.begin()}
        with tracked_run(Store.open(), job.experiment, job.title, tags) as run:
            end_abandoned_runs(run.store, run.experiment_id)
            self.publish("mlflow-run", run.link)
            self.log_message(f"MLflow run: {run.url or run.id}")
            yield run


DIRECT = Stages()


def is_quick_to_read(source: Source) -> bool:
    """Return whether the source is a small file, or names nothing.

    Those are read before Prefect starts, so that a fault in them costs no wait and leaves no run.
    """
    path = Path(source.data).expanduser()
    with suppress(OSError):
        if path.is_file():
            return path.stat().st_size <= _SMALL_BYTES
        return not (path.exists() or set(source.data.removeprefix(path.drive)) & set(":*?["))
    return False
