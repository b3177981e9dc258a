"""Which features a model's scores depend on."""

import numpy as np
import pandas as pd

from rbfflow.explanation.decoding import by_feature
from rbfflow.explanation.gradients import integrated_gradients
from rbfflow.explanation.reference import Reference
from rbfflow.model import Model

_PAIRS = 2_000
_BLOCK_PAIRS = 250


def relevance(model: Model, reference: Reference) -> pd.Series:
    """Each feature's share of how the score differs from row to row, the largest first.

    For a random pair of rows, integrated gradients divide among the features the change in the
    score of one's class against another. Each row serves as a baseline, since a single one would
    hide whatever does not matter near it.
    """
    rng, network, y = np.random.default_rng(0), model.network, reference.y
    amounts = np.zeros(len(model.schema.features))
    for _ in range(_PAIRS // _BLOCK_PAIRS):
        start, end = rng.choice(len(y), (2, _BLOCK_PAIRS), p=reference.weights)
        against = np.where(y[start] == y[end], y[end] - 1, y[start])
        weights = network.weights.T[y[end]] - network.weights.T[against]
        parts = integrated_gradients(network.units, weights, reference.X[start], reference.X[end])
        amounts += np.abs(by_feature(model, parts)).sum(axis=0)
    features = pd.Index(list(model.schema.features), name="feature")
    shares = pd.Series(amounts / (amounts.sum() or 1), features, name="relevance")
    return shares.sort_values(ascending=False, kind="stable")
