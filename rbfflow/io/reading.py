"""Reading a source: as a Dataset, to train or evaluate on, or in batches, to predict.

Every table arrives from its Reader as a stream of batches, in one pass. For a Dataset they are
joined or, once they exceed the memory budget, sampled.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from operator import itemgetter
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
    join_tables,
    match,
    plain,
)
from rbfflow.data.progress import Pace
from rbfflow.data.schema import Features, Schema
from rbfflow.io.assembly import BatchRules, assemble, with_model_names
from rbfflow.io.history import open_reader, with_past
from rbfflow.io.locations import Partition, Spread, require_files
from rbfflow.io.reader import LOADER_FIELDS, Reader, name_file_in_errors
from rbfflow.io.sampling import Bands, Sampler, rows_within
from rbfflow.io.source import IN_MEMORY, Source, SourceFields, validated

# A table's batches, each with the number of its partition.
_Stream = Iterator[tuple[int, Table]]


class Batch(NamedTuple):
    """Some rows of a table: a model's features, and the id columns as the source has them."""

    features: Features
    ids: pd.DataFrame


def load(data: Any, **fields: Unpack[SourceFields]) -> Dataset:
    """Read a file, a pandas or polars frame, or a source such as "sklearn:iris".

    The keywords are the flags of `rbfflow inspect` with `_` for `-`, except `memory`:
    `load("claims.csv", target="fraud")`. What was assumed is warned as a `Note`.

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
    """Read a source's features and labels. A table that exceeds the source's budget is sampled.

    Args:
        like: A model's schema, to read the table as its training table was read.
        bands: With `like`, splits each class further for sampling. It is shown every row.
        spread: Reads the files in other processes. The sample is the same.
    """
    if source.in_memory is not None and like is not None and source.past is not None:
        return read_frame(with_past(source.in_memory, source, like), source, like)
    if isinstance(source.in_memory, Dataset):
        return source.in_memory
    if source.in_memory is not None:
        return read_frame(source.in_memory, source, like)
    with collected_notes() as notes:
        dataset = _read(source, like, password, bands, spread)
    return replace(dataset, notes=tuple(notes))


def read_frame(frame: Any, source: Source, like: Schema | None = None) -> Dataset:
    """Read a pandas or polars frame, as `read_dataset` reads a file."""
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
        dataset = assemble(Table(columns.set_axis(cells.columns, axis=1), "frame"), source, like)
    return replace(dataset, notes=tuple(notes))


def read_batches(
    source: Source,
    like: Schema,
    password: str | None = None,
    keep_empty: bool = False,
    carried: Sequence[str] = (),
) -> Iterator[Batch]:
    """Yield the rows to predict, in at least one batch. What was assumed is warned as a `Note`.

    Args:
        keep_empty: Whether a file's row of empty cells keeps its place. It suits a model that
            gives such a row no answer. Any other would guess.
        carried: Columns to carry beside the ids, where the table has them.
    """
    reader, partitions = open_reader(source, like, password)
    pace = Pace("Scored")
    for partition in partitions:
        for batch in batches_of(reader, partition, source, like, keep_empty, carried):
            yield batch
            pace.advance(len(batch.features))


def batches_of(
    reader: Reader,
    partition: Partition,
    source: Source,
    like: Schema,
    keep_empty: bool,
    carried: Sequence[str] = (),
) -> Iterator[Batch]:
    """Yield the batches of one partition."""
    rules, start = BatchRules(source, like), 0
    for table in reader.tables(partition):
        with name_file_in_errors(partition):
            frame = with_model_names(table, like)
            frame.index += start
            start += len(frame)
            # A row of nulls in a database is a case to predict. In a file, it may be layout.
            if not keep_empty and "header" in table.reading and (blank := blank_rows(frame)).any():
                note(f"Empty rows in {table.name} were skipped.")
                frame = frame[~blank]
            ids = _ids(frame, source, like, carried).reset_index(drop=True)
            yield Batch(rules.apply(table, frame), ids)


def _read(
    source: Source,
    like: Schema | None,
    password: str | None,
    bands: Bands | None,
    spread: Spread | None,
) -> Dataset:
    names_a_budget = getattr(source, "memory", None) is not None
    reader, partitions = open_reader(source, like, password, need_batches=names_a_budget)
    budget, pace = source.budget, Pace("Scored" if bands else "Read")
    if spread is not None and budget is not None:
        require_files(partitions, "Workers")
        first = reader.first_rows(partitions)
        sampler = Sampler.of(source, like, bands, first, rows_within(source, first.frame))
        tasks = ((sampler.fork(), *numbered) for numbered in enumerate(partitions))
        for fork, notes in spread(partial(_sample_partition, reader), tasks):
            sampler.merge(fork)
            pace.advance(sum(tally.rows for tally in fork.tallies.values()))
            for message in notes:
                note(message)
        return sampler.dataset()

    stream = _stream(reader, partitions, pace)
    held, sample_size = _hold_within(source, stream)
    if sample_size is None:
        return assemble(join_tables([table for _, table in _resume(held, stream)]), source, like)
    sampler = Sampler.of(source, like, bands, held[-1][1], sample_size)
    for number, tables in groupby(_resume(held, stream), itemgetter(0)):
        sampler.add(number, partitions[number], map(itemgetter(1), tables))
    return sampler.dataset()


def _stream(reader: Reader, partitions: list[Partition], pace: Pace) -> _Stream:
    for number, partition in enumerate(partitions):
        for table in reader.tables(partition):
            yield number, table
            pace.advance(len(table.frame))


def _hold_within(source: Source, stream: _Stream) -> tuple[deque[tuple[int, Table]], int | None]:
    """Take batches until they exceed the budget.

    Returns:
        The batches, and the number of rows that the budget allows. That is None if all fitted.
    """
    held, rows, used = deque[tuple[int, Table]](), 0, 0.0
    for number, table in stream:
        held.append((number, table))
        rows += len(table.frame)
        if source.budget is None:
            check_shape(table.name, max(rows, table.total_rows), table.frame.shape[1])
            continue
        # Each batch is measured, since a column may be empty in one file and long in the next.
        used += len(table.frame) / (allowed := rows_within(source, table.frame))
        # A source's own folds are positions among all of its rows, so it is not sampled.
        if used > 1 + 1e-9 and not table.folds:
            return held, allowed
    return held, None


def _resume(held: deque[tuple[int, Table]], rest: _Stream) -> _Stream:
    """Yield the held batches, letting go of each, and then the rest."""
    while held:
        yield held.popleft()
    yield from rest


def _sample_partition(
    reader: Reader, task: tuple[Sampler, int, Partition]
) -> tuple[Sampler, list[str]]:
    sampler, number, partition = task
    with collected_notes() as notes:
        sampler.add(number, partition, reader.tables(partition))
    return sampler, notes


def _ids(frame: pd.DataFrame, source: Source, like: Schema, carried: Sequence[str]) -> pd.DataFrame:
    """Return the id columns that the source names, or else those of training."""
    names = [find(name, list(frame.columns)) for name in source.id]
    names = names or [name for name in like.ids if name in frame]
    names += match(carried, list(frame.columns)).values()
    return as_ids(frame[list(dict.fromkeys(names))])
