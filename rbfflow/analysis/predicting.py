"""A model's predictions for a source, written a batch at a time."""

import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from rbfflow.jobs.kinds import PredictJob
from rbfflow.model.model import Model
from rbfflow.sources.reading import read_batches
from rbfflow.sources.writing import write_csv, write_table


def write_predictions(model: Model, job: PredictJob, password: str | None = None) -> int:
    """Write to the job's output, whole or not at all, or else to stdout. Returns the rows."""
    rows = 0

    def answered() -> Iterator[pd.DataFrame]:
        nonlocal rows
        for batch in read_batches(job, model.input_schema, password=password):
            rows += len(batch.features)
            yield pd.concat([model.answers(batch.features), batch.ids], axis="columns")

    if job.output is None:
        write_csv(answered(), sys.stdout)
    else:
        write_table(answered(), Path(job.output))
    return rows
