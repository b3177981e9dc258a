"""Raw feature columns, checked and matched to a model's by name."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.dataset import Kind, Schema, kind_of
from rbfflow.data.errors import InputError, listing, note
from rbfflow.data.levels import as_text, spelled_as, without

# Beyond this, a number's square overflows on the way to a spread.
_LARGEST = 1e100


@dataclass(frozen=True, eq=False)
class Features:
    """Columns before encoding, each kind in the order of `kinds`.

    Attributes:
        numeric: Of shape (rows, numeric features), with NaN for a missing value.
        nominal: Categories of text.
    """

    kinds: Mapping[str, Kind]
    numeric: Floats
    nominal: tuple[pd.Categorical, ...] = ()

    def __len__(self) -> int:
        return len(self.numeric)

    def take(self, index: Ints | slice) -> "Features":
        return Features(self.kinds, self.numeric[index], tuple(c[index] for c in self.nominal))


def names_of(kinds: Mapping[str, Kind], kind: Kind) -> list[str]:
    return [name for name, its_kind in kinds.items() if its_kind == kind]


def infer_kinds(X: pd.DataFrame | Floats) -> dict[str, Kind]:
    """The features of a table to train on. Unnamed columns are called x0, x1 and so on."""
    if not isinstance(X, pd.DataFrame):
        return dict.fromkeys(_positional_names(X.shape[1]), "numeric")
    frame = X if _is_named(X) else X.set_axis(_positional_names(X.shape[1]), axis="columns")
    _refuse_repeats(frame)
    frame = frame.infer_objects()
    if dates := [str(name) for name, column in frame.items() if column.dtype.kind in "mM"]:
        note(f"Left out the date columns {listing(dates)}. Derive numbers from them to use them.")
    kinds = {str(name): kind_of(column) for name, column in frame.items() if str(name) not in dates}
    if not kinds:
        raise InputError("The table has no feature columns to train on.")
    return kinds


def gather(X: Any, kinds: Mapping[str, Kind], missing: Collection[str] = ()) -> Features:
    """The wanted columns of a frame by name, or of an array by position."""
    numeric, nominal = names_of(kinds, "numeric"), names_of(kinds, "nominal")
    if isinstance(X, np.ndarray) and X.dtype.kind == "f" and not nominal and not missing:
        _require_width(X.shape, kinds)
        features = Features(kinds, X)
    else:
        frame = _named_frame(X, kinds)
        levels = tuple(_as_levels(frame[name]) for name in nominal)
        features = Features(kinds, _as_numbers(frame[numeric], missing), levels)
    _refuse_infinity(features.numeric, numeric)
    return features


def conform(X: Any, schema: Schema) -> Features:
    """A model's features, with the missing values and the spellings of its training table.

    pandas reads that table's TRUE as True, and its 007 as 7.
    """
    missing = schema.reading.get("missing") or ()
    features = gather(X, schema.features, missing)
    nominal = tuple(
        spelled_as(without(pd.Series(column), missing), schema.spellings.get(name, ())).array
        for name, column in zip(names_of(schema.features, "nominal"), features.nominal, strict=True)
    )
    return Features(features.kinds, features.numeric, nominal)


def _positional_names(count: int) -> list[str]:
    return [f"x{position}" for position in range(count)]


def _is_named(frame: pd.DataFrame) -> bool:
    return any(isinstance(name, str) for name in frame.columns)


def _named_frame(X: Any, kinds: Mapping[str, Kind]) -> pd.DataFrame:
    frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X)
    if not _is_named(frame):
        _require_width(frame.shape, kinds)
        return frame.set_axis(list(kinds), axis="columns")
    frame = frame.rename(columns=str)
    if absent := [name for name in kinds if name not in frame.columns]:
        raise InputError(f"The model needs the columns {listing(absent)}. Add them to the table.")
    frame = frame[list(kinds)]
    _refuse_repeats(frame)
    return frame


def _require_width(shape: tuple[int, ...], kinds: Mapping[str, Kind]) -> None:
    if shape[1:] != (len(kinds),):
        raise InputError(
            f"Unnamed columns are matched by position, so the table must have the shape "
            f"(rows, {len(kinds)}), not {shape}. Give the model's columns: {listing(kinds)}."
        )


def _refuse_repeats(frame: pd.DataFrame) -> None:
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise InputError(f"More than one column is named {listing(repeated)}. Rename them.")


def _as_numbers(frame: pd.DataFrame, missing: Collection[str]) -> Floats:
    if missing:
        frame = frame.mask(frame.isin([*missing, *pd.to_numeric(list(missing), errors="coerce")]))
    for name in [name for name, dtype in frame.dtypes.items() if dtype.kind not in "fiub"]:
        cells = frame[name].astype(object)
        numbers = pd.to_numeric(cells, errors="coerce")
        if (strays := numbers.isna() & cells.notna()).any():
            raise InputError(
                f"The column {name!r} held numbers in training, but here it has "
                f"{listing(cells[strays].unique(), most=3)}. Correct those cells or empty them."
            )
        frame = frame.assign(**{name: numbers})
    return frame.to_numpy(dtype=np.float64, na_value=np.nan)


def _as_levels(column: pd.Series) -> pd.Categorical:
    codes, values = pd.factorize(column)
    recoding, levels = pd.factorize(np.array([as_text(value) for value in values], dtype=object))
    return pd.Categorical.from_codes(np.append(recoding, -1)[codes], levels)


def _refuse_infinity(numeric: Floats, names: list[str]) -> None:
    highest = np.fmax.reduce(numeric, axis=None, initial=0)
    lowest = np.fmin.reduce(numeric, axis=None, initial=0)
    if float(max(highest, -lowest)) > _LARGEST:
        columns = np.flatnonzero((np.abs(numeric, dtype=np.float64) > _LARGEST).any(axis=0))
        raise InputError(
            f"Infinity, or a number beyond ±{_LARGEST:g}, stands in "
            f"{listing(names[column] for column in columns)}. Cap those cells or empty them."
        )
