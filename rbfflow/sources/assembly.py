"""From a loader's Table to a Dataset: to train on, or read as a model's training table was."""

from dataclasses import replace

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Ints
from rbfflow.data.dataset import Dataset
from rbfflow.data.dates import DateRule, from_seconds
from rbfflow.data.errors import InputError, listing, note
from rbfflow.data.features import Features, as_typed, names_of
from rbfflow.data.frames import blank_rows, is_blank, match, name_of, named, nameless
from rbfflow.data.inference import Hints, infer_columns
from rbfflow.data.levels import MISSING_WORDS, as_levels, merge_spellings, spelled_as
from rbfflow.data.numbers import Marks, NumberRule, finite
from rbfflow.data.schema import Schema
from rbfflow.data.tables import Table
from rbfflow.sources.roles import Roles, as_classes, labeled, weighted
from rbfflow.sources.source import Source


def assembled(table: Table, source: Source, like: Schema | None) -> Dataset:
    return assemble(table, source) if like is None else assemble_like(table, source, like)


def assemble(table: Table, source: Source, stands_for: pd.Series | None = None) -> Dataset:
    """A table to train on. Each column has the role and the rule that its cells show.

    A sample of labeled rows has `stands_for`, whose index tells their places in the whole table.
    """
    frame, headed = _without_padding(table), table.reading.get("header", True)
    _require_rows(frame, table.name)
    roles = _roles(table, source, frame)
    frame = frame if stands_for is None else frame.set_axis(stands_for.index)
    frame, weights = weighted(frame, roles.weight, source)
    frame, labels = labeled(frame, roles.target, source.missing or ())
    reported = list(match(source.reported, roles.drop).values())
    rest = frame.drop(columns=[roles.target, *set(roles.drop).difference(reported)])
    candidates = rest.drop(columns=[*roles.beside_features, *reported])
    # A file that was not split has one column, and its labels are not the fault to name.
    if candidates.columns.size:
        labels = as_classes(labels, roles.kinds.get(roles.target) == "nominal", stands_for)
    hints = Hints(roles.kinds, source.missing, source.decimal, source.date_format)
    columns, marks = infer_columns(candidates, hints, nameless(table.frame) if headed else ())
    rules = {name: column.rule for name, column in columns.items()}
    if source.date_format and not roles.time and "date" not in (r.kind for r in rules.values()):
        raise InputError(
            "No column holds dates in that date format. Name one with --date or --time."
        )

    reading = {**table.reading, "decimal": marks.decimal, "missing": source.missing}
    if not headed:
        reading["width"] = int(frame.columns[-1].removeprefix("column_"))
    reading = {option: value for option, value in reading.items() if value is not None}
    schema = Schema(rules, roles.target, tuple(labels.cat.categories), tuple(roles.ids), reading)
    typed = {
        name: finite(values[:, None], [name])[:, 0] if rule.kind == "numeric" else values
        for name, (rule, values) in columns.items()
    }
    features = pd.DataFrame({n: as_typed(typed[n], rules[n].kind) for n in rules}, copy=False)
    hints.leave_in(features)
    return replace(
        _dataset(table, source, schema, features, labels, rest, weights),
        groups=_groups(frame[roles.group], source, roles) if roles.group else None,
        times=_times(frame[roles.time], source, marks) if roles.time else None,
        folds=tuple(_kept(fold, frame.index) for fold in table.folds),
    )


def roles_of(table: Table, source: Source, like: Schema | None) -> Roles:
    if like is not None:
        return Roles.of(source, table.weight, list(as_trained(table, like).columns), like.target)
    return _roles(table, source, _without_padding(table))


def _roles(table: Table, source: Source, frame: pd.DataFrame) -> Roles:
    target = table.target and name_of(table.target)
    return Roles.of(source, table.weight, list(frame.columns), target)


def assemble_like(table: Table, source: Source, like: Schema) -> Dataset:
    """A table to evaluate on. Each column has the role and the rule that it had in training."""
    frame, schema = as_trained(table, like), rules_for(table, source, like)
    _require_rows(frame, table.name)
    roles = Roles.of(source, table.weight, list(frame.columns), like.target)
    frame, weights = weighted(frame, roles.weight, source)
    frame, labels = labeled(frame, roles.target, missing_labels(source, like))
    features = schema.apply(frame, schema.marks_of(frame, source.decimal)).to_frame()
    labels, rest = spelled_as(labels, like.labels), frame.drop(columns=roles.target)
    return _dataset(table, source, like, features, labels, rest, weights)


def missing_labels(source: Source, like: Schema | None) -> list[str]:
    inherited = like is not None and source.missing is None and like.reading.get("missing")
    return inherited or source.missing or []


class BatchRules:
    """A model's rules for the batches of one file, whose decimal mark stays once it is proven."""

    def __init__(self, source: Source, like: Schema) -> None:
        self._source, self._like, self._marks = source, like, Marks()
        self._schema: Schema | None = None

    def apply(self, table: Table, frame: pd.DataFrame) -> Features:
        """To the rows of `table` that are in `frame`, under the model's names."""
        self._schema = self._schema or rules_for(table, self._source, self._like)
        if not self._marks.proven:
            self._marks = self._schema.marks_of(frame, self._source.decimal)
        return self._schema.apply(frame, self._marks)


def rules_for(table: Table, source: Source, like: Schema) -> Schema:
    """A model's rules, with what the user says of this table in place of training's."""
    # A file with another separator came from another program, which may have another mark.
    separators = {like.reading.get("separator"), table.reading.get("separator")} - {None}
    return like.respelled(source.missing, source.date_format, forget_marks=len(separators) > 1)


def as_trained(table: Table, like: Schema) -> pd.DataFrame:
    """The table under the names of a model's training table."""
    frame, headed, name = named(table.frame), table.reading.get("header", True), table.name
    if not headed and like.reading.get("header") is False:
        frame = _by_position(frame, like, name)
    found = match([*like.rules, *filter(None, [like.target]), *like.ids], list(frame.columns))
    if absent := like.lacking(found):
        held = f"It has {listing(frame.columns)}." if headed else "It has no header row."
        raise InputError(
            f"{name} lacks columns that the model needs: {listing(absent, 20)}. {held}"
        )
    return frame.rename(columns={column: trained for trained, column in found.items()})


def _by_position(frame: pd.DataFrame, like: Schema, name: str) -> pd.DataFrame:
    every = [f"column_{position + 1}" for position in range(like.reading["width"])]
    while frame.shape[1] > len(every) and is_blank(frame.iloc[:, -1]).all():
        frame = frame.iloc[:, :-1]
    for names in (every, [column for column in every if column != like.target]):
        if len(names) == frame.shape[1]:
            return frame.set_axis(names, axis=1)
    raise InputError(
        f"{name} has {frame.shape[1]} columns and no header. The model was trained on a file with "
        f"{len(every)}: give all of those, or all but the target."
    )


def _require_rows(frame: pd.DataFrame, name: str) -> None:
    if blank_rows(frame.head(1)).all() and blank_rows(frame).all():
        raise InputError(f"{name} has no rows of data.")


def _dataset(
    table: Table,
    source: Source,
    schema: Schema,
    features: pd.DataFrame,
    labels: pd.Series,
    rest: pd.DataFrame,
    weights: pd.Series | None,
) -> Dataset:
    in_X = names_of(schema.features, "numeric") + names_of(schema.features, "nominal")
    return Dataset(
        features=features,
        y=pd.Series(labels.cat.categories.take(labels.cat.codes), name=labels.name),
        name=table.name,
        source=source.data,
        schema=schema,
        carried=rest.drop(columns=in_X, errors="ignore").reset_index(drop=True),
        family=table.family,
        weights=None if weights is None else weights[labels.index].reset_index(drop=True),
    )


def _without_padding(table: Table) -> pd.DataFrame:
    """The table without the nameless, empty columns that spreadsheets leave around it."""
    frame = named(table.frame)
    empty = [name for name in nameless(table.frame) if is_blank(frame[name]).all()]
    if empty and table.reading.get("header") is False:
        note(f"Left out, as empty: {listing(empty)}.")
    return frame.drop(columns=empty)


def _groups(column: pd.Series, source: Source, roles: Roles) -> pd.Series:
    levels = as_levels(column, MISSING_WORDS if source.missing is None else source.missing)
    if roles.kinds.get(str(column.name)) != "nominal":
        levels = merge_spellings(levels)
    codes = levels.cat.codes.to_numpy(np.int64, True)
    if alone := int((codes < 0).sum()):
        note(f"{column.name!r} is empty in {alone:,} of the rows. Each is a group of its own.")
        codes[codes < 0] = codes.max() + 1 + np.arange(alone)
    return pd.Series(codes, name=column.name)


def _times(column: pd.Series, source: Source, marks: Marks) -> pd.Series:
    numbers = NumberRule.infer(column, marks, source.missing or (), required=False)
    if numbers and not source.date_format:
        times = pd.Series(finite(numbers[1][:, None], [str(column.name)])[:, 0], column.index)
    else:
        rule = DateRule.infer(column, MISSING_WORDS, source.date_format)
        times = pd.Series(from_seconds(rule.read(column, strict=True)), column.index)
    if times.hasnans:
        raise InputError(
            f"The time column {column.name!r} is empty in data row {times.isna().idxmax() + 1:,}, "
            "so the row cannot be put in order. Fill it in, or remove the row."
        )
    return times.rename(column.name).reset_index(drop=True)


def _kept(fold: Ints, rows: pd.Index) -> Ints:
    """A fold's positions among the rows that were kept."""
    positions = rows.get_indexer(fold)
    return positions[positions >= 0]
