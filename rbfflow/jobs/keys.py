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
    model_validator,
)
from pydantic.functional_validators import ModelWrapValidatorHandler

from rbfflow.io.source import IN_MEMORY, Source
from rbfflow.validation.keys import Label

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
