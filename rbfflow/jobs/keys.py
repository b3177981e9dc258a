"""The keys that several jobs share.

Every `*_keys` module stays free of numpy, since the command line builds its flags from them.
"""

import os
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.functional_validators import ModelWrapValidatorHandler

from rbfflow.io.source import IN_MEMORY, Source, with_bands
from rbfflow.tracking.workspace import is_tracked

# The keys of a source that a trained model has settled for itself.
TRAINING_KEYS = ("drop", "nominal", "numeric", "date", "text", "group", "time")

Experiment = Annotated[str, Field(min_length=1, max_length=250)]


class Job(BaseModel):
    """A job that can run as a flow, and is recorded in MLflow."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    # The name of its table in a job file, which is also its flow's.
    kind: ClassVar[str]

    experiment: Experiment = "rbfflow"
    """The MLflow experiment."""

    @property
    def title(self) -> str:
        """The name of its runs."""
        assert isinstance(self, Source)
        return table_name(self)

    def as_tag(self) -> str:
        """Return the keys that were set, as JSON, without those that could quote a secret."""
        hidden = {"query", "history_query", "password_env", "password_secret"}
        exclude: Any = dict.fromkeys(hidden, True) | {"data": {"__all__": hidden}}
        return self.model_dump_json(by_alias=True, exclude_defaults=True, exclude=exclude)


def table_name(source: Source) -> str:
    """Return a short name for the source's table, such as "claims.csv"."""
    name = source.table or getattr(source.in_memory, "source", source.data)
    return PurePath(name if isinstance(name, str) else source.data).name.strip("<>")


class Segmented(BaseModel):
    """Scores and decisions that are broken down by columns."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    by: list[str] = []
    """Columns whose categories, ranges or periods are scored apart. They need not be features.
    A numeric one may name the edges of its bands, as in age:25,60."""
    protected: list[str] = []
    """Columns whose groups are compared for fairness, such as sex or age:25,60. They are never
    trained on."""

    @property
    def reported(self) -> list[str]:
        return [with_bands(column)[0] for column in (*self.by, *self.protected)]

    @property
    def withheld(self) -> list[str]:
        return [with_bands(column)[0] for column in self.protected]


@dataclass(frozen=True, eq=False)
class _Held:
    """The table that `data` names. Compared by identity, as `==` on frames gives no bool."""

    data: str
    table: Any


class TakesFrames(Source):
    """From Python, `data` may be a frame or a Dataset.

    It is kept out of the fields, which Prefect sends to its server and shows in its page.
    """

    _held: _Held | None = None

    @property
    def in_memory(self) -> Any:
        return self._held.table if self._held and self._held.data == self.data else None

    def holding(self, table: Any) -> Self:
        """Return a copy that carries its table, which is then not read again."""
        job = self.model_copy()
        job._held = _Held(self.data, table)
        return job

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
        job._held = _Held(IN_MEMORY, table)
        return job


class UsesModel(Source):
    """A table that is read as a trained model says."""

    # The keys of a source that this job has no use for.
    unused: ClassVar[tuple[str, ...]]

    model: str
    """A model file, a run id, or an MLflow model URI such as models:/fraud@champion."""
    history: str | None = None
    """For a model that was trained with --entity, the earlier rows: any source. It may overlap
    DATA, or be the same."""
    history_table: str | None = None
    """For an sql: history, the table or view to read."""
    history_query: str | None = None
    """For an sql: history, the query to run."""

    @model_validator(mode="after")
    def _has_one_history(self) -> Self:
        if self.history is None and (self.history_table or self.history_query):
            raise ValueError(
                "Name the history's database too, as in --history sql:sqlite:///log.db"
            )
        if self.history and (getattr(self, "has_workers", False) or getattr(self, "folder", None)):
            raise ValueError(
                "A row's past spans files, so they cannot be scored apart. Leave out workers and "
                "an output folder, or first write the built columns with `rbfflow features`"
            )
        return self

    @property
    def past(self) -> Source | None:
        if self.history is None:
            return None
        keys = self.model_dump(include={"missing", "password_env", "password_secret"})
        keys |= {"table": self.history_table, "query": self.history_query}
        if self.history == self.data and not (self.history_table or self.history_query):
            keys = self.model_dump(include={*Source.model_fields} - {"data"})
        return Source(data=self.history, **keys)

    @model_validator(mode="after")
    def _reads_as_the_model_does(self) -> Self:
        if given := [key for key in self.unused if getattr(self, key)]:
            raise ValueError(f"The model says how to read its columns. Remove {', '.join(given)}")
        return self

    @property
    def inputs(self) -> tuple[str | None, ...]:
        """All that the job reads, which its outputs must keep apart from."""
        return self.data, self.history, None if is_tracked(self.model) else self.model

    def anchored(self, folder: Path) -> Self:
        model = anchor_model(self.model, folder)
        history = self.past and self.past.anchored(folder).data
        return super().anchored(folder).model_copy(update={"model": model, "history": history})


class OnWorkers(BaseModel):
    """Where the files of a folder or a glob are scored, if not in this process."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    workers: Annotated[int, Field(ge=1, le=1024)] | None = None
    """How many processes of this machine share out the table's files."""
    dask: str | None = None
    """The address of a Dask scheduler, whose workers share out the table's files."""

    @model_validator(mode="after")
    def _runs_in_one_place(self) -> Self:
        if self.dask is not None and self.workers is not None:
            raise ValueError("Give either workers or dask. A cluster brings its own workers")
        return self

    @property
    def has_workers(self) -> bool:
        return self.dask is not None or self.workers is not None


def anchor_model(model: str, folder: Path) -> str | None:
    """Return a model file's path as taken from `folder`, or a tracked model's name as it is."""
    return model if is_tracked(model) else anchor(model, folder)


def anchor(path: str | None, folder: Path) -> str | None:
    """Return the path as taken from `folder`."""
    return None if path is None else str(folder / Path(path).expanduser())


def check_model_output(output: str | None, *inputs: str | None) -> None:
    """Refuse a model file that would land on or among the inputs, or that is named as ONNX."""
    check_apart(output, *inputs)
    if output is not None and output.lower().endswith(".onnx"):
        raise ValueError("A model file is not ONNX. Name it .rbf, and then use `rbfflow export`")


def check_apart(output: str | None, *inputs: str | None) -> None:
    """Refuse an output on one of the inputs, or among the files of a folder or a glob."""
    if output is None:
        return
    from rbfflow.io.locations import would_read

    if any(would_read(data, output) for data in inputs if data):
        raise ValueError(
            f"The output {output} would replace the file that is read, or would become part of "
            "the table. Name a place apart from the job's inputs"
        )
