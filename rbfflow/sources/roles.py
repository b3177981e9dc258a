"""Which column plays which part, and reading the target and the weights."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from rbfflow.data.errors import InputError, listing, note
from rbfflow.data.features import KINDS, Kind
from rbfflow.data.frames import blank_rows, find, match
from rbfflow.data.levels import MISSING_WORDS, as_levels, merge_spellings
from rbfflow.data.numbers import Marks, NumberRule
from rbfflow.sources.source import Source

MAX_CLASSES = 1000

_MANY_CLASSES = 20
_MANY_NUMBERED_CLASSES = 100


@dataclass(frozen=True)
class Roles:
    """A source's column options, as the table spells the names."""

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
        def each(names: list[str]) -> list[str]:
            return list(dict.fromkeys(find(name, columns) for name in names))

        drop, ids = each(source.drop), each(source.id)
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
        for role, names in taken.items():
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


def weighted(
    frame: pd.DataFrame, name: str | None, source: Source
) -> tuple[pd.DataFrame, pd.Series | None]:
    """The rows that count for anything, and their weights."""
    if name is None:
        return frame, None
    frame = frame[~blank_rows(frame)]
    weights = weights_of(frame[name], source)
    if not weights.any():
        raise InputError(f"The weight {name!r} is 0 in every row.")
    if weightless := int((weights == 0).sum()):
        note(f"Left out, as {name!r} gives them a weight of 0: {weightless:,} of the rows.")
    return frame[weights > 0], weights.rename(name)


def weights_of(column: pd.Series, source: Source) -> pd.Series:
    marks = Marks.of([column], (), source.decimal)
    weights = pd.Series(NumberRule(tuple(source.missing or ())).read(column, marks), column.index)
    if (faulty := ~((weights >= 0) & (weights < np.inf))).any():
        raise InputError(
            f"The weight {column.name!r} is empty, negative or infinite in data row "
            f"{faulty.idxmax() + 1:,}. Give every row a weight of 0 or more."
        )
    return weights


def labels_of(column: pd.Series, missing: Collection[str]) -> pd.Series:
    """As typed: `NA` and `None` are labels."""
    return as_levels(column, ["?", *missing])


def labeled(
    frame: pd.DataFrame, target: str, missing: Collection[str]
) -> tuple[pd.DataFrame, pd.Series]:
    """The rows that have a label, and their labels."""
    labels = labels_of(frame[target], missing)
    if not (absent := labels.isna()).any():
        return frame, labels
    if absent.all():
        raise InputError(f"The target {target!r} is empty. Name another with --target.")
    if unlabeled := int((~blank_rows(frame[absent])).sum()):
        rows = "1 row has" if unlabeled == 1 else f"{unlabeled:,} rows have"
        note(f"Left out: {rows} no value in the target {target!r}.")
    return frame[~absent], labels.dropna()


def as_classes(
    labels: pd.Series, declared_nominal: bool, stands_for: pd.Series | None
) -> pd.Series:
    """The labels, if a classifier can be trained on them."""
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
