"""Rows' features as the values that explanations show."""

from typing import Any

import pandas as pd

from rbfflow.data.schema import Features, names_of
from rbfflow.model.model import Model

# A number; a category, a date or a text; or None for a missing value.
Value = float | str | None


def as_frame(model: Model, features: Features) -> pd.DataFrame:
    """Return the features as a frame, with durations as timedeltas and not as dates."""
    frame = features.to_frame()
    for name in names_of(features.kinds, "date"):
        if is_duration(model, name):
            frame[name] -= pd.Timestamp(0)
    return frame


def as_value(cell: Any) -> Value:
    """Convert a cell of such a frame to a JSON value."""
    if pd.isna(cell):
        return None
    if isinstance(cell, pd.Timestamp | pd.Timedelta):
        return str(cell).removesuffix(" 00:00:00").removeprefix("0 days ")
    return cell


def is_duration(model: Model, name: str) -> bool:
    return bool(getattr(model.schema.rules[name], "duration", False))
