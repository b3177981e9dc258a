"""A table of features with its target."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import pandas as pd

from rbfflow.data.arrays import Ints

Kind = Literal["numeric", "nominal"]


def kind_of(column: pd.Series) -> Kind:
    """Numbers are numeric; text, categories and booleans are nominal."""
    types = pd.api.types
    return "numeric" if types.is_numeric_dtype(column) and column.dtype.kind != "b" else "nominal"


@dataclass(frozen=True)
class Schema:
    """How a table was read, kept with a model so that later files are read the same way.

    Attributes:
        features: Each feature's kind, in column order.
        target: The target column's name.
        ids: The id columns, which predictions carry through.
        reading: The reading options in force, as JSON values. Never a secret.
        spellings: The levels of the target and of each nominal column that has few, so that a
            later file's `TRUE` is the level `True`.
    """

    features: Mapping[str, Kind]
    target: str | None = None
    ids: tuple[str, ...] = ()
    reading: Mapping[str, Any] = field(default_factory=dict)
    spellings: Mapping[str, Sequence[str]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Features and a target, with where they came from.

    Attributes:
        X: The features. Numeric columns are float64 and nominal ones categories of text.
        y: The labels as text, named after the target column.
        name: A short name for tables and runs.
        source: Where the data came from, with any secret left out.
        schema: How it was read.
        carried: Columns kept beside the features, such as ids, and never trained on.
        groups: For grouped folds, each row's group as a code.
        times: For time-ordered folds, each row's time as float64 or datetime64.
        folds: The held-out rows of each fold, where the source brings its own partition.
        notes: What was assumed or left out in reading.
        family: The table that this one was cut from, where several data sets share their rows.
    """

    X: pd.DataFrame
    y: pd.Series
    name: str
    source: str
    schema: Schema
    carried: pd.DataFrame = field(default_factory=pd.DataFrame)
    groups: pd.Series | None = None
    times: pd.Series | None = None
    folds: tuple[Ints, ...] = ()
    notes: tuple[str, ...] = ()
    family: str | None = None

    @property
    def columns(self) -> pd.DataFrame:
        """The features and the columns carried beside them."""
        carried = self.carried.drop(columns=self.X.columns, errors="ignore")
        return pd.concat([self.X, carried], axis="columns") if carried.columns.size else self.X

    @cached_property
    def class_counts(self) -> dict[str, int]:
        """Rows per class, the largest class first and equal ones by name."""
        counts = [(str(label), int(n)) for label, n in self.y.value_counts().items() if n]
        return dict(sorted(counts, key=lambda pair: (-pair[1], pair[0])))

    @property
    def minority(self) -> str:
        """The rarest class by count."""
        return list(self.class_counts)[-1]

    @property
    def imbalance_ratio(self) -> float:
        """Rows of the largest class over rows of the smallest."""
        return max(self.class_counts.values()) / min(self.class_counts.values())

    @cached_property
    def digest(self) -> str:
        """A hash of the content, the same wherever and in whatever format it was stored."""
        digest = hashlib.sha256(json.dumps([*map(str, self.X.columns), str(self.y.name)]).encode())
        for part in (self.X, self.y, self.groups, self.times):
            if part is not None:
                digest.update(pd.util.hash_pandas_object(part, index=False).to_numpy().tobytes())
        return digest.hexdigest()[:32]

    def __repr__(self) -> str:
        rows, features = self.X.shape
        return f"<Dataset {self.name}: {rows} rows, {features} features, {self.class_counts}>"
