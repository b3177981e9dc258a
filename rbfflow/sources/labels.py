"""The target column."""

from collections.abc import Collection

import pandas as pd

from rbfflow.data.errors import InputError, listing, note
from rbfflow.data.levels import MISSING_WORDS, as_levels, merge_spellings
from rbfflow.sources.columns import blank_rows

MAX_CLASSES = 1000

_MANY_CLASSES = 20
_MANY_NUMBERED_CLASSES = 100


def labeled(
    frame: pd.DataFrame, target: str, missing: Collection[str]
) -> tuple[pd.DataFrame, pd.Series]:
    """The rows that have a label, and their labels as typed. `NA` and `None` are labels."""
    labels = as_levels(frame[target], ["?", *missing])
    if not (absent := labels.isna()).any():
        return frame, labels
    if absent.all():
        raise InputError(f"The target {target!r} is empty. Name another with --target.")
    if unlabeled := int((~blank_rows(frame[absent])).sum()):
        rows = "1 row has" if unlabeled == 1 else f"{unlabeled:,} rows have"
        note(f"Left out: {rows} no value in the target {target!r}.")
    return frame[~absent], labels.dropna()


def as_classes(labels: pd.Series, declared_nominal: bool) -> pd.Series:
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
        labels = merge_spellings(labels)
    classes = labels.cat.categories
    if len(classes) < 2:
        raise InputError(
            f"The target {name!r} has one class, {listing(classes)}, and training needs two. "
            "If the labels are in another column, name it with --target."
        )
    for label in classes.intersection(MISSING_WORDS) if len(classes) > 2 else ():
        note(f"The label {label!r} was read as a class. If it is none, pass --missing {label!r}.")
    return labels
