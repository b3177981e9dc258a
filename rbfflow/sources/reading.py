"""Reading a source: whole, to train or evaluate on, or in batches, to predict."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from os import PathLike, fspath
from typing import Any, Unpack

import numpy as np
import pandas as pd
from pydantic import ValidationError

from rbfflow.arrays import Ints
from rbfflow.dataset import Dataset, Schema, kind_of
from rbfflow.errors import InputError, collected_notes, listing, note, unknown
from rbfflow.sources.columns import as_trained, blank_rows, find, is_blank, named, tidy_name
from rbfflow.sources.dates import read_dates
from rbfflow.sources.features import Features
from rbfflow.sources.labels import as_classes, read_labels
from rbfflow.sources.levels import GAP_WORDS, MOST_SPELLINGS, as_levels, merge_spellings, spelled_as
from rbfflow.sources.loading import tables
from rbfflow.sources.numbers import Numbers
from rbfflow.sources.roles import Roles
from rbfflow.sources.source import Source, SourceFields
from rbfflow.tables import Table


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
        dataset = _dataset(table, _with_gaps_of(like, source), like)
    return replace(dataset, notes=tuple(notes))


def read_batches(
    source: Source, like: Schema, password: str | None = None
) -> Iterator[pd.DataFrame]:
    """The id columns and a model's features, in at least one batch. Notes are warned."""
    source, features, start = _with_gaps_of(like, source), None, 0
    for table in tables(source, like, password, in_batches=True):
        frame = _as_trained(table, like)
        frame.index += start
        start += len(frame)
        # A row of nulls in a database is a case to predict. In a sheet or a file, it is layout.
        if "header" in table.reading and (blank := blank_rows(frame)).any():
            note(f"Empty rows in {table.name} were skipped.")
            frame = frame[~blank]
        if features is None or not features.numbers.marks:
            features = _features(frame[list(like.features)], table, source, like)
        ids = [find(name, list(frame.columns)) for name in source.id]
        ids = ids or [name for name in like.ids if name in frame]
        kept = [name for name in dict.fromkeys(ids) if name not in like.features]
        yield pd.concat([frame[kept], features.conform(frame, like)], axis=1)


def _with_gaps_of(like: Schema | None, source: Source) -> Source:
    if like is None or source.missing is not None:
        return source
    return source.model_copy(update={"missing": like.reading.get("missing")})


def _as_trained(table: Table, like: Schema) -> pd.DataFrame:
    return as_trained(named(table.frame), like, table.reading.get("header", True), table.name)


def _features(frame: pd.DataFrame, table: Table, source: Source, like: Schema | None) -> Features:
    saved_alike = like and like.reading.get("separator") == table.reading.get("separator")
    earlier_mark = like.reading.get("decimal") if like and saved_alike else None
    return Features(Numbers.of(frame, source, earlier_mark), source.missing)


def _dataset(table: Table, source: Source, like: Schema | None) -> Dataset:
    frame = _as_trained(table, like) if like else _without_padding(table)
    reading = dict(table.reading)
    if (blank := blank_rows(frame)).all():
        raise InputError(f"{table.name} has no rows of data.")
    default_target = like.target if like else table.target and tidy_name(table.target)
    roles = Roles.of(source, list(frame.columns), default_target)
    if not like and reading.get("header") is False:
        reading["width"] = int(frame.columns[-1].removeprefix("column_"))

    target = frame[roles.target]
    labels = read_labels(target[~blank] if blank.any() else target, source.missing or ())
    if len(labels) < len(frame):
        frame = frame.loc[labels.index]
    rest = frame.drop(columns=[roles.target, *roles.drop])
    if like:
        labels = spelled_as(labels, like.spellings.get(str(like.target), ()))
        features = _features(frame[list(like.features)], table, source, like)
        X = features.conform(frame, like)
    else:
        candidates = rest.drop(columns=roles.beside_features, errors="ignore")
        if candidates.columns.size:
            labels = as_classes(labels, roles.target in roles.nominal)
        features = _features(
            candidates.drop(columns=roles.nominal, errors="ignore"), table, source, None
        )
        X = features.infer(candidates, roles.nominal, roles.numeric)

    reading |= {"decimal": features.numbers.decimal, "missing": source.missing}
    groups = times = None
    if roles.group:
        groups = _groups(frame[roles.group], source, roles.group in roles.nominal)
    if roles.time:
        times, reading["date_format"] = _times(
            frame[roles.time], source, features.numbers, like.reading if like else {}
        )
    schema = like or Schema(
        features={name: kind_of(column) for name, column in X.items()},
        target=roles.target,
        ids=tuple(roles.ids),
        reading={option: value for option, value in reading.items() if value is not None},
        spellings=_spellings(X, labels),
    )
    return Dataset(
        X=X.reset_index(drop=True),
        y=pd.Series(labels.cat.categories.take(labels.cat.codes), name=roles.target),
        name=table.name,
        source=source.data,
        schema=schema,
        carried=rest.drop(columns=X.columns, errors="ignore").reset_index(drop=True),
        groups=groups,
        times=times,
        folds=tuple(_kept(fold, frame.index) for fold in table.folds),
        family=table.family,
    )


def _without_padding(table: Table) -> pd.DataFrame:
    """The table without the nameless, empty columns that spreadsheets leave around it."""
    frame = named(table.frame)
    nameless = frame.columns[[not tidy_name(name) for name in table.frame.columns]]
    empty = [name for name in nameless if is_blank(frame[name]).all()]
    if empty and table.reading.get("header") is False:
        note(f"Left out, as empty: {listing(empty)}.")
    return frame.drop(columns=empty)


def _groups(column: pd.Series, source: Source, as_typed: bool) -> pd.Series:
    levels = as_levels(column, GAP_WORDS if source.missing is None else source.missing)
    codes = (levels if as_typed else merge_spellings(levels)).cat.codes.to_numpy(np.int64, True)
    if alone := int((codes < 0).sum()):
        note(f"{column.name!r} is empty in {alone:,} of the rows. Each is a group of its own.")
        codes[codes < 0] = codes.max() + 1 + np.arange(alone)
    return pd.Series(codes, name=column.name)


def _times(
    column: pd.Series, source: Source, numbers: Numbers, earlier: Mapping[str, Any]
) -> tuple[pd.Series, str | None]:
    date_format = source.date_format
    times = None if date_format else numbers.read(column, required=False)
    if times is None:
        times, date_format = read_dates(column, date_format, earlier.get("date_format"))
    if times.hasnans:
        raise InputError(
            f"The time column {column.name!r} is empty in data row {times.isna().idxmax() + 1:,}, "
            "so the row cannot be put in order. Fill it in, or remove the row."
        )
    return times.reset_index(drop=True), date_format


def _spellings(X: pd.DataFrame, labels: pd.Series) -> dict[str, list[str]]:
    nominal = [labels, *(column for _, column in X.items() if column.dtype == "category")]
    return {
        column.name: column.cat.categories.tolist()
        for column in nominal
        if len(column.cat.categories) <= MOST_SPELLINGS
    }


def _kept(fold: Ints, rows: pd.Index) -> Ints:
    """A fold's positions among the rows that were kept."""
    positions = rows.get_indexer(fold)
    return positions[positions >= 0]
