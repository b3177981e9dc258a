"""The keys of a study. Those of its design are in `study/design.py`."""

import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from rbfflow.jobs.keys import Experiment, Job, anchor
from rbfflow.study.design import Design


class StudyJob(Job, Design):
    """Cross-validate recipes on data sets, all on the same folds, and compare them."""

    kind = "study"

    experiment: Experiment = "study"
    """The MLflow experiment. By default, the study's name."""
    output: str | None = None
    """The folder for the report. By default reports/NAME under the current folder."""
    workers: Annotated[int, Field(ge=1, le=1024)] = 1
    """How many processes of this machine run cells."""
    dask: str | None = None
    """The address of a Dask scheduler, whose workers then run the cells."""
    fresh: bool = False
    """Whether to run even the cells that are finished."""

    @model_validator(mode="before")
    @classmethod
    def _has_an_experiment_of_its_name(cls, values: Any) -> Any:
        if isinstance(values, dict) and isinstance(name := values.get("name", "study"), str):
            return {"experiment": name, **values}
        return values

    @model_validator(mode="after")
    def _runs_in_one_place(self) -> Self:
        if self.dask is not None and self.workers > 1:
            raise ValueError("Give either workers or dask. A cluster brings its own workers")
        return self

    @property
    def title(self) -> str:
        return self.name

    @property
    def report_folder(self) -> Path:
        default = Path("reports", re.sub(r"[^\w-]+", "_", self.name)[:60])
        return Path(self.output or default).absolute()

    def anchored(self, folder: Path) -> Self:
        """Return the job with its relative paths taken from `folder`."""
        data = [entry.anchored(folder) for entry in self.data]
        return self.model_copy(update={"data": data, "output": anchor(self.output, folder)})
