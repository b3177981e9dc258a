"""The keys of `predict`."""

import os
from pathlib import Path
from typing import Self

from pydantic import (
    model_validator,
)

from rbfflow.jobs.keys import (
    _FOR_TRAINING,
    Experiment,
    OnWorkers,
    _check_apart,
    _ModelJob,
    _place,
    anchor,
)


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
