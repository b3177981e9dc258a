"""From a loader's Table to a Dataset."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Ints
from rbfflow.data.dataset import Dataset, Schema, kind_of
from rbfflow.data.dates import read_dates
from rbfflow.data.errors import InputError, listing, note
from rbfflow.data.levels import (
    MAX_SPELLINGS,
    MISSING_WORDS,
    as_levels,
    merge_spellings,
    spelled_as,
)
from rbfflow.data.tables import Table
from rbfflow.sources.columns import as_trained, blank_rows, is_blank, named, tidy_name
from rbfflow.sources.features import FeatureReader
from rbfflow.sources.labels import as_classes, labeled
from rbfflow.sources.numbers import Numbers
from rbfflow.sources.roles import Roles
from rbfflow.sources.source import Source


def assemble(table: Table, source: Source) -> Dataset:
    """A table to train on. Each column has the role and the kind that its cells show."""
    frame = _without_padding(table)
    _require_rows(frame, table.name)
    roles = Roles.of(source, list(frame.columns), table.target and tidy_name(table.target))
    frame, labels = labeled(frame, roles.target, source.missing or ())
    rest = frame.drop(columns=[roles.target, *roles.drop])
    candidates = rest.drop(columns=roles.beside_features)
    # A file that was not split has one column, and its labels are not the fault to name.
    if candidates.columns.size:
        labels = as_classes(labels, roles.target in roles.nominal)
    undeclared = candidates.drop(columns=roles.nominal, errors="ignore")
    features = FeatureReader.of(undeclared, table, source, like=None)
    X = features.infer(candidates, roles.nominal, roles.numeric)

    reading = {**table.reading, "decimal": features.numbers.decimal, "missing": source.missing}
    if reading.get("header") is False:
        reading["width"] = int(frame.columns[-1].removeprefix("column_"))
    groups = times = None
    if roles.group:
        groups = _groups(frame[roles.group], source, roles.group in roles.nominal)
    if roles.time:
        times, reading["date_format"] = _times(frame[roles.time], source, features.numbers)
    dataset = _dataset(table, source, _schema(X, labels, roles, reading), X, labels, rest)
    folds = tuple(_kept(fold, frame.index) for fold in table.folds)
    return replace(dataset, groups=groups, times=times, folds=folds)


def assemble_like(table: Table, source: Source, like: Schema) -> Dataset:
    """A table to evaluate on. Each column has the role and the kind that it had in training."""
    frame = as_trained(table, like)
    _require_rows(frame, table.name)
    target = Roles.of(source, list(frame.columns), like.target).target
    frame, labels = labeled(frame, target, source.missing or ())
    labels = spelled_as(labels, like.spellings.get(str(like.target), ()))
    X = FeatureReader.of(frame[list(like.features)], table, source, like).conform(frame, like)
    return _dataset(table, source, like, X, labels, frame.drop(columns=target))


def _require_rows(frame: pd.DataFrame, name: str) -> None:
    if blank_rows(frame.head(1)).all() and blank_rows(frame).all():
        raise InputError(f"{name} has no rows of data.")


def _dataset(
    table: Table,
    source: Source,
    schema: Schema,
    X: pd.DataFrame,
    labels: pd.Series,
    rest: pd.DataFrame,
) -> Dataset:
    return Dataset(
        X=X.reset_index(drop=True),
        y=pd.Series(labels.cat.categories.take(labels.cat.codes), name=labels.name),
        name=table.name,
        source=source.data,
        schema=schema,
        carried=rest.drop(columns=X.columns, errors="ignore").reset_index(drop=True),
        family=table.family,
    )


def _schema(X: pd.DataFrame, labels: pd.Series, roles: Roles, reading: Mapping[str, Any]) -> Schema:
    return Schema(
        features={name: kind_of(column) for name, column in X.items()},
        target=roles.target,
        ids=tuple(roles.ids),
        reading={option: value for option, value in reading.items() if value is not None},
        spellings=_spellings(X, labels),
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
    levels = as_levels(column, MISSING_WORDS if source.missing is None else source.missing)
    codes = (levels if as_typed else merge_spellings(levels)).cat.codes.to_numpy(np.int64, True)
    if alone := int((codes < 0).sum()):
        note(f"{column.name!r} is empty in {alone:,} of the rows. Each is a group of its own.")
        codes[codes < 0] = codes.max() + 1 + np.arange(alone)
    return pd.Series(codes, name=column.name)


def _times(column: pd.Series, source: Source, numbers: Numbers) -> tuple[pd.Series, str | None]:
    date_format = source.date_format
    times = None if date_format else numbers.read(column, required=False)
    if times is None:
        times, date_format = read_dates(column, date_format)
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
        if len(column.cat.categories) <= MAX_SPELLINGS
    }


def _kept(fold: Ints, rows: pd.Index) -> Ints:
    """A fold's positions among the rows that were kept."""
    positions = rows.get_indexer(fold)
    return positions[positions >= 0]
