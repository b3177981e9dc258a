"""The keys of `predict`."""

import os
from pathlib import Path
from typing import Self

from pydantic import (
    PositiveInt,
    model_validator,
)

from rbfflow.io.source import BoundedSource
from rbfflow.jobs.keys import (
    TRAINING_KEYS,
    Job,
    OnWorkers,
    UsesModel,
    anchor,
    check_apart,
)


class PredictJob(OnWorkers, Job, UsesModel, BoundedSource):
    """Write a model's predictions for a table."""

    kind = "predict"
    unused = ("target", "weight", *TRAINING_KEYS)

    output: str | None = None
    """The file to write: .csv, .tsv, .jsonl or .parquet. By default, CSV on standard output.
    A folder, such as scores/, gets a Parquet file for each of the table's, and can be resumed."""
    memory: str | None = None
    """The memory for building history features, such as 2GB. The rest of the work goes to disk."""
    top: PositiveInt | None = None
    """Write only this many rows, those most likely to be positive, ranked: a queue for review."""
    per: str | None = None
    """Choose the top rows of each day, week, month or hour, or for each value of a column."""
    one_per: str | None = None
    """A column, such as a card, whose values each come once in a queue: with their highest row."""

    @model_validator(mode="after")
    def _makes_one_queue(self) -> Self:
        if self.top is None and (self.per or self.one_per):
            raise ValueError("Say how many rows the queue holds, as in --top 100")
        if self.top is not None and self.folder:
            raise ValueError("A queue is one table. Name a file as the output")
        return self

    @model_validator(mode="after")
    def _spares_its_input(self) -> Self:
        check_apart(self.output, *self.inputs)
        return self

    @model_validator(mode="after")
    def _has_a_folder_for_workers(self) -> Self:
        if self.has_workers and self.folder is None:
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
