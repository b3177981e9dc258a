"""What a user should know of a data set before training on it."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from rbfflow.arrays import Ints
from rbfflow.dataset import Dataset, Kind
from rbfflow.errors import listing
from rbfflow.sources.features import ID_NAME

_FEWEST_TO_VALIDATE = 5
_GIVEAWAY_RECALL = 0.99
_ROWS_PER_CLASS = 10_000
_BINS = 50


@dataclass(frozen=True)
class Feature:
    """One column: its gaps, and its number of distinct values."""

    name: str
    kind: Kind
    missing: int
    distinct: int


@dataclass(frozen=True)
class Inspection:
    """A data set as it was read.

    Attributes:
        carried: The columns that are kept but not trained on.
        folds: The number of folds that the source brings, if any.
        notes: What was assumed or left out in reading.
        warnings: What in the data may mislead a model or its scores.
    """

    name: str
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

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def inspect(dataset: Dataset) -> Inspection:
    """Describe a data set, and look for what would mislead a model."""
    features = [
        Feature(name, dataset.schema.features[name], int(column.isna().sum()), column.nunique())
        for name, column in dataset.X.items()
    ]
    return Inspection(
        name=dataset.name,
        rows=len(dataset.y),
        target=str(dataset.y.name),
        classes=dataset.class_counts,
        imbalance_ratio=dataset.imbalance_ratio,
        features=features,
        carried=list(dataset.carried.columns),
        folds=len(dataset.folds),
        reading=dict(dataset.schema.reading),
        notes=list(dataset.notes),
        warnings=list(_warnings(dataset, features)),
    )


def _warnings(dataset: Dataset, features: list[Feature]) -> Iterator[str]:
    classes = pd.factorize(dataset.y)[0]
    if names := [f.name for f in features if f.distinct == 1 and not f.missing]:
        yield f"Constant, and so of no use: {listing(names)}."
    if names := [f.name for f in features if f.distinct > 2 and ID_NAME.search(f.name)]:
        yield (
            f"Named like an id, yet a feature: {listing(names)}. If rows that share a value "
            "belong together, use --group. Otherwise consider --id or --nominal."
        )
    if names := [f.name for f in features if _is_text_of_numbers(dataset.X[f.name], f)]:
        yield f"Nominal, though every level is a number: {listing(names)}. Consider --numeric."
    rows = _sample(classes)
    if names := [
        n for n, column in dataset.X.items() if _gives_away(column.iloc[rows], classes[rows])
    ]:
        yield (
            f"Gives the target away on its own: {listing(names)}. If such a column is not known "
            "at the time of prediction, leave it out with --drop."
        )
    if conflicts := _contradictory_rows(dataset.X, classes):
        yield f"{conflicts:,} rows have the same features as a row of another class."
    if small := [label for label, n in dataset.class_counts.items() if n < _FEWEST_TO_VALIDATE]:
        yield (
            f"Too small to validate, with fewer than {_FEWEST_TO_VALIDATE} rows: the "
            f"{'class' if len(small) == 1 else 'classes'} {listing(small)}."
        )


def _is_text_of_numbers(column: pd.Series, feature: Feature) -> bool:
    if feature.kind != "nominal" or feature.distinct <= 20:
        return False
    return bool(column.cat.categories.str.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?").all())


def _sample(classes: Ints) -> Ints:
    """A shuffled sample of each class."""
    shuffled = pd.Series(classes).sample(frac=1, random_state=0)
    return shuffled.groupby(shuffled).head(_ROWS_PER_CLASS).index.to_numpy()


def _gives_away(column: pd.Series, classes: Ints) -> bool:
    """Whether the column's value in the other rows tells nearly every row's class."""
    sizes = np.bincount(classes)
    judged = sizes >= _FEWEST_TO_VALIDATE
    if judged.sum() < 2:
        return False
    if column.dtype != "category" and column.nunique() > _BINS:
        column = _runs(column, classes)
    values = pd.factorize(column, use_na_sentinel=False)[0]
    counts = pd.DataFrame({"value": values, "class": classes}).value_counts().reset_index()
    # A row is told if its class has the largest share at its value, with the row itself left out.
    counts["share"] = counts["count"] / sizes[counts["class"]]
    best = counts.loc[counts.groupby("value")["share"].idxmax()]
    best = best[best["count"] > 1]
    told = np.bincount(best["class"], best["count"], len(sizes))
    return bool((told / sizes)[judged].min() >= _GIVEAWAY_RECALL)


def _runs(column: pd.Series, classes: Ints) -> pd.Series:
    """Numbers cut at each class's own extremes, so that classes that do not overlap fall apart."""
    groups = column.groupby(classes)
    edges = np.concatenate(
        [groups.quantile(0.002, "lower"), np.nextafter(groups.quantile(0.998, "higher"), np.inf)]
    )
    cut = np.searchsorted(np.sort(edges[~np.isnan(edges)])[1:-1], column, side="right")
    return pd.Series(cut).where(column.notna().to_numpy())


def _contradictory_rows(X: pd.DataFrame, classes: Ints) -> int:
    rows = pd.util.hash_pandas_object(X, index=False).to_numpy()
    return int((pd.Series(classes).groupby(rows).transform("nunique") > 1).sum())
