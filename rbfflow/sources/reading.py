"""Reading a source: whole, to train or evaluate on, or in batches, to predict."""

from collections.abc import Iterator
from dataclasses import replace
from os import PathLike, fspath
from typing import Unpack

import pandas as pd
from pydantic import ValidationError

from rbfflow.core.dataset import Dataset, Schema
from rbfflow.core.errors import InputError, collected_notes, note, unknown
from rbfflow.sources.assembly import assemble
from rbfflow.sources.columns import as_trained, blank_rows, find
from rbfflow.sources.features import FeatureReader
from rbfflow.sources.loading import tables
from rbfflow.sources.source import Source, SourceFields


def load(data: str | PathLike[str], **fields: Unpack[SourceFields]) -> Dataset:
    """Read a file, or a source such as "keel:yeast4". What was assumed is warned as a `Note`.

    The keywords are the command line's reading options: `load("claims.csv", target="fraud")`.
    """
    for name in fields.keys() - Source.model_fields.keys():
        raise unknown("keyword of load:", name, SourceFields.__annotations__)
    try:
        source = Source(data=fspath(data), **fields)
    except ValidationError as fault:
        error = fault.errors()[0]
        reason = error["msg"].removeprefix("Value error, ")
        raise InputError(f"{error['loc'][0]}: {reason}.") from None
    dataset = read_dataset(source)
    for message in dataset.notes:
        note(message)
    return dataset


def read_dataset(
    source: Source, like: Schema | None = None, password: str | None = None
) -> Dataset:
    """The source's features and labels. With `like`, read as that training table was."""
    with collected_notes() as notes:
        [table] = tables(source, like, password)
        dataset = assemble(table, _with_gaps_of(like, source), like)
    return replace(dataset, notes=tuple(notes))


def read_batches(
    source: Source, like: Schema, password: str | None = None
) -> Iterator[pd.DataFrame]:
    """The id columns and a model's features, in at least one batch. Notes are warned."""
    source, features, start = _with_gaps_of(like, source), None, 0
    for table in tables(source, like, password, in_batches=True):
        frame = as_trained(table, like)
        frame.index += start
        start += len(frame)
        # A row of nulls in a database is a case to predict. In a sheet or a file, it is layout.
        if "header" in table.reading and (blank := blank_rows(frame)).any():
            note(f"Empty rows in {table.name} were skipped.")
            frame = frame[~blank]
        if features is None or not features.numbers.marks:
            features = FeatureReader.of(frame[list(like.features)], table, source, like)
        ids = [find(name, list(frame.columns)) for name in source.id]
        ids = ids or [name for name in like.ids if name in frame]
        kept = [name for name in dict.fromkeys(ids) if name not in like.features]
        yield pd.concat([frame[kept], features.conform(frame, like)], axis=1)


def _with_gaps_of(like: Schema | None, source: Source) -> Source:
    if like is None or source.missing is not None:
        return source
    return source.model_copy(update={"missing": like.reading.get("missing")})
