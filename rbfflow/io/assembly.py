"""Turning a loader's Table into a Dataset: each column's role, the labels and the features."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Ints
from rbfflow.data.categories import MISSING_WORDS, as_categories, merge_spellings, spelled_as
from rbfflow.data.dataset import Dataset
from rbfflow.data.dates import from_seconds
from rbfflow.data.errors import InputError, listing, note
from rbfflow.data.frames import (
    Table,
    blank_rows,
    find,
    is_blank,
    match,
    name_of,
    named,
    unnamed_columns,
)
from rbfflow.data.history import Clock
from rbfflow.data.inference import ColumnOptions, infer_columns
from rbfflow.data.numbers import DecimalMarks, NumberRule, infinity_as_missing
from rbfflow.data.schema import KINDS, Features, Kind, Schema, as_frame_column, names_of
from rbfflow.io.source import Source

MAX_CLASSES = 1000

_MANY_CLASSES = 20
_MANY_NUMBERED_CLASSES = 100


@dataclass(frozen=True)
class Roles:
    """Which columns the source's options name, spelled as the table spells them."""

    target: str
    drop: list[str]
    ids: list[str]
    kinds: dict[str, Kind]
    group: str | None
    time: str | None
    weight: str | None

    @classmethod
    def of(
        cls,
        source: Source,
        default_weight: str | None,
        columns: list[str],
        default_target: str | None,
    ) -> Self:
        """Match the options to the columns, choose the target, and refuse conflicting roles."""

        def each(names: list[str]) -> list[str]:
            return list(dict.fromkeys(find(name, columns) for name in names))

        drop, ids = each([*source.drop, *source.withheld]), each(source.id)
        declared = {kind: each(getattr(source, kind)) for kind in KINDS}
        single = {role: getattr(source, role) for role in ("group", "time", "weight")}
        single["weight"] = single["weight"] or default_weight
        single = {role: find(name, columns) for role, name in single.items() if name is not None}
        # These are never trained on anyway, and folds and predictions need them.
        drop = [name for name in drop if name not in (*ids, *single.values())]
        taken = {
            "drop": drop,
            "id": ids,
            **{str(k): v for k, v in declared.items() if k != "nominal"},
        }
        taken |= {role: [name] for role, name in single.items()}
        free = [name for name in columns if not any(name in names for names in taken.values())]
        if source.target is not None:
            target = find(source.target, columns)
        elif default_target is not None:
            if not (found := match([default_target], columns)):
                raise InputError(
                    f"The table lacks the target column {default_target!r}. "
                    "If it has another name here, give that with --target."
                )
            target = found[default_target]
        elif free:
            target = free[-1]
        else:
            raise InputError("No column is left to be the target. Name it with --target.")
        for role, names in ({"protected": each(source.withheld)} | taken).items():
            if target in names:
                raise InputError(f"{target!r} is the target, so it cannot be given to --{role}.")
        kinds: dict[str, Kind] = {}
        for kind, names in declared.items():
            for name in names:
                if kinds.setdefault(name, kind) != kind:
                    raise InputError(f"{name!r} cannot be both --{kinds[name]} and --{kind}.")
        return cls(target, drop, ids, kinds, *map(single.get, ("group", "time", "weight")))

    @property
    def beside_features(self) -> list[str]:
        """The columns that are kept but not trained on. With --date, the time is a feature too."""
        time = None if self.kinds.get(self.time or "") == "date" else self.time
        return list(dict.fromkeys(filter(None, [*self.ids, self.group, time, self.weight])))


class BatchRules:
    """Applies a model's rules to one file's batches, keeping a decimal mark once it is proven."""

    def __init__(self, source: Source, like: Schema) -> None:
        self._source, self._like, self._marks = source, like, DecimalMarks()
        self._schema: Schema | None = None

    def apply(self, table: Table, frame: pd.DataFrame) -> Features:
        """Return the features of `frame`: some rows of `table`, under the model's names."""
        self._schema = self._schema or _rules_for(table, self._source, self._like)
        if not self._marks.proven:
            self._marks = self._schema.marks_of(frame, self._source.decimal)
        return self._schema.apply(frame, self._marks)


def assemble(
    table: Table, source: Source, like: Schema | None, stands_for: pd.Series | None = None
) -> Dataset:
    """Turn a loader's table into a Dataset.

    Args:
        like: A model's schema, whose rules then apply. Without it, they are inferred.
        stands_for: For a sample of labeled rows, how many rows each stands for, indexed by its
            position in the whole table.
    """
    if like is None:
        return _assemble_for_training(table, source, stands_for)
    return _assemble_for_model(table, source, like)


def weights_of(column: pd.Series, source: Source) -> pd.Series:
    """Read a column as row weights, and refuse any that is empty, negative or infinite."""
    marks = DecimalMarks.of([column], (), source.decimal)
    weights = pd.Series(NumberRule(tuple(source.missing or ())).read(column, marks), column.index)
    if (faulty := ~((weights >= 0) & (weights < np.inf))).any():
        raise InputError(
            f"The weight {column.name!r} is empty, negative or infinite in data row "
            f"{faulty.idxmax() + 1:,}. Give every row a weight of 0 or more."
        )
    return weights


def labels_of(column: pd.Series, missing: Collection[str]) -> pd.Series:
    """Read a column as labels. Unlike in a feature, `NA` and `None` are values here."""
    return as_categories(column, ["?", *missing])


def roles_of(table: Table, source: Source, like: Schema | None) -> Roles:
    """Return the roles of a table's columns, as `assemble` would find them."""
    if like is not None:
        return Roles.of(
            source, table.weight, list(with_model_names(table, like).columns), like.target
        )
    return _roles(table, source, _without_padding(table))


def missing_labels(source: Source, like: Schema | None) -> list[str]:
    """Return the cells that mean no label: the source's, or else those of training."""
    inherited = like is not None and source.missing is None and like.reading.get("missing")
    return inherited or source.missing or []


def with_model_names(table: Table, like: Schema) -> pd.DataFrame:
    """Return the table's cells under a model's column names. Refuse it if a feature is absent."""
    frame, headed, name = named(table.frame), table.reading.get("header", True), table.name
    if not headed and like.reading.get("header") is False:
        frame = _by_position(frame, like, name)
    found = match([*like.rules, *filter(None, [like.target]), *like.ids], list(frame.columns))
    if absent := like.lacking(found):
        held = f"It has {listing(frame.columns)}." if headed else "It has no header row."
        raise InputError(
            f"{name} lacks columns that the model needs: {listing(absent, 20)}. {held}"
        )
    like.require_built(found)
    return frame.rename(columns={column: trained for trained, column in found.items()})


def _assemble_for_training(table: Table, source: Source, stands_for: pd.Series | None) -> Dataset:
    """Infer each column's role and rule from its cells and the user's options."""
    frame, headed = _without_padding(table), table.reading.get("header", True)
    _require_rows(frame, table.name)
    roles = _roles(table, source, frame)
    frame = frame if stands_for is None else frame.set_axis(stands_for.index)
    frame, weights = _weighted_rows(frame, roles.weight, source)
    frame, labels = _labeled_rows(frame, roles.target, source.missing or ())
    reported = list(match(source.reported, roles.drop).values())
    rest = frame.drop(columns=[roles.target, *set(roles.drop).difference(reported)])
    candidates = rest.drop(columns=[*roles.beside_features, *reported])
    # A file that was not split has one column, and its labels are not the fault to name.
    if candidates.columns.size:
        labels = _checked_classes(labels, roles.kinds.get(roles.target) == "nominal", stands_for)
    shares = None if stands_for is None else stands_for[frame.index].to_numpy()
    hints = ColumnOptions(roles.kinds, source.missing, source.decimal, source.date_format, shares)
    columns, marks = infer_columns(
        candidates, hints, unnamed_columns(table.frame) if headed else ()
    )
    rules = {name: column.rule for name, column in columns.items()}
    if source.date_format and not roles.time and "date" not in (r.kind for r in rules.values()):
        raise InputError(
            "No column holds dates in that date format. Name one with --date or --time."
        )

    reading = {**table.reading, "decimal": marks.decimal, "missing": source.missing}
    if not headed:
        reading["width"] = int(frame.columns[-1].removeprefix("column_"))
    reading = {option: value for option, value in reading.items() if value is not None}
    clock, times = _times(frame[roles.time], source, marks) if roles.time else (None, None)
    classes = tuple(labels.cat.categories)
    schema = Schema(rules, roles.target, classes, tuple(roles.ids), reading, clock=clock)
    typed = {
        name: infinity_as_missing(values[:, None], [name])[:, 0]
        if rule.kind == "numeric"
        else values
        for name, (rule, values) in columns.items()
    }
    features = pd.DataFrame(
        {n: as_frame_column(typed[n], rules[n].kind) for n in rules}, copy=False
    )
    return replace(
        _as_dataset(table, source, schema, features, labels, rest, weights),
        groups=_groups(frame[roles.group], source, roles) if roles.group else None,
        times=times,
        folds=tuple(_positions_among(fold, frame.index) for fold in table.folds),
    )


def _assemble_for_model(table: Table, source: Source, like: Schema) -> Dataset:
    """Give each column the role and the rule that it had in the model's training."""
    frame, schema = with_model_names(table, like), _rules_for(table, source, like)
    _require_rows(frame, table.name)
    roles = Roles.of(source, table.weight, list(frame.columns), like.target)
    frame, weights = _weighted_rows(frame, roles.weight, source)
    frame, labels = _labeled_rows(frame, roles.target, missing_labels(source, like))
    features = schema.apply(frame, schema.marks_of(frame, source.decimal)).to_frame()
    labels, rest = spelled_as(labels, like.labels), frame.drop(columns=roles.target)
    return _as_dataset(table, source, like, features, labels, rest, weights)


def _roles(table: Table, source: Source, frame: pd.DataFrame) -> Roles:
    target = table.target and name_of(table.target)
    return Roles.of(source, table.weight, list(frame.columns), target)


def _rules_for(table: Table, source: Source, like: Schema) -> Schema:
    """Return a model's rules, with the user's options for this table in place of training's."""
    # A file with another separator came from another program, which may have another mark.
    separators = {like.reading.get("separator"), table.reading.get("separator")} - {None}
    return like.respelled(source.missing, source.date_format, forget_marks=len(separators) > 1)


def _weighted_rows(
    frame: pd.DataFrame, name: str | None, source: Source
) -> tuple[pd.DataFrame, pd.Series | None]:
    """Return the rows whose weight is above 0, and the weights."""
    if name is None:
        return frame, None
    frame = frame[~blank_rows(frame)]
    weights = weights_of(frame[name], source)
    if not weights.any():
        raise InputError(f"The weight {name!r} is 0 in every row.")
    if weightless := int((weights == 0).sum()):
        note(f"Left out, as {name!r} gives them a weight of 0: {weightless:,} of the rows.")
    return frame[weights > 0], weights.rename(name)


def _labeled_rows(
    frame: pd.DataFrame, target: str, missing: Collection[str]
) -> tuple[pd.DataFrame, pd.Series]:
    """Return the rows that have a label, and their labels."""
    labels = labels_of(frame[target], missing)
    if not (absent := labels.isna()).any():
        return frame, labels
    if absent.all():
        raise InputError(f"The target {target!r} is empty. Name another with --target.")
    if unlabeled := int((~blank_rows(frame[absent])).sum()):
        rows = "1 row has" if unlabeled == 1 else f"{unlabeled:,} rows have"
        note(f"Left out: {rows} no value in the target {target!r}.")
    return frame[~absent], labels.dropna()


def _checked_classes(
    labels: pd.Series, declared_nominal: bool, stands_for: pd.Series | None
) -> pd.Series:
    """Return the labels with their spellings merged, or refuse them if they are no classes."""
    name, classes = labels.name, labels.cat.categories
    if len(classes) > _MANY_CLASSES and not declared_nominal:
        advice = "Name the column of labels with --target or, if these are classes, pass --nominal."
        numbers = pd.to_numeric(classes.str.replace(",", "."), errors="coerce").dropna()
        sparse = 2 * len(classes) > len(labels)
        continuous = sparse or len(classes) > _MANY_NUMBERED_CLASSES or (numbers % 1 > 0).any()
        if len(numbers) > 0.9 * len(classes) and continuous:
            raise InputError(
                f"The target {name!r} has {len(classes):,} distinct numbers: this looks like "
                f"regression, and rbfflow classifies. {advice}"
            )
        if sparse:
            raise InputError(
                f"The target {name!r} has {len(classes):,} distinct values in {len(labels):,} "
                f"rows, as an id or a date has. {advice}"
            )
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"The target {name!r} has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}."
        )
    if not declared_nominal:
        labels = merge_spellings(labels, stands_for)
    classes = labels.cat.categories
    if len(classes) < 2:
        raise InputError(
            f"The target {name!r} has one class, {listing(classes)}, and training needs two. "
            "If the labels are in another column, name it with --target."
        )
    for label in classes.intersection(MISSING_WORDS) if len(classes) > 2 else ():
        note(f"The label {label!r} was read as a class. If it is none, pass --missing {label!r}.")
    return labels


def _by_position(frame: pd.DataFrame, like: Schema, name: str) -> pd.DataFrame:
    """Name the columns of a file without a header as in training, with or without the target."""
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


def _as_dataset(
    table: Table,
    source: Source,
    schema: Schema,
    features: pd.DataFrame,
    labels: pd.Series,
    rest: pd.DataFrame,
    weights: pd.Series | None,
) -> Dataset:
    typed_only = names_of(schema.features, "numeric") + names_of(schema.features, "nominal")
    return Dataset(
        features=features,
        y=pd.Series(labels.cat.categories.take(labels.cat.codes), name=labels.name),
        name=table.name,
        source=source.data,
        schema=schema,
        carried=rest.drop(columns=typed_only, errors="ignore").reset_index(drop=True),
        family=table.family,
        weights=None if weights is None else weights[labels.index].reset_index(drop=True),
    )


def _without_padding(table: Table) -> pd.DataFrame:
    """Return the cells without the unnamed, empty columns that spreadsheets leave around them."""
    frame = named(table.frame)
    empty = [name for name in unnamed_columns(table.frame) if is_blank(frame[name]).all()]
    if empty and table.reading.get("header") is False:
        note(f"Left out, as empty: {listing(empty)}.")
    return frame.drop(columns=empty)


def _groups(column: pd.Series, source: Source, roles: Roles) -> pd.Series:
    """Return each row's group as a code. A row without a value is a group of its own."""
    levels = as_categories(column, MISSING_WORDS if source.missing is None else source.missing)
    if roles.kinds.get(str(column.name)) != "nominal":
        levels = merge_spellings(levels)
    codes = levels.cat.codes.to_numpy(np.int64, True)
    if alone := int((codes < 0).sum()):
        note(f"{column.name!r} is empty in {alone:,} of the rows. Each is a group of its own.")
        codes[codes < 0] = codes.max() + 1 + np.arange(alone)
    return pd.Series(codes, name=column.name)


def _times(column: pd.Series, source: Source, marks: DecimalMarks) -> tuple[Clock, pd.Series]:
    """Read the time column as numbers or as dates, and refuse a row without a time."""
    clock = Clock(str(column.name))
    numbers = NumberRule.infer(column, marks, source.missing or (), required=False)
    if numbers and not source.date_format:
        times = pd.Series(
            infinity_as_missing(numbers[1][:, None], [str(column.name)])[:, 0], column.index
        )
    else:
        clock = Clock.of(column, source.date_format)
        times = pd.Series(from_seconds(clock.read(column)), column.index)
    if times.hasnans:
        raise InputError(
            f"The time column {column.name!r} is empty in data row {times.isna().idxmax() + 1:,}, "
            "or holds a placeholder, so the row cannot be put in order. Fill it in, or remove it."
        )
    return clock, times.rename(column.name).reset_index(drop=True)


def _positions_among(fold: Ints, rows: pd.Index) -> Ints:
    """Return a fold's positions among the rows that were kept."""
    positions = rows.get_indexer(fold)
    return positions[positions >= 0]
