"""What every job returns, and `--json` prints, and the errors that carry it."""

from typing import Any

from pydantic import BaseModel

from rbfflow.reports.summary import Summary


class Result(BaseModel):
    """What a job found.

    Attributes:
        run_id: The id of the MLflow run.
        run_url: The run's page, or None unless an MLflow UI is known.
        notes: What was assumed or worked around.
    """

    run_id: str
    run_url: str | None
    notes: list[str]

    def summary(self) -> Summary:
        """Return what the terminal, Prefect's page and a notebook show."""
        raise NotImplementedError

    @property
    def run_place(self) -> str:
        return self.run_url or f"{self.run_id} (to see it in MLflow, run: rbfflow up)"

    def _repr_html_(self) -> str:
        return self.summary().html()


class JobFailedError(RuntimeError):
    """A job did all of its work and logged it, and its `result` is a failure."""

    def __init__(self, message: str, result: Result | None = None) -> None:
        super().__init__(message)
        self.result: Any = result


class LimitError(JobFailedError):
    """An evaluation or a monitoring did not meet its limits. `result` has all that it found."""


class CellsFailedError(JobFailedError):
    """Some cells of a study failed. The others are finished, and `result` has every cell."""
