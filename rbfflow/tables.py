"""The objects that a loader is handed, and those it hands back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from rbfflow.arrays import Ints


@dataclass(frozen=True)
class Request:
    """What a loader is asked for.

    Attributes:
        location: A file's path, or what follows `scheme:`.
        text_columns: Columns to keep as they were typed, even where they look like numbers.
    """

    location: str
    text_columns: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Table:
    """What a loader read: every column, the target among them.

    Attributes:
        name: A short name for the data set.
        target: The target column, where the source names one.
        folds: The held-out rows of each fold, where the source brings its own partition.
        reading: The loader's options as it resolved them, as JSON values. Never a secret.
    """

    frame: pd.DataFrame
    name: str
    target: str | None = None
    folds: tuple[Ints, ...] = ()
    reading: Mapping[str, Any] = field(default_factory=dict)
