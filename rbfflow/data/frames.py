"""Raw tables: what a loader returns, turning any frame into pandas columns, and matching names."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import issparse

from rbfflow.data.arrays import Bools, Ints
from rbfflow.data.errors import InputError, collected_notes, listing, note, unknown

MAX_COLUMNS = 20_000
MAX_CELLS = 2_000_000_000
TEXT = pd.StringDtype("pyarrow")
# Whole numbers with nulls would otherwise become floats, which lose the digits of long ids.
_EXACT = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
_PYTHON_TIMES = ("0001-01-01", "9999-12-31T23:59:59.999999")


@dataclass(frozen=True)
class Request:
    """What a loader is asked for.

    Attributes:
        location: A file's path, or what follows `scheme:`.
        columns: When a model reads the table, the columns that it was trained on.
        reading: When a model reads the table, and this loader read its training data, the
            `Table.reading` of that time.
        password: The password for the source, if the user gave one.
    """

    location: str
    columns: tuple[str, ...] = ()
    reading: Mapping[str, Any] = field(default_factory=dict)
    password: str | None = field(default=None, repr=False)


@dataclass(frozen=True, eq=False)
class Table:
    """What a loader read: every column, the target among them.

    In `reading`, rbfflow itself sets `loader`, `decimal`, `missing` and `width`, and a key that is
    named like a reading flag has that flag's meaning. With any `header`, empty rows are layout and
    are not predicted. With `header` false, every column must be named "", and columns are matched
    by position.

    Attributes:
        frame: The cells. A column of plain text is taken as typed by a person, and its numbers and
            missing values are worked out. A column of categories is nominal, unless it is `coded`.
        name: A short name for the data set.
        target: The target column, where the source names one.
        folds: The held-out rows of each fold, where the source brings its own partition.
        reading: The loader's options as it resolved them, as JSON values. Never a secret.
        family: The table that this one was cut from, where several data sets share their rows.
        weight: The column of row weights, where the source has one.
        coded: The columns of categories that stand for plain text, and are read as such.
        total_rows: In a batch, the rows of the whole source if they are known, so that a table that
            is too large to read whole is refused at once.
    """

    frame: pd.DataFrame
    name: str
    target: str | None = None
    folds: tuple[Ints, ...] = ()
    reading: Mapping[str, Any] = field(default_factory=dict)
    family: str | None = None
    weight: str | None = None
    coded: tuple[str, ...] = ()
    total_rows: int = 0


def check_shape(name: str, rows: int, columns: int) -> None:
    """Refuse a table before it can exhaust memory.

    Examples:
        >>> check_shape("wide.csv", 10, 50_000)
        Traceback (most recent call last):
        rbfflow.data.errors.InputError: wide.csv has 50,000 columns, and the limit is 20,000. ...
    """
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{name} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Check that each row is on a line of its own, or select fewer columns."
        )
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"{name} has {rows:,} rows of {columns:,} columns, and the limit is "
            f"{MAX_CELLS:,} cells. Use a sample of the rows."
        )


def is_frame(X: Any) -> bool:
    """Return whether it is a pandas frame, or one that Arrow can take, such as polars'."""
    return isinstance(X, pd.DataFrame) or (
        hasattr(X, "__arrow_c_stream__") and hasattr(X, "columns")
    )


def as_frame(X: Any) -> pd.DataFrame:
    """Return a frame, an array, a sparse matrix or records as a frame with rows numbered from 0."""
    if isinstance(X, pd.DataFrame):
        return X if X.index.equals(pd.RangeIndex(len(X))) else X.reset_index(drop=True)
    if is_frame(X):
        return from_arrow(pa.table(X))
    try:
        return pd.DataFrame(dense(X), copy=False).reset_index(drop=True)
    except ValueError:
        raise InputError(
            f"A {type(X).__name__} of this shape is not a table. Give a frame, or rows by columns."
        ) from None


def dense(X: Any) -> Any:
    """Return a sparse matrix as an array, and anything else unchanged."""
    if not issparse(X):
        return X
    check_shape("The sparse matrix", *X.shape)
    return X.toarray()


def plain(column: pd.Series) -> pd.Series:
    """Convert an Arrow, sparse or period column to a type that the column rules can read."""
    dtype = column.dtype
    if isinstance(dtype, pd.ArrowDtype):
        cells = from_arrow(pa.table({"": pa.array(column)}))[""]
        return cells.set_axis(column.index).rename(column.name)
    if isinstance(dtype, pd.SparseDtype):
        return column.sparse.to_dense()
    return column.dt.to_timestamp() if isinstance(dtype, pd.PeriodDtype) else column


def from_arrow(table: pa.Table) -> pd.DataFrame:
    """Return an Arrow table as a frame, with long ids exact and a JSON column as bytes.

    Examples:
        >>> from_arrow(pa.table({"card": [2**60 + 1, None]}))["card"].tolist()
        [1152921504606846977, <NA>]
    """
    columns = list(map(_convertible, table.columns))
    types = {c.type: _EXACT[c.type] for c in columns if c.null_count and c.type in _EXACT}
    types |= dict.fromkeys([pa.string(), pa.large_string()], TEXT)
    table = pa.table(columns, names=table.column_names)
    return table.to_pandas(split_blocks=True, types_mapper=types.get)


def _convertible(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the column in a type and a range that pandas can take."""
    kind = column.type
    if isinstance(kind, pa.JsonType):
        return column.cast(kind.storage_type).cast(pa.large_binary())
    if pa.types.is_dictionary(kind):
        # pandas can take neither polars' unsigned codes nor its views of strings.
        values = pa.large_string() if pa.types.is_string_view(kind.value_type) else kind.value_type
        return column.cast(pa.dictionary(pa.int32(), values))
    if pa.types.is_date(kind) or (pa.types.is_timestamp(kind) and kind.unit != "ns"):
        # Databases store "infinity" as the type's largest value, which is no date to Python.
        unit = "D" if kind == pa.date32() else getattr(kind, "unit", "ms")
        least, most = np.array(_PYTHON_TIMES, "M8[us]").astype(f"M8[{unit}]").view(np.int64)
        counts = column.cast(pa.int32() if unit == "D" else pa.int64())
        beyond = pc.or_(pc.less(counts, least), pc.greater(counts, most))
        return pc.if_else(beyond, None, column) if pc.any(beyond).as_py() else column
    return column.cast(pa.large_string()) if pa.types.is_string_view(kind) else column


def name_of(label: object) -> str:
    """Return a column's label as text, with its spacing normalized."""
    return " ".join(str(label).split())


def named(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the frame with a distinct name for each column, and its rows numbered from 0."""
    typed = [name_of(name) for name in frame.columns]
    taken, names, renamed = set(typed), dict[str, None](), []
    for position, name in enumerate(typed, 1):
        if not name or name in names:
            stem, number = (name, 2) if name else ("column", position)
            while f"{stem}_{number}" in taken:
                number += 1
            renamed += [f"{stem}_{number}"] if name else []
            name = f"{stem}_{number}"
            taken.add(name)
        names[name] = None
    if renamed:
        note(f"Some column names are repeated. The repeats were named {listing(renamed)}.")
    return frame.set_axis(list(names), axis=1).reset_index(drop=True)


def unnamed_columns(frame: pd.DataFrame) -> list[str]:
    """Return the names that `named` gives to the columns whose header is empty."""
    empty = [not name_of(label) for label in frame.columns]
    if not any(empty):
        return []
    with collected_notes():
        return list(named(frame.head(0)).columns[empty])


def as_ids(columns: pd.DataFrame) -> pd.DataFrame:
    """Turn whole floats into integers. Workbooks and Weka's files hold the id 7 as 7.0."""
    return columns.astype(columns.select_dtypes(float).convert_dtypes().dtypes)


def is_blank(column: pd.Series) -> Bools:
    """Return which cells are missing or hold only spaces."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return np.append(is_blank(column.cat.categories.to_series()), True)[column.cat.codes]
    blank = column.isna().to_numpy()
    if isinstance(column.dtype, pd.StringDtype):
        return blank | (column.str.lstrip(" \t") == "").to_numpy(bool, na_value=True)
    return blank


def blank_rows(frame: pd.DataFrame) -> Bools:
    """Return which rows have only blank cells."""
    blank = np.ones(len(frame), bool)
    for _, column in frame.items():
        if not blank.any():
            break
        blank[blank] = is_blank(column if blank.all() else column.iloc[np.flatnonzero(blank)])
    return blank


def match(wanted: Iterable[str], present: Sequence[str]) -> dict[str, str]:
    """Map each wanted name to its column: by exact name, or else ignoring case and spacing."""
    wanted, exact = list(wanted), set(present)
    found = {name: name for name in wanted if name in exact}
    by_key: dict[str, list[str]] = {}
    for column in present:
        if column not in found:
            by_key.setdefault(_key(column), []).append(column)
    for name in wanted:
        if name not in found and (candidates := by_key.get(_key(name))):
            if len(candidates) > 1:
                raise InputError(f"{name!r} could mean any of the columns {listing(candidates)}.")
            found[name] = candidates[0]
    return found


def find(name: str, present: Sequence[str]) -> str:
    """Return the column that a name matches, or refuse the name and suggest the nearest."""
    if found := match([name], present):
        return found[name]
    raise unknown("column", name, present)


def _key(name: str) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


def join_tables(tables: Sequence[Table]) -> Table:
    """Join the batches of one table. All but the rows is taken from the first.

    Examples:
        >>> batches = [Table(pd.DataFrame({"amount": [n]}), "claims") for n in (5, 7)]
        >>> join_tables(batches).frame["amount"].tolist()
        [5, 7]
    """
    return replace(tables[0], frame=join_frames([table.frame for table in tables]))


def join_frames(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Join frames of the same columns, giving each column the type that one read would give it."""
    if all(frame.dtypes.tolist() == frames[0].dtypes.tolist() for frame in frames):
        return pd.concat(frames, ignore_index=True)
    pieces = zip(*([column for _, column in frame.items()] for frame in frames), strict=True)
    columns = pd.DataFrame(dict(enumerate(map(_joined_column, pieces))), copy=False)
    return columns.set_axis(frames[0].columns, axis=1)


def _joined_column(pieces: Sequence[pd.Series]) -> pd.Series:
    """Join as `pd.concat` does, but keep the type where categories differ or a piece is null."""
    if any(piece.dtype != pieces[0].dtype for piece in pieces):
        filled = [piece for piece in pieces if not is_empty(piece)] or pieces
        if any(isinstance(piece.dtype, pd.CategoricalDtype) for piece in filled):
            levels = pd.concat([pd.Series(piece.dropna().unique().tolist()) for piece in filled])
            pieces = [piece.astype(pd.CategoricalDtype(levels.unique())) for piece in pieces]
        elif all(isinstance(piece.dtype, pd.DatetimeTZDtype) for piece in pieces):
            pieces = [piece.dt.tz_convert(filled[0].dt.tz) for piece in pieces]
        else:
            none = filled[0].iloc[:0]
            # As floats, long ids would lose their last digits.
            none = none.convert_dtypes() if none.dtype.kind in "iu" else none
            pieces = [none.reindex(piece.index) if is_empty(piece) else piece for piece in pieces]
    return pd.concat(pieces, ignore_index=True)


def is_empty(column: pd.Series) -> bool:
    """Return whether a column has no value at all."""
    return column.empty or (pd.isna(column.iloc[0]) is True and not column.count())
