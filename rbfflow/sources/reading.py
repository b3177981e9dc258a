"""Reading a source: whole, to train or evaluate on, or in batches, to predict."""

from collections.abc import Iterator
from dataclasses import replace
from os import PathLike, fspath
from typing import NamedTuple, Unpack

import pandas as pd

from rbfflow.core.dataset import Dataset, Schema
from rbfflow.core.errors import collected_notes, note
from rbfflow.core.validating import validated
from rbfflow.sources.assembly import assemble, assemble_like
from rbfflow.sources.columns import as_trained, blank_rows, find
from rbfflow.sources.features import FeatureReader
from rbfflow.sources.loading import tables
from rbfflow.sources.source import Source, SourceFields


class Batch(NamedTuple):
    """Some rows of a table: a model's features, and the id columns as the source has them."""

    X: pd.DataFrame
    ids: pd.DataFrame


def load(data: str | PathLike[str], **fields: Unpack[SourceFields]) -> Dataset:
    """Read a file, or a source such as "keel:yeast4". What was assumed is warned as a `Note`.

    The keywords are the command line's reading options: `load("claims.csv", target="fraud")`.
    """
    dataset = read_dataset(validated(Source, {"data": fspath(data), **fields}))
    for message in dataset.notes:
        note(message)
    return dataset


def read_dataset(
    source: Source, like: Schema | None = None, password: str | None = None
) -> Dataset:
    """The source's features and labels. With `like`, read as that training table was."""
    with collected_notes() as notes:
        [table] = tables(source, like, password)
        if like is None:
            dataset = assemble(table, source)
        else:
            dataset = assemble_like(table, _with_missing_of(like, source), like)
    return replace(dataset, notes=tuple(notes))


def read_batches(source: Source, like: Schema, password: str | None = None) -> Iterator[Batch]:
    """The rows to predict, in at least one batch. What was assumed is warned as a `Note`."""
    source, features, start = _with_missing_of(like, source), None, 0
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
        yield Batch(features.conform(frame, like), _ids(frame, source, like))


def _with_missing_of(like: Schema, source: Source) -> Source:
    if source.missing is not None:
        return source
    return source.model_copy(update={"missing": like.reading.get("missing")})


def _ids(frame: pd.DataFrame, source: Source, like: Schema) -> pd.DataFrame:
    names = [find(name, list(frame.columns)) for name in source.id]
    names = names or [name for name in like.ids if name in frame]
    ids = frame[list(dict.fromkeys(names))]
    # Workbooks and Weka's files hold every number as a float, but the id 7 is not 7.0.
    return ids.astype(ids.select_dtypes(float).convert_dtypes().dtypes)
