"""The keys of `train`."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    Field,
    model_validator,
)

from rbfflow.io.source import BoundedSource
from rbfflow.jobs.keys import (
    Tracking,
    _check_apart,
    _check_model_output,
    _Segmented,
    _TakesFrames,
    anchor,
)
from rbfflow.promotion.keys import Gate
from rbfflow.training.recipe import KEEP_ROWS, Recipe
from rbfflow.validation.keys import Validation


class TrainJob(Gate, _Segmented, Tracking, Validation, Recipe, _TakesFrames, BoundedSource):
    """Cross-validate a recipe on a table, refit it on all rows, and log the run."""

    output: str | None = None
    """A model file to write as well."""
    keep_rows: Annotated[int, Field(ge=0)] = KEEP_ROWS
    """How many training rows the model keeps, to measure its explanations on. 0 keeps none."""
    baseline: list[str] = []
    """Other classifiers to compare with on the same folds: logistic_regression, svc, tuned_svc,
    balanced_random_forest, gradient_boosting or lightgbm."""
    report: str | None = None
    """An HTML file to write and log: one page on the model, for a manager or an auditor."""

    @model_validator(mode="after")
    def _can_write(self) -> Self:
        _check_model_output(self.output, self.data)
        _check_apart(self.report, self.data)
        if self.report is not None and not self.report.lower().endswith((".html", ".htm")):
            raise ValueError(
                "A report is a web page, so end its name in .html. A browser prints it"
            )
        if (
            self.report
            and self.output
            and Path(self.report).resolve() == Path(self.output).resolve()
        ):
            raise ValueError("The report would replace the model file. Name another")
        return self

    def anchored(self, folder: Path) -> Self:
        paths = {"output": anchor(self.output, folder), "report": anchor(self.report, folder)}
        return super().anchored(folder).model_copy(update=paths)
