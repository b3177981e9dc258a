"""Describe a data set before training, and warn of what may mislead a model."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Ints
from rbfflow.data.dataset import Dataset
from rbfflow.data.errors import listing
from rbfflow.data.inference import ID_NAME
from rbfflow.data.schema import Kind
from rbfflow.training.building import suggest_entities
from rbfflow.validation.leaks import suspect_columns
from rbfflow.validation.screening import MIN_CLASS_ROWS


@dataclass(frozen=True)
class Feature:
    """One feature, as it was read.

    Attributes:
        name: The column's name.
        kind: What it was read as. A nominal column holds categories.
        missing: How many of its values are missing.
        distinct: How many distinct values it has.
    """

    name: str
    kind: Kind
    missing: int
    distinct: int


@dataclass(frozen=True)
class Inspection:
    """A data set as it was read.

    Attributes:
        dataset: The table's name.
        rows: Its labeled rows.
        target: Its column of labels.
        classes: The rows of each label, the largest class first.
        imbalance_ratio: The rows of the largest class over those of the smallest.
        features: The columns that a model would be trained on.
        carried: The columns that are kept but not trained on.
        folds: The number of folds that the source brings, if any.
        reading: The loader and its options, as they were resolved.
        notes: What was assumed or left out in reading.
        warnings: What in the data may mislead a model or its scores.
    """

    dataset: str
    rows: int
    target: str
    classes: dict[str, int]
    imbalance_ratio: float
    features: list[Feature]
    carried: list[str]
    folds: int
    reading: Mapping[str, Any]
    notes: list[str]
    warnings: list[str]

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        def missing(column: pd.Series) -> int:
            return round(np.average(column.isna(), weights=dataset.stands_for) * dataset.rows)

        features = [
            Feature(name, dataset.schema.features[name], missing(column), column.nunique())
            for name, column in dataset.features.items()
        ]
        return cls(
            dataset=dataset.name,
            rows=dataset.rows,
            target=str(dataset.y.name),
            classes=dataset.class_counts,
            imbalance_ratio=dataset.imbalance_ratio,
            features=features,
            carried=[name for name in dataset.carried if name not in dataset.features],
            folds=len(dataset.folds),
            reading=dict(dataset.schema.reading),
            notes=list(dataset.notes),
            warnings=list(_warnings(dataset, features)),
        )

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def _warnings(dataset: Dataset, features: list[Feature]) -> Iterator[str]:
    classes = pd.factorize(dataset.y)[0]
    if names := [f.name for f in features if f.distinct == 1 and not f.missing]:
        yield f"Constant, and so of no use: {listing(names)}."
    if names := [f.name for f in features if f.distinct > 2 and ID_NAME.search(f.name)]:
        yield (
            f"Named like an id, yet a feature: {listing(names)}. If rows that share a value "
            "belong together, use --group. Otherwise consider --id or --nominal."
        )
    if names := [f.name for f in features if _is_text_of_numbers(dataset.features[f.name], f)]:
        yield f"Nominal, though every category is a number: {listing(names)}. Consider --numeric."
    yield from suggest_entities(dataset)
    yield from (leak.reason for leak in suspect_columns(dataset))
    if conflicts := _contradictory_rows(dataset.features, classes):
        yield f"{conflicts:,} rows have the same features as a row of another class."
    if small := [label for label, n in dataset.class_counts.items() if n < MIN_CLASS_ROWS]:
        yield (
            f"Too small to validate, with fewer than {MIN_CLASS_ROWS} rows: the "
            f"{'class' if len(small) == 1 else 'classes'} {listing(small)}."
        )


def _is_text_of_numbers(column: pd.Series, feature: Feature) -> bool:
    if feature.kind != "nominal" or feature.distinct <= 20:
        return False
    return bool(column.cat.categories.str.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?").all())


def _contradictory_rows(X: pd.DataFrame, classes: Ints) -> int:
    """Count the rows that have the same features as a row of another class."""
    rows = pd.util.hash_pandas_object(X, index=False).to_numpy()
    return int((pd.Series(classes).groupby(rows).transform("nunique") > 1).sum())
