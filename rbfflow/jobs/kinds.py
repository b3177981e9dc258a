"""The jobs that train, evaluate, monitor, predict and decide."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    model_validator,
)
from pydantic.functional_validators import ModelWrapValidatorHandler

from rbfflow.io.source import IN_MEMORY, BoundedSource, Source
from rbfflow.promotion.keys import Gate, Limits, RegisteredName
from rbfflow.training.recipe import KEEP_ROWS, Recipe
from rbfflow.validation.keys import Label, Validation

_FOR_TRAINING = ("drop", "nominal", "numeric", "date", "text", "group", "time")

Experiment = Annotated[str, Field(min_length=1, max_length=250)]


class Tracking(BaseModel):
    """What is scored, and where it is recorded."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, hide_input_in_errors=True
    )

    positive: Label | None = None
    """The class that two-class metrics and thresholds are about: by default the minority,
    or in an evaluation the model's."""
    metric: list[str] = []
    """Metrics to add to the standard ones, such as precision_at."""
    experiment: Experiment = "rbfflow"
    """The MLflow experiment."""


class _Segmented(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    by: list[str] = []
    """Columns whose levels, ranges or periods are each scored apart. They need not be features."""

    @property
    def reported(self) -> list[str]:
        return self.by


@dataclass(frozen=True, eq=False)
class _Held:
    """Compared by identity, as frames have no plain answer to `==`."""

    table: Any


class _TakesFrames(Source):
    """From Python, `data` may be a frame or a Dataset.

    It is kept out of the fields, which Prefect sends to its server and shows in its page.
    """

    _held: _Held | None = None

    @property
    def in_memory(self) -> Any:
        return self._held.table if self._held and self.data == IN_MEMORY else None

    @model_validator(mode="wrap")
    @classmethod
    def _sets_a_table_aside(cls, keys: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        table = keys.get("data") if isinstance(keys, dict) else None
        if isinstance(table, os.PathLike):
            return validate(keys | {"data": os.fspath(table)})
        if not hasattr(type(table), "columns"):
            return validate(keys)
        from rbfflow.data.dataset import Dataset

        job = validate(keys | {"data": IN_MEMORY})
        reading = job.model_dump(include={*Source.model_fields} - {"data"}, exclude_defaults=True)
        for key in job.model_dump(include={"memory", *OnWorkers.model_fields}, exclude_none=True):
            raise ValueError(f"{key} is for files, and this table is in memory. Leave it out")
        if isinstance(table, Dataset) and reading:
            raise ValueError(
                f"The Dataset is already read. Give {', '.join(reading)} to rbfflow.load"
            )
        job._held = _Held(table)
        return job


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


class _ModelJob(Source):
    # The keys of a source that this job has no use for.
    unused: ClassVar[tuple[str, ...]]

    model: str
    """A model file, a run id, or an MLflow model URI such as models:/fraud@champion."""

    @model_validator(mode="after")
    def _reads_as_the_model_does(self) -> Self:
        if given := [key for key in self.unused if getattr(self, key)]:
            raise ValueError(f"The model says how to read its columns. Remove {', '.join(given)}")
        return self

    def anchored(self, folder: Path) -> Self:
        model = self.model if is_tracked(self.model) else anchor(self.model, folder)
        return super().anchored(folder).model_copy(update={"model": model})


class OnWorkers(BaseModel):
    """Where the files of a folder or a glob are scored, if not in this process."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    workers: Annotated[int, Field(ge=1, le=1024)] | None = None
    """How many Dask workers to start on this machine, which share out the table's files."""
    dask: str | None = None
    """The address of a Dask scheduler, whose workers share out the table's files."""

    @model_validator(mode="after")
    def _runs_in_one_place(self) -> Self:
        if self.dask is not None and self.workers is not None:
            raise ValueError("Give either workers or dask. A cluster brings its own workers")
        return self

    @property
    def uses_dask(self) -> bool:
        return self.dask is not None or self.workers is not None


class EvaluateJob(OnWorkers, Limits, _Segmented, Tracking, _ModelJob, _TakesFrames, BoundedSource):
    """Score a trained model on a labeled table, and log the run."""

    unused = ("id", *_FOR_TRAINING)


class MonitorJob(Limits, _ModelJob, _TakesFrames):
    """Compare a table with the one that a model was trained on, without labels, and log the run."""

    unused = ("target", "weight", "id", *_FOR_TRAINING)

    floor: dict[str, FiniteFloat] = Field(default={})
    """The least that a figure may be, as in --floor.estimated_precision 0.3 or --floor.rows 500."""
    ceiling: dict[str, FiniteFloat] = Field(default={})
    """The most that a figure may be, as in --ceiling.drifted 0, --ceiling.effect 0.02 or
    --ceiling.far_share 0.05. A broken limit fails the run."""
    experiment: Experiment = "rbfflow"
    """The MLflow experiment."""


class PredictJob(OnWorkers, _ModelJob):
    """Write a model's predictions for a table."""

    unused = ("target", "weight", *_FOR_TRAINING)

    output: str | None = None
    """The file to write: .csv, .tsv, .jsonl or .parquet. By default, CSV on standard output.
    A folder, such as scores/, gets a Parquet file for each of the table's, and can be resumed."""
    experiment: Experiment = "rbfflow"
    """The MLflow experiment in which a job's prediction is recorded."""

    @model_validator(mode="after")
    def _spares_its_input(self) -> Self:
        _check_apart(self.output, self.data, self.model)
        if self.folder and Path(_place(str(self.folder))).is_relative_to(_place(self.data)):
            raise ValueError("The output would become part of the table. Name a folder outside it")
        return self

    @model_validator(mode="after")
    def _has_a_folder_for_workers(self) -> Self:
        if self.uses_dask and self.folder is None:
            raise ValueError("Workers write a file each. Name a folder as the output: scores/")
        return self

    @property
    def folder(self) -> Path | None:
        """The output, if a final slash makes it a folder."""
        return Path(self.output) if self.output and self.output.endswith(("/", os.sep)) else None

    def anchored(self, folder: Path) -> Self:
        output = anchor(self.output, folder)
        output = f"{output}/" if self.folder else output
        return super().anchored(folder).model_copy(update={"output": output})


class DecideJob(_ModelJob):
    """Show what each cut of a trained model would do, and keep the model at a new one."""

    unused = ("id", "password_secret", *_FOR_TRAINING)

    data: str = ""
    """Labeled rows that the model has not seen. By default, the held-out scores that it keeps."""
    threshold: str | None = None
    """The new cut: any threshold of train, or cost:column=NAME,review=SUM, which flags a row
    when its probability times its amount exceeds the cost of a review."""
    cost: str | None = None
    """What the table counts as cost: ratio=R, where a miss costs R false alarms, or
    column=NAME,review=SUM. By default the threshold's costs, or else the odds against the class."""
    output: str | None = None
    """The model file to write."""
    registered_name: RegisteredName = None
    """The registered model to add a version to. A new cut of the champion becomes @champion."""
    experiment: Experiment = "rbfflow"
    """The MLflow experiment in which a registered cut is recorded."""

    @model_validator(mode="after")
    def _ignores_no_flag(self) -> Self:
        reading = sorted(self.model_fields_set & Source.model_fields.keys() - {"data"})
        if reading and not self.data:
            raise ValueError(f"--{reading[0].replace('_', '-')} is about DATA, and none was given")
        if self.threshold is None and (self.output or self.registered_name):
            raise ValueError("Name the new cut with --threshold, such as recall:minimum=0.9")
        _check_model_output(self.output, self.data, self.model)
        return self


def is_tracked(model: str) -> bool:
    """Whether MODEL names something in MLflow, by a URI or a run id, and not a file."""
    is_run_id = len(model) == 32 and set(model) <= set("0123456789abcdef")
    return model.startswith(("models:/", "runs:/")) or is_run_id


def anchor(path: str | None, folder: Path) -> str | None:
    return None if path is None else str(folder / Path(path).expanduser())


def _place(path: str) -> str:
    return os.path.realpath(Path(path).expanduser())


def _check_model_output(output: str | None, *inputs: str) -> None:
    _check_apart(output, *inputs)
    if output is not None and output.lower().endswith(".onnx"):
        raise ValueError("A model file is not ONNX. Name it .rbf, and then use `rbfflow export`")


def _check_apart(output: str | None, *inputs: str) -> None:
    # An input may have a loader's name before its path, as csv:claims.txt and a SQLite URL do.
    paths = {re.sub(r"^(sql:sqlite[+\w]*:///|[\w-]{2,}:)", "", name) for name in inputs} | {*inputs}
    if output is not None and _place(output) in map(_place, paths):
        raise ValueError("The output would replace the file that is read. Name another")
