"""Reading a source: whole, to train or evaluate on, or in batches, to predict."""

from collections.abc import Iterator
from dataclasses import replace
from os import PathLike, fspath
from typing import Any, NamedTuple, Unpack

import pandas as pd

from rbfflow.data.dataset import Dataset
from rbfflow.data.errors import InputError, collected_notes, note
from rbfflow.data.frames import (
    Table,
    as_frame,
    as_ids,
    blank_rows,
    check_shape,
    find,
    is_frame,
    plain,
)
from rbfflow.data.progress import Pace
from rbfflow.data.schema import Features, Schema
from rbfflow.io.assembly import BatchRules, as_trained, assembled
from rbfflow.io.locations import Partition, Spread
from rbfflow.io.reader import LOADER_FIELDS, Reader, naming
from rbfflow.io.sampling import Bands, read_within
from rbfflow.io.source import IN_MEMORY, BoundedSource, Source, SourceFields, validated


class Batch(NamedTuple):
    """Some rows of a table: a model's features, and the id columns as the source has them."""

    features: Features
    ids: pd.DataFrame


def load(data: Any, **fields: Unpack[SourceFields]) -> Dataset:
    """Read a file, a pandas or polars frame, or a source such as "keel:yeast4".

    The keywords are the command line's reading options: `load("claims.csv", target="fraud")`.
    What was assumed is warned as a `Note`.

    Examples:
        >>> import rbfflow
        >>> rbfflow.load("sklearn:breast_cancer", drop=["mean radius"])
        <Dataset breast_cancer: 569 rows, 29 features, {'benign': 357, 'malignant': 212}>
    """
    if isinstance(data, str | PathLike):
        dataset = read_dataset(validated(Source, {"data": fspath(data), **fields}))
    else:
        dataset = read_frame(data, validated(Source, {"data": IN_MEMORY, **fields}))
    for message in dataset.notes:
        note(message)
    return dataset


def read_dataset(
    source: Source,
    like: Schema | None = None,
    password: str | None = None,
    bands: Bands | None = None,
    spread: Spread | None = None,
) -> Dataset:
    """The source's features and labels. With `like`, read as that training table was.

    The other arguments are those of `read_within`, which samples a source that has a budget.
    """
    if isinstance(source.in_memory, Dataset):
        return source.in_memory
    if source.in_memory is not None:
        return read_frame(source.in_memory, source, like)
    with collected_notes() as notes:
        if isinstance(source, BoundedSource):
            dataset = read_within(source, like, password, bands, spread)
        else:
            reader, partitions = Reader.of(source, like, password)
            dataset = assembled(reader.whole(partitions), source, like)
    return replace(dataset, notes=tuple(notes))


def read_frame(frame: Any, source: Source, like: Schema | None = None) -> Dataset:
    """As `read_dataset`, for a table that is in memory."""
    if not is_frame(frame):
        raise InputError(
            f"Cannot load a {type(frame).__name__}. Give a path, or a pandas or polars frame."
        )
    for option in sorted(source.model_dump(include=LOADER_FIELDS, exclude_none=True)):
        raise InputError(f"{option} does not apply to a frame. Leave it out.")
    cells = as_frame(frame)
    check_shape("The frame", *cells.shape)
    # A copy, so that the user's later edits cannot reach the Dataset.
    columns = pd.DataFrame({n: plain(column) for n, (_, column) in enumerate(cells.items())})
    with collected_notes() as notes:
        dataset = assembled(Table(columns.set_axis(cells.columns, axis=1), "frame"), source, like)
    return replace(dataset, notes=tuple(notes))


def read_batches(source: Source, like: Schema, password: str | None = None) -> Iterator[Batch]:
    """The rows to predict, in at least one batch. What was assumed is warned as a `Note`."""
    reader, partitions = Reader.of(source, like, password)
    pace = Pace("Scored")
    for partition in partitions:
        for batch in batches_of(reader, partition, source, like):
            yield batch
            pace.advance(len(batch.features))


def batches_of(
    reader: Reader, partition: Partition, source: Source, like: Schema
) -> Iterator[Batch]:
    """Those of one partition, which do not depend on what was read before it."""
    rules, start = BatchRules(source, like), 0
    for table in reader.tables(partition):
        with naming(partition):
            frame = as_trained(table, like)
            frame.index += start
            start += len(frame)
            # A row of nulls in a database is a case to predict. In a sheet or a file, it is layout.
            if "header" in table.reading and (blank := blank_rows(frame)).any():
                note(f"Empty rows in {table.name} were skipped.")
                frame = frame[~blank]
            ids = _ids(frame, source, like).reset_index(drop=True)
            yield Batch(rules.apply(table, frame), ids)


def _ids(frame: pd.DataFrame, source: Source, like: Schema) -> pd.DataFrame:
    names = [find(name, list(frame.columns)) for name in source.id]
    names = names or [name for name in like.ids if name in frame]
    return as_ids(frame[list(dict.fromkeys(names))])
