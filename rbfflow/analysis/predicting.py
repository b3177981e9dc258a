"""A model's predictions for a source, written as CSV a batch at a time."""

import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from rbfflow.data.files import replacing
from rbfflow.jobs.kinds import PredictJob
from rbfflow.model.model import Model
from rbfflow.sources.reading import read_batches
from rbfflow.sources.writing import write_csv


def predict_to_csv(model: Model, job: PredictJob, password: str | None = None) -> int:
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
        with (
            replacing(Path(job.output)) as draft,
            draft.open("w", encoding="utf-8", newline="") as file,
        ):
            write_csv(answered(), file)
    return rows
