"""The objects that a loader is handed, and those it hands back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from rbfflow.data.arrays import Ints
from rbfflow.data.errors import InputError

MAX_COLUMNS = 20_000
MAX_CELLS = 2_000_000_000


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

    Attributes:
        frame: The cells. A column of plain text is taken as typed by a person, and its numbers
            and missing values are worked out. A column of categories is nominal.
        name: A short name for the data set.
        target: The target column, where the source names one.
        folds: The held-out rows of each fold, where the source brings its own partition.
        reading: The loader's options as it resolved them, as JSON values. Never a secret.
        family: The table that this one was cut from, where several data sets share their rows.
        weight: The column of row weights, where the source has one.
        coded: The columns of plain text that the frame holds as categories, because that is
            quicker to read. Of a large table, only the rows that are kept are then spelled out.
    """

    frame: pd.DataFrame
    name: str
    target: str | None = None
    folds: tuple[Ints, ...] = ()
    reading: Mapping[str, Any] = field(default_factory=dict)
    family: str | None = None
    weight: str | None = None
    coded: tuple[str, ...] = ()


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
