"""What a model relies on, and so which rows lack too much to be answered."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Bools, Floats
from rbfflow.data.errors import note
from rbfflow.data.schema import Features, Kind, names_of

NO_ANSWER = "most of what the model relies on is missing, in columns that were complete in training"


@dataclass(frozen=True, eq=False)
class Reliance:
    """How much a model's answers depend on each feature, in the order of its schema.

    A row gets no answer if the complete features that it lacks outweigh all that it has. The model
    never learned what their absence means, and would score the row as a typical, and so safe, one.

    Attributes:
        shares: Each feature's share of the variance that shuffling it causes in the probabilities.
        complete: Which features had no missing value in training.
    """

    shares: Floats
    complete: Bools

    def unanswered(self, features: Features) -> Bools:
        """Mark the rows that get no answer."""
        unanswered, missing = np.zeros(len(features), bool), missing_cells(features)
        if missing.any():
            rows = np.flatnonzero(missing.any(axis=1))
            lacking = missing[rows] @ (self.shares * self.complete)
            unanswered[rows] = lacking > ~missing[rows] @ self.shares
        return unanswered


def missing_cells(features: Features) -> Bools:
    """Mark the missing values, as (rows, features)."""
    kinds, missing = features.kinds, np.isnan(features.numeric)
    if missing.shape[1] == len(kinds):
        return missing
    columns = dict(zip(names_of(kinds, "numeric"), missing.T, strict=True))
    for name in kinds.keys() - columns:
        columns[name] = _is_missing(features.column(name), kinds[name])
    return np.array([columns[name] for name in kinds]).T


def _is_missing(values: Any, kind: Kind) -> Any:
    return values == "" if kind == "text" else pd.isna(values)


def note_unanswered(count: float, rows: float, consequence: str) -> None:
    """Tell how many of the rows get no answer, if any do, and what follows from that."""
    if count:
        note(f"No answer for {count:,.0f} of {rows:,.0f} rows: {NO_ANSWER}. {consequence}")
