"""The keys of `predict`."""

import os
from pathlib import Path
from typing import Self

from pydantic import (
    model_validator,
)

from rbfflow.jobs.keys import (
    TRAINING_KEYS,
    Job,
    OnWorkers,
    UsesModel,
    anchor,
    check_apart,
)


class PredictJob(OnWorkers, Job, UsesModel):
    """Write a model's predictions for a table."""

    kind = "predict"
    unused = ("target", "weight", *TRAINING_KEYS)

    output: str | None = None
    """The file to write: .csv, .tsv, .jsonl or .parquet. By default, CSV on standard output.
    A folder, such as scores/, gets a Parquet file for each of the table's, and can be resumed."""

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
