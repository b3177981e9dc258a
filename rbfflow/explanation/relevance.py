"""Rank the features by how much a model's predictions depend on them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.sampling import balanced_sample
from rbfflow.model.model import Model
from rbfflow.model.shapley import Shapley, stand_in_rows
from rbfflow.plugin.arguments import balanced_weights

MAX_ROWS = 1_500
_SHAPLEY_ROWS = 128


@dataclass(frozen=True, eq=False)
class Reference:
    """Some of a model's kept or stand-in rows, encoded and shuffled, or else its centers.

    Attributes:
        y: Each row's class; for a center, the one that the model predicts for it.
    """

    X: Floats
    y: Ints

    @classmethod
    def of(cls, model: Model) -> "Reference":
        (X, y), rng = stand_in_rows(model), np.random.default_rng(0)
        chosen = rng.permutation(balanced_sample(y, MAX_ROWS, rng))
        return cls(X[chosen], y[chosen])

    @property
    def weights(self) -> Floats:
        return balanced_weights(self.y)


def shapley_importance(shapley: Shapley, reference: Reference) -> dict[str, float]:
    """Return each feature's mean absolute Shapley value, with every class counting the same."""
    rows = balanced_sample(reference.y, _SHAPLEY_ROWS, np.random.default_rng(0))
    amounts = balanced_weights(reference.y[rows]) @ np.abs(
        shapley.reasons(reference.X[rows]).values
    )
    return dict(zip(shapley.model.schema.features, amounts, strict=True))


def relevance(model: Model, importance: Mapping[str, float]) -> pd.Series:
    """Turn importances into shares that sum to 1, the largest first."""
    features = pd.Index(list(model.schema.features), name="feature")
    amounts = np.array([max(0.0, importance[name]) for name in features])
    shares = pd.Series(amounts / (amounts.sum() or 1), features, name="relevance")
    return shares.sort_values(ascending=False, kind="stable")


def relevance_method(model: Model) -> str:
    """Say how this model's relevance is measured, and on which rows."""
    if model.info.importance:
        return "permutation of held-out rows"
    if model.info.summary is not None:
        return "Shapley values of stand-in rows"
    return f"Shapley values of {'centers' if model.info.kept is None else 'training rows'}"
