"""Typed columns: what the column rules make of a table, and what an encoding takes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.dates import as_seconds, from_seconds

Kind = Literal["numeric", "nominal", "date", "text"]
KINDS: tuple[Kind, ...] = ("numeric", "nominal", "date", "text")
Texts = NDArray[np.object_]


@dataclass(frozen=True, eq=False)
class Features:
    """Columns before encoding, each kind in the order of `kinds`.

    Attributes:
        numeric: Of shape (rows, numeric features), with NaN for a missing value.
        nominal: Categories of text.
        dates: Seconds since 1970 in UTC, with NaN for a missing value.
        texts: Strings, with "" for a missing value.
    """

    kinds: Mapping[str, Kind]
    numeric: Floats
    nominal: tuple[pd.Categorical, ...] = ()
    dates: tuple[Floats, ...] = ()
    texts: tuple[Texts, ...] = ()

    @classmethod
    def of(cls, kinds: Mapping[str, Kind], columns: Mapping[str, Any], rows: int) -> "Features":
        """From each column in the form that `column` gives."""
        numbers, nominal, dates, texts = (
            tuple(columns[name] for name in names_of(kinds, kind)) for kind in KINDS
        )
        numeric = np.array(numbers, np.float64).reshape(len(numbers), rows).T
        return cls(kinds, numeric, nominal, dates, texts)

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, kinds: Mapping[str, Kind]) -> "Features":
        """From a frame as `to_frame` gives it. Any other table must be read by a Schema."""
        columns = {name: _untyped(frame[name], kind) for name, kind in kinds.items()}
        return cls.of(kinds, columns, len(frame))

    def __len__(self) -> int:
        return len(self.numeric)

    def column(self, name: str) -> Any:
        """One feature's values."""
        return self._by_name[name]

    def take(self, index: Ints | slice) -> "Features":
        if isinstance(index, slice) and index.indices(len(self)) == (0, len(self), 1):
            return self
        nominal, dates = (tuple(c[index] for c in kind) for kind in (self.nominal, self.dates))
        texts = tuple(column[index] for column in self.texts)
        return Features(self.kinds, self.numeric[index], nominal, dates, texts)

    def to_frame(self) -> pd.DataFrame:
        """With columns of float64, of categories, of datetime64 and of strings."""
        columns = {name: as_typed(self.column(name), kind) for name, kind in self.kinds.items()}
        return pd.DataFrame(columns, pd.RangeIndex(len(self)), copy=False)

    @cached_property
    def _by_name(self) -> dict[str, Any]:
        names = [name for kind in KINDS for name in names_of(self.kinds, kind)]
        columns = [*self.numeric.T, *self.nominal, *self.dates, *self.texts]
        return dict(zip(names, columns, strict=True))


def names_of(kinds: Mapping[str, Kind], kind: Kind) -> list[str]:
    return [name for name, its_kind in kinds.items() if its_kind == kind]


def as_typed(values: Any, kind: Kind) -> Any:
    """A feature's values as a frame holds them."""
    if kind == "date":
        return from_seconds(values)
    if kind == "text":
        return pd.array(np.where(values == "", np.array(None), values), "string")
    return values.astype(np.float64, copy=False) if kind == "numeric" else values


def _untyped(column: pd.Series, kind: Kind) -> Any:
    if kind == "date":
        return as_seconds(column)
    if kind == "text":
        return column.to_numpy(object, na_value="")
    return column.to_numpy() if kind == "numeric" else column.array
