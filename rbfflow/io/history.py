"""Reading a table together with its history, so that its rows come with their built columns."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain

import pandas as pd

from rbfflow.data.errors import InputError, collected_notes
from rbfflow.data.frames import Table, match
from rbfflow.data.schema import Schema
from rbfflow.data.windows import as_log, building, with_columns
from rbfflow.io.assembly import with_model_names
from rbfflow.io.locations import Partition
from rbfflow.io.reader import Reader
from rbfflow.io.source import IN_MEMORY, Source


def open_reader(
    source: Source, like: Schema | None, password: str | None, need_batches: bool = True
) -> tuple[Reader, list[Partition]]:
    """Return a source's reader and partitions. With a history, its tables have built columns."""
    if like is None or (past := source.past) is None:
        return Reader.of(source, like, password, need_batches)
    reader, partitions = Reader.of(source, like.unbuilt, password)
    tables = _built_tables(reader, partitions, source, _respelled(like, source), past, password)
    return _BuildingReader(**vars(reader), built=tables), partitions


def with_past(table: object, source: Source, like: Schema) -> pd.DataFrame:
    """Return a table that is in memory with the columns built from its source's history."""
    assert source.past is not None
    with building(like, [rows := as_log(table)], log_frames(source.past, like)) as built:
        return with_columns(rows, built(0, len(rows)))


def log_frames(source: Source, like: Schema, password: str | None = None) -> Iterator[pd.DataFrame]:
    """Yield all of a source's rows, whether labeled or not, with the cells as they are stored."""
    if source.data == IN_MEMORY:
        yield as_log(source.in_memory)
        return
    reader, partitions = Reader.of(source, like.unbuilt, password)
    for table in chain.from_iterable(map(reader.tables, partitions)):
        yield with_model_names(table, replace(like, rules={}, history=None))


@dataclass(eq=False, kw_only=True)
class _BuildingReader(Reader):
    """Serves the partitions in their order, from tables that end with None for each."""

    built: Iterator[Table | None]

    def tables(self, partition: Partition) -> Iterator[Table]:
        while (table := next(self.built)) is not None:
            yield table


def _built_tables(
    reader: Reader,
    partitions: list[Partition],
    source: Source,
    like: Schema,
    past: Source,
    password: str | None,
) -> Iterator[Table | None]:
    """Read the table twice, as it may not fit in memory: to build its columns, and to add them."""
    marks = []

    def first_reading() -> Iterator[pd.DataFrame]:
        for table in chain.from_iterable(map(reader.tables, partitions)):
            yield (frame := with_model_names(table, like.unbuilt))
            marks.append(_fingerprint(frame, like))

    with ExitStack() as stack:
        history = log_frames(past, like, password)
        built = stack.enter_context(building(like, first_reading(), history, source.budget))
        start, expected = 0, iter(marks)
        for partition in partitions:
            for table in reader.tables(partition):
                with collected_notes():  # The first reading has reported them.
                    frame = with_model_names(table, like.unbuilt)
                if _fingerprint(frame, like) != next(expected, None):
                    raise InputError(
                        f"{table.name} changed between two readings, so its history features would "
                        "land on other rows. Give a query that ends at a fixed time, with ORDER BY."
                    )
                frame = with_columns(frame, built(start, start := start + len(frame)))
                headed = {"header": True} if "header" in table.reading else {}
                yield replace(table, frame=frame, reading={**table.reading, **headed})
            if partition is partitions[-1]:
                stack.close()
            yield None


def _fingerprint(frame: pd.DataFrame, like: Schema) -> int:
    """Hash, in order, the cells that features are built from."""
    assert like.history is not None
    columns = frame[list(match(like.history.columns, list(frame.columns)).values())]
    return int(pd.util.hash_pandas_object(columns, categorize=False).sum())


def _respelled(like: Schema, source: Source) -> Schema:
    """Apply the options by which the user says that this table is written unlike training's."""
    like = like.respelled(source.missing, None, forget_marks=False)
    if source.decimal:
        marked = {
            name: replace(rule, decimal=source.decimal)
            for name, rule in like.rules.items()
            if rule.kind == "numeric"
        }
        like = replace(like, rules={**like.rules, **marked})
    if source.date_format and like.history and (dates := like.history.clock.dates):
        clock = replace(like.history.clock, dates=replace(dates, format=source.date_format))
        like = replace(like, history=replace(like.history, clock=clock))
    return like
