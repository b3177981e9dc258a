"""A table of features with its target."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from rbfflow.data import digests
from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.display import as_html
from rbfflow.data.errors import collected_notes
from rbfflow.data.schema import Features, Schema
from rbfflow.data.zones import LOCAL, with_zone

_BY_ROW = ("features", "y", "carried", "groups", "times", "weights")


@dataclass(frozen=True, eq=False)
class Sampling:
    """How a data set's rows relate to the larger table that they were drawn from.

    Attributes:
        rows: Each one's position among that table's labeled rows.
        stands_for: How many of those each one stands for. A class's sum is its exact count.
        digest: A hash of all of that table's cells, as they are stored.
    """

    rows: Ints
    stands_for: Floats
    digest: str


@dataclass(frozen=True, eq=False)
class Dataset:
    """Features and a target, with where they came from.

    Attributes:
        features: Every feature: numbers as float64, nominal columns as categories of text, dates as
            datetime64 on the clock of their rule's zone, and free text as strings.
        y: The labels as text, named after the target column.
        name: A short name for tables and runs.
        source: Where the data came from, with any secret left out.
        schema: How each column was read.
        carried: The columns that are not trained on, such as ids, as the source wrote them. It also
            has the original cells of dates and text, which another model may read differently.
        groups: For grouped folds, each row's group as a code.
        times: For time-ordered folds, each row's time as float64 or datetime64.
        folds: The held-out rows of each fold, where the source brings its own partition.
        notes: What was assumed or left out in reading.
        family: The table that this one was cut from, where several data sets share their rows.
        weights: How much each row counts, if a column says so or the rows are a sample.
        sample: None unless the table exceeded a memory budget. `rows`, `class_counts` and `digest`
            are the whole table's either way.
        positions: Each row's position among the table's labeled rows, if some were left out.
        build: Makes another model's history features for these rows, indexed by `table_rows`.
    """

    features: pd.DataFrame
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
    weights: pd.Series | None = None
    sample: Sampling | None = None
    positions: Ints | None = None
    build: Callable[[Schema], pd.DataFrame] | None = None

    def take(self, rows: Ints) -> "Dataset":
        """Return the rows at these ascending positions, without the source's own folds."""
        tables = {name: getattr(self, name) for name in _BY_ROW}
        taken = {
            name: table.iloc[rows].reset_index(drop=True)
            for name, table in tables.items()
            if table is not None and table.size
        }
        if (sample := self.sample) is not None:
            content = digests.digest(sample.digest, len(rows))
            sample = Sampling(sample.rows[rows], sample.stands_for[rows], content)
        return replace(self, **taken, folds=(), sample=sample, positions=self.table_rows[rows])

    @property
    def table_rows(self) -> Ints:
        """Each row's position among the labeled rows of the whole table."""
        if self.sample is not None:
            return self.sample.rows
        return np.arange(len(self.y)) if self.positions is None else self.positions

    @property
    def stands_for(self) -> Floats | None:
        """For a sample, how many of the table's rows each row stands for."""
        return None if self.sample is None else self.sample.stands_for

    @property
    def rows(self) -> int:
        """The number of labeled rows in the whole table."""
        return len(self.y) if self.sample is None else sum(self.class_counts.values())

    @property
    def X(self) -> pd.DataFrame:
        """`features`, under scikit-learn's name for them. Times that had a zone have it again."""
        zoned = {
            name: with_zone(self.features[name], rule.zone)
            for name, rule in self.schema.rules.items()
            if rule.kind == "date" and rule.zone not in (None, LOCAL) and not rule.duration
        }
        return self.features.assign(**zoned) if zoned else self.features

    @cached_property
    def typed(self) -> Features:
        """`features`, as a model takes them."""
        return Features.from_frame(self.features, self.schema.features)

    def read_by(self, schema: Schema) -> Features:
        """Return the features for a model, whose schema may be of other columns of this table."""
        if schema is self.schema:
            return self.typed
        with collected_notes():  # They were reported when the table was read.
            columns = self.columns
            if self.build and schema.history and schema.history != self.schema.history:
                built = self.build(schema).loc[self.table_rows].reset_index(drop=True)
                columns = columns.assign(**built)
            return schema.read(columns)

    @property
    def columns(self) -> pd.DataFrame:
        """Every column but the target. Dates and text are as the source wrote them."""
        typed = self.features.drop(columns=self.carried.columns, errors="ignore")
        return pd.concat([typed, self.carried], axis=1) if self.carried.columns.size else typed

    @cached_property
    def class_counts(self) -> dict[str, int]:
        """Rows per class, the largest class first and equal ones by name."""
        codes, labels = pd.factorize(self.y)
        counts = zip(map(str, labels), map(round, np.bincount(codes, self.stands_for)), strict=True)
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
        if self.sample is not None:
            return self.sample.digest
        digest = hashlib.sha256(json.dumps([*self.features, str(self.y.name)]).encode())
        for part in (self.features, self.y, self.groups, self.times, self.weights):
            if part is not None:
                digest.update(pd.util.hash_pandas_object(part, index=False).to_numpy().tobytes())
        return digest.hexdigest()[:32]

    def __repr__(self) -> str:
        rows, features = self.features.shape
        return f"<Dataset {self.name}: {rows} rows, {features} features, {self.class_counts}>"

    def _repr_html_(self) -> str:
        rows, kinds = len(self.y), self.schema.features
        classes = [(label, n, f"{n / rows:.1%}") for label, n in self.class_counts.items()]
        missing = self.features.isna().sum().tolist()
        return as_html(
            f"{self.name}: {rows:,} rows, target {self.y.name}, "
            f"imbalance ratio {self.imbalance_ratio:,.1f}",
            [("Class", "Rows", "Share"), *classes],
            [("Feature", "Kind", "Missing"), *zip(kinds, kinds.values(), missing, strict=True)],
            *self.notes,
        )
