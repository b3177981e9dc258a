"""The rows that a model was trained on, as hashes by which a later table's rows are recognized.

With them, a guess at a row can be checked. So they are kept in the tracking store, and a model file
holds only their digest. Stored hashes must go on matching, so the way they are made never changes.
"""

import hashlib
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rbfflow.data.arrays import Bools
from rbfflow.data.dataset import Dataset
from rbfflow.data.dates import as_seconds
from rbfflow.data.digests import digest
from rbfflow.data.schema import Features, Schema, names_of

Hashes = NDArray[np.uint64]

# If more than this share of rows are duplicates, equal features do not identify a row.
_MAX_DUPLICATES = 0.01


@dataclass(frozen=True, eq=False)
class SeenKey:
    """The distinct hashes, in order, that some columns had in training."""

    columns: tuple[str, ...]
    hashes: Hashes

    def holds(self, hashes: Hashes) -> Bools:
        """Return which of these hashes occurred in training."""
        return pd.Series(hashes).isin(self.hashes).to_numpy(copy=True)

    def found_in(self, table: pd.DataFrame) -> Bools | None:
        """Return which rows have values that training saw, or None if the columns are absent."""
        if not set(self.columns) <= set(table.columns):
            return None
        return self.holds(_hash_cells(table[list(self.columns)]))


@dataclass(frozen=True, eq=False)
class SeenRows:
    """The keys by which training rows are recognized. A row's label plays no part in them.

    Attributes:
        features_identify: Whether the features were distinct in nearly all training rows.
        ids: None unless the id columns were distinct in all.
        time: The time column's name, and its latest value.
    """

    features: SeenKey
    features_identify: bool
    ids: SeenKey | None = None
    groups: SeenKey | None = None
    time: tuple[str, float] | None = None

    @classmethod
    def of(cls, dataset: Dataset, features: Features) -> "SeenRows":
        rows, table = len(features), dataset.columns

        def key(*columns: str) -> SeenKey:
            return SeenKey(columns, _distinct(_hash_cells(table[list(columns)])))

        contents = SeenKey(tuple(features.kinds), _distinct(hash_features(features)))
        ids = key(*dataset.schema.ids) if dataset.schema.ids else None
        times = dataset.times
        return cls(
            contents,
            len(contents.hashes) >= (1 - _MAX_DUPLICATES) * rows,
            ids if ids and len(ids.hashes) == rows else None,
            None if dataset.groups is None else key(str(dataset.groups.name)),
            None if times is None else (str(times.name), float(as_seconds(times).max())),
        )

    @property
    def digest(self) -> str:
        """One hash of all of this, under which the tracking store keeps it."""
        keys = [key for key in (self.features, self.ids, self.groups) if key is not None]
        contents = [(key.columns, hashlib.sha256(key.hashes.tobytes()).hexdigest()) for key in keys]
        return digest(contents, self.features_identify, self.ids is None, self.time)

    def rows_in(self, dataset: Dataset, schema: Schema) -> Bools:
        """Return which rows have a known id or known features, or are no later than training."""
        table, signs = dataset.columns, []
        if self.ids and (by_id := self.ids.found_in(table)) is not None:
            signs.append(by_id)
        if (latest := self.latest_in(dataset)) is not None:
            signs.append(as_seconds(dataset.times) <= latest)
        if self.features_identify or not signs:
            signs.append(self.features.holds(hash_features(dataset.read_by(schema))))
        return np.any(signs, axis=0)

    def groups_in(self, dataset: Dataset) -> Bools:
        """Return which rows belong to a group that training had."""
        found = self.groups.found_in(dataset.columns) if self.groups else None
        return np.zeros(len(dataset.y), dtype=bool) if found is None else found

    def latest_in(self, dataset: Dataset) -> float | None:
        """Return the latest time in training, if this table is ordered by the same column."""
        if self.time is None or dataset.times is None or dataset.times.name != self.time[0]:
            return None
        return self.time[1]


def hash_features(features: Features) -> Hashes:
    """Hash each row's features, ignoring the order of columns and the case of categories.

    Numbers count to single precision, since a trip through a CSV file can change the last digit.
    """
    total = np.zeros(len(features), dtype=np.uint64)
    for name, values in zip(names_of(features.kinds, "numeric"), features.numeric.T, strict=True):
        with np.errstate(over="ignore"):
            # Adding zero turns -0 into 0. Missing values, too, come in several bit patterns.
            single = values.astype(np.float32) + np.float32(0)
        single[np.isnan(single)] = np.nan
        total += _mixed(single.view(np.uint32).astype(np.uint64), name)
    for name, column in zip(names_of(features.kinds, "nominal"), features.nominal, strict=True):
        levels = _hash_texts(pd.Series(column.categories, dtype="string").str.lower())
        total += _mixed(np.append(levels, np.uint64(0)), name)[column.codes]
    for name, seconds in zip(names_of(features.kinds, "date"), features.dates, strict=True):
        total += _mixed(np.nan_to_num(np.rint(seconds), nan=0.5).view(np.uint64), name)
    for name, texts in zip(names_of(features.kinds, "text"), features.texts, strict=True):
        total += _mixed(pd.util.hash_array(texts), name)
    return total


def hash_rows(dataset: Dataset, features: Features) -> Hashes:
    """Hash everything in each row that training reads, the label included."""
    total = hash_features(features) + _hash_cells(dataset.y.to_frame("label"))
    if dataset.times is not None:
        total += _mixed(as_seconds(dataset.times).view(np.uint64), "time")
    if dataset.weights is not None:
        total += _mixed(dataset.weights.to_numpy().view(np.uint64), "weight")
    if dataset.groups is not None:
        total += _hash_cells(dataset.columns[[dataset.groups.name]])
    return _mixed(total, "row")


def _hash_cells(table: pd.DataFrame) -> Hashes:
    """Hash each row's cells as text, because an id is 7 in a database and "7" in a CSV file."""
    total = np.zeros(len(table), dtype=np.uint64)
    for name, column in table.items():
        codes, values = pd.factorize(column)
        texts = pd.Series(values, dtype="string")
        total += _mixed(np.append(_hash_texts(texts), np.uint64(0)), str(name))[codes]
    return total


def _hash_texts(texts: pd.Series) -> Hashes:
    """Hash texts without a final ".0", which pandas adds to integers beside a missing value."""
    return pd.util.hash_array(
        texts.str.strip().str.removesuffix(".0").to_numpy(object), categorize=False
    )


def _mixed(values: Hashes, name: str) -> Hashes:
    """Salt hashes with a column's name, so that equal values in other columns hash apart."""
    salt = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], "little")
    return pd.util.hash_array(values ^ np.uint64(salt))


def _distinct(hashes: Hashes) -> Hashes:
    return np.sort(pd.unique(hashes))
