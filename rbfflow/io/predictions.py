"""A model's predictions for a source, written a batch at a time: as one table, or file by file."""

import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

import joblib
import pandas as pd
import pyarrow.parquet as pq

from rbfflow.data.digests import digest
from rbfflow.data.errors import InputError, collected_notes, note
from rbfflow.data.frames import find
from rbfflow.data.progress import Pace
from rbfflow.data.queue import PERIODS, cases_of, periods_of
from rbfflow.io.locations import Partition, Spread, files_in, require_files
from rbfflow.io.reader import Reader
from rbfflow.io.reading import Batch, batches_of, read_batches
from rbfflow.io.source import Source
from rbfflow.io.writing import read_stamp, write_csv, write_stamped, write_table
from rbfflow.model.model import Model, for_scoring
from rbfflow.model.reliance import note_unanswered

# Hadoop's name, which schedulers wait for and readers pass over.
FINISHED = "_SUCCESS"
_LEFT_EMPTY = "Their labels and probabilities are empty."


def write_predictions(
    model: Model,
    source: Source,
    output: str | None,
    password: str | None = None,
    spread: Spread | None = None,
) -> int:
    """Write each file whole or not at all, or else to stdout. Return the number of rows."""
    if output is not None and output.endswith(("/", os.sep)):
        return _write_folder(for_scoring(model), source, Path(output), password, spread or map)
    rows = unanswered = 0

    def answered() -> Iterator[pd.DataFrame]:
        nonlocal rows, unanswered
        for batch in read_batches(source, model.input_schema, password, model.abstains):
            rows += len(batch.features)
            answers = _answers(model, batch)
            unanswered += int(answers.iloc[:, 0].isna().sum())
            yield answers

    _write(answered(), output)
    note_unanswered(unanswered, rows, _LEFT_EMPTY)
    return rows


@dataclass(frozen=True)
class Queue:
    """The `top` rows of each period, or in all, with at most one for each value of `one_per`."""

    top: int
    per: str | None = None
    one_per: str | None = None

    def chosen(self, rows: pd.DataFrame, score: str) -> pd.DataFrame:
        """Return the rows that make the queue, by period and rank, which are their index."""
        entities = self.one_per and rows[find(self.one_per, list(rows.columns))]
        ranked = cases_of(rows[score].to_numpy(), rows.index.get_level_values(0), entities)
        cases = ranked[ranked["leads"]].sort_values("period", kind="stable")
        ranks = (cases.groupby("period").cumcount() + 1).loc[lambda rank: rank <= self.top]
        rows = rows.iloc[ranks.index]
        return rows.set_axis([rows.index.get_level_values(0), ranks.to_numpy()])


def write_queue(
    model: Model, source: Source, output: str | None, queue: Queue, password: str | None = None
) -> int:
    """Write the rows that are most likely to be positive, ranked. Return their number."""
    clock, score = model.schema.time, f"probability_{model.labels[model.positive]}"
    entities = model.schema.history.entities if model.schema.history else ()
    time = clock.column if clock else None
    carried = [name for name in (time, *entities, queue.one_per, queue.per) if name]
    kept: list[pd.DataFrame] = []
    rows, unanswered = 0, 0
    for batch in read_batches(source, model.input_schema, password, model.abstains, carried):
        answers = _answers(model, batch)
        if not (source.id or any(name in batch.ids for name in model.schema.ids)):
            answers["row"] = answers.index + rows + 1
        periods = periods_of(batch.ids, queue.per, clock) if queue.per else [0] * len(answers)
        scored = answers.set_axis(pd.Index(periods)).dropna(subset=score)
        rows, unanswered = rows + len(answers), unanswered + len(answers) - len(scored)
        # A row that is not in the queue so far cannot be in it later.
        kept = [queue.chosen(pd.concat([*kept, scored]), score)]
    periods, ranks = map(kept[0].index.get_level_values, (0, 1))
    table = kept[0].reset_index(drop=True)
    table.insert(0, "rank", ranks, allow_duplicates=True)
    if queue.per in PERIODS and periods.dtype.kind == "M":
        names = periods.astype("string")
        table.insert(0, "period" if queue.per in table else queue.per, names)
    _write([table], output)
    note_unanswered(unanswered, rows, "They are not in the queue, so look at them by hand.")
    return len(table)


def write_features(model: Model, source: Source, output: str | None) -> int:
    """Write each row's ids and features, with those that are built. Return the number of rows."""
    rows = 0

    def tables() -> Iterator[pd.DataFrame]:
        nonlocal rows
        for features, ids in read_batches(source, model.input_schema, None, model.abstains):
            rows += len(features)
            yield pd.concat(
                [ids.drop(columns=[*features.kinds], errors="ignore"), features.to_frame()],
                axis="columns",
            )

    _write(tables(), output)
    return rows


def _write(frames: Iterable[pd.DataFrame], output: str | None) -> None:
    if output is None:
        write_csv(frames, sys.stdout)
    else:
        write_table(frames, Path(output))


def _answers(model: Model, batch: Batch) -> pd.DataFrame:
    return pd.concat([model.answers(batch.features), batch.ids], axis="columns")


@dataclass(frozen=True)
class _Part:
    """A file of predictions.

    Attributes:
        stamp: A hash of all that decides its content: the model, the options and the input file.
    """

    partition: Partition
    path: Path
    stamp: str

    @property
    def rows(self) -> int | None:
        """None until it is written."""
        stamp, rows = read_stamp(self.path)
        return rows if stamp == self.stamp else None


def _write_folder(
    model: Model, source: Source, folder: Path, password: str | None, spread: Spread
) -> int:
    reader, partitions = Reader.of(source, model.input_schema, password)
    require_files(partitions, "An output folder and workers")
    parts = _parts(model, source, folder.absolute(), partitions)
    _check_own(folder.absolute(), parts)
    reader.first_rows(partitions)
    waiting, pace = [part for part in parts if part.rows is None], Pace("Scored")
    if kept := len(parts) - len(waiting):
        note(f"{kept:,} of the {len(parts):,} files were predicted before, and are kept.")
    folder.mkdir(exist_ok=True)
    (folder / FINISHED).unlink(missing_ok=True)
    told: dict[str, None] = {}
    for rows, notes in (
        spread(partial(_write_part, model, source, reader), waiting) if waiting else ()
    ):
        pace.advance(rows)
        told |= dict.fromkeys(notes)
    for message in told:
        note(message)
    total = sum(map(_written_rows, parts))
    labels = (pq.ParquetFile(part.path).read(["prediction"])[0] for part in parts)
    note_unanswered(sum(column.null_count for column in labels), total, _LEFT_EMPTY)
    (folder / FINISHED).touch()
    return total


def _parts(model: Model, source: Source, folder: Path, partitions: list[Partition]) -> list[_Part]:
    options = source.model_dump(include={*Source.model_fields} - {"data"})
    common = version("rbfflow"), joblib.hash(model), options
    ending = "" if all(each.name.endswith(".parquet") for each in partitions) else ".parquet"

    def part(partition: Partition) -> _Part:
        file = Path(partition.location).stat()
        stamp = digest(*common, partition.location, file.st_size, file.st_mtime_ns)
        return _Part(partition, folder / (partition.name + ending), stamp)

    return list(map(part, partitions))


def _check_own(folder: Path, parts: Iterable[_Part]) -> None:
    """Refuse a folder with other files, which would be overwritten or read as predictions."""
    if not folder.parent.is_dir() or folder.is_file():
        raise InputError(f"Cannot make the folder {folder}. Name one in a folder that exists.")
    paths = {part.path for part in parts}
    for file in files_in(folder) if folder.exists() else ():
        if file not in paths or read_stamp(file)[0] is None:
            raise InputError(
                f"The output folder holds {file}, which is no prediction for a file of this table. "
                "Remove it, or name another folder."
            )


def _write_part(model: Model, source: Source, reader: Reader, part: _Part) -> tuple[int, list[str]]:
    """Predict one file. Doing it twice does no harm, as may happen when a worker is lost."""
    with collected_notes() as notes:
        batches = batches_of(reader, part.partition, source, model.input_schema, model.abstains)
        # An id that the path holds is in the output's path too, and readers refuse it twice.
        keys = list(part.partition.keys)
        batches = (Batch(X, ids.drop(columns=keys, errors="ignore")) for X, ids in batches)
        write_stamped(map(partial(_answers, model), batches), part.path, part.stamp)
    return _written_rows(part), notes


def _written_rows(part: _Part) -> int:
    if (rows := part.rows) is None:
        raise InputError(
            f"{part.path} was written, and is not here. Name a folder that this machine shares "
            "with the workers, and that no other run writes to."
        )
    return rows
