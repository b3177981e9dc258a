"""One table in many files: their order, the columns in their paths, and whether they agree."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import infer_dtype

from rbfflow.data.errors import InputError, listing
from rbfflow.data.frames import blank_rows
from rbfflow.data.tables import Table

# A `map` that runs in other processes, and gives each result as soon as it is ready.
Spread = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]

_KEY = re.compile(r"([^=]+)=(.*)", re.DOTALL)
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
TEXT = pd.StringDtype("pyarrow")
_CONTENTS = {
    **dict.fromkeys(("integer", "floating", "mixed-integer-float", "decimal"), "numbers"),
    **dict.fromkeys(("datetime64", "datetime", "date"), "dates"),
    **dict.fromkeys(("string", "categorical"), "text"),
    "boolean": "booleans",
}


@dataclass(frozen=True)
class Partition:
    """One of a table's files, or the whole of any other source.

    Attributes:
        location: What its loader is handed.
        name: Its path within the table's folder. Empty unless it is one of a folder's or a glob's.
        table: That folder's name.
    """

    location: str
    name: str = ""
    table: str = ""

    @property
    def keys(self) -> dict[str, str | None]:
        """The columns that Hive, Spark and pyarrow write into a path, as in `year=2024/`."""
        found = filter(None, map(_KEY.fullmatch, PurePosixPath(self.name).parent.parts))
        return {unquote(k[1]): None if k[2] == _HIVE_NULL else unquote(k[2]) for k in found}

    def completed(self, table: Table) -> Table:
        """With the path's columns, as text, and first, so that the last column stays the target."""
        if not self.name:
            return table
        frame, headed = table.frame.copy(deep=False), table.reading.get("header", True)
        # An empty row of a text file is no data, and must stay empty to be seen as such.
        padding = blank_rows(frame) if "header" in table.reading else None
        for key, value in reversed(self.keys.items()):
            if key not in frame.columns:
                cells = pa.repeat(pa.scalar(value, pa.large_string()), len(frame))
                cells = cells if padding is None else pc.if_else(padding, None, cells)
                frame.insert(0, key if headed else "", pd.array(cells, TEXT), allow_duplicates=True)
        return replace(table, frame=frame, name=self.table)


def partitions_of(folder: Path, files: Iterable[Path]) -> list[Partition]:
    """In the order of their names, with `part-2` before `part-10`."""
    root = folder.absolute()
    # One year of a table is still that table, with a column for the year.
    while _KEY.fullmatch(root.name):
        root = root.parent
    names = {path.relative_to(root).as_posix(): path for path in map(Path.absolute, files)}
    table = root.resolve().name.removesuffix(".parquet")
    return [Partition(str(names[name]), name, table) for name in sorted(names, key=_naturally)]


def require_files(partitions: list[Partition], wanted_by: str) -> None:
    if not partitions[0].name:
        raise InputError(
            f"{wanted_by} go by the files of a folder or a glob, and DATA is neither. "
            "Split the table into files, or do without."
        )


def _naturally(name: str) -> tuple[list[str], str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(30), name).split("/"), name


@dataclass
class Layout:
    """The columns of a table's first file, which its other files must have too.

    Attributes:
        contents: What a column holds, and the first file in which it held anything.
    """

    file: str
    columns: list[str]
    separator: str | None
    contents: dict[int, tuple[str, str]] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Table, file: str) -> "Layout":
        return cls(file, list(table.frame.columns), table.reading.get("separator"))

    def conformed(self, table: Table, file: str) -> Table:
        """The table with its columns in the first file's order."""
        # Another program saved it, in whose numbers a comma or a point may mean something else.
        if (separator := table.reading.get("separator")) != self.separator:
            raise _differing(
                f"{file} is separated by {separator!r}, and {self.file} by {self.separator!r}"
            )
        if list(table.frame.columns) != self.columns:
            self._check_names(list(table.frame.columns), file)
            table = replace(table, frame=table.frame[self.columns])
        for place, (name, column) in enumerate(table.frame.items()):
            if (content := _content(column)) is not None:
                usual, first = self.contents.setdefault(place, (content, file))
                if content != usual:
                    raise _differing(f"{name!r} holds {content} in {file}, and {usual} in {first}")
        return table

    def _check_names(self, names: list[str], file: str) -> None:
        if lacking := [name for name in self.columns if name not in names]:
            raise _differing(f"{file} lacks {listing(lacking)}, which {self.file} has")
        if extra := [name for name in names if name not in self.columns]:
            raise _differing(f"{file} has {listing(extra)}, which {self.file} lacks")
        if not len(set(names)) == len(names) == len(self.columns):
            raise _differing(
                f"{file} has {len(names):,} columns and {self.file} has {len(self.columns):,}, "
                "which cannot be matched by name"
            )


def _differing(how: str) -> InputError:
    return InputError(
        f"The files are not one table: {how}. Save them alike, or name those that belong "
        "together with a glob."
    )


def _content(column: pd.Series) -> str | None:
    """None if the column is empty, as writers then give it any type."""
    if _is_empty(column):
        return None
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.cat.categories
    return _CONTENTS.get(infer_dtype(column), "other values")


def _is_empty(column: pd.Series) -> bool:
    return column.empty or (pd.isna(column.iloc[0]) is True and not column.count())


def joined(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Frames of the same columns end to end, each column with the type that one file would give."""
    if len(frames) == 1:
        return frames[0].reset_index(drop=True)
    pieces = zip(*([column for _, column in frame.items()] for frame in frames), strict=True)
    columns = pd.DataFrame(dict(enumerate(map(_joined_column, pieces))), copy=False)
    return columns.set_axis(frames[0].columns, axis=1)


def _joined_column(pieces: Sequence[pd.Series]) -> pd.Series:
    """pandas alone makes objects of categories that differ, and of any type beside nulls."""
    if any(piece.dtype != pieces[0].dtype for piece in pieces):
        filled = [piece for piece in pieces if not _is_empty(piece)] or pieces
        if any(isinstance(piece.dtype, pd.CategoricalDtype) for piece in filled):
            levels = pd.concat([pd.Series(piece.dropna().unique().tolist()) for piece in filled])
            pieces = [piece.astype(pd.CategoricalDtype(levels.unique())) for piece in pieces]
        else:
            none = filled[0].iloc[:0]
            # As floats, long ids would lose their last digits.
            none = none.convert_dtypes() if none.dtype.kind in "iu" else none
            pieces = [none.reindex(piece.index) if _is_empty(piece) else piece for piece in pieces]
    return pd.concat(pieces, ignore_index=True)
