"""A model's predictions for a source, written as CSV a batch at a time."""

import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from rbfflow.core.dataset import Schema
from rbfflow.core.files import replacing
from rbfflow.jobs.kinds import PredictJob
from rbfflow.learning.model import Model
from rbfflow.sources import read_batches, write_predictions
from rbfflow.sources.levels import as_levels, spelled_as


def predict_to_csv(model: Model, job: PredictJob, password: str | None = None) -> int:
    """Write to the job's output, whole or not at all, or else to stdout. Returns the rows."""
    rows = 0

    def answered() -> Iterator[pd.DataFrame]:
        nonlocal rows
        for batch in read_batches(job, model.schema, password=password):
            rows += len(batch)
            ids = [name for name in batch if name in job.id or name not in model.schema.features]
            yield pd.concat([model.answers(batch), batch[ids]], axis="columns")

    if job.output is None:
        write_predictions(answered(), sys.stdout)
    else:
        with (
            replacing(Path(job.output)) as draft,
            draft.open("w", encoding="utf-8", newline="") as file,
        ):
            write_predictions(answered(), file)
    return rows


def respelled(frame: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Levels as the training table spelled them: JSON's true may have been TRUE there."""
    frame = frame.copy(deep=False)
    for place, name in enumerate(frame.columns):
        if schema.features.get(name) == "nominal" and name in schema.spellings:
            frame.isetitem(
                place, spelled_as(as_levels(frame.iloc[:, place]), schema.spellings[name])
            )
    return frame
