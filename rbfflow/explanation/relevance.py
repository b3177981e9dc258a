"""Which features a model's decisions depend on."""

import numpy as np
import pandas as pd
from sklearn.metrics.pairwise import euclidean_distances

from rbfflow.core.arrays import Floats, Ints
from rbfflow.explanation.decoding import by_feature
from rbfflow.explanation.gradients import integrated_gradients
from rbfflow.explanation.reference import Reference
from rbfflow.learning.model import Model

_PAIRS = 2_000
_BLOCK_PAIRS = 250
# The very nearest row would nearly always share its levels, and so hide the nominal features.
_NEAREST = 20


def relevance(model: Model, reference: Reference) -> pd.Series:
    """Each feature's share of what sets a row apart from similar rows of another label.

    Integrated gradients divide among the features the change in score between two such rows.
    Short paths stay among the data. Long ones, as to a single baseline, cross places where no
    row lies and credit whatever the network happens to do there.
    """
    rng, network, X = np.random.default_rng(0), model.network, reference.X
    labels = model.winners(network.outputs(X))
    amounts = np.zeros(len(model.schema.features))
    for _ in range(_PAIRS // _BLOCK_PAIRS):
        rows = rng.choice(len(X), _BLOCK_PAIRS, p=reference.weights)
        rivals = _rivals(X, labels, rows, rng)
        # A rival of the same label stands in where there is no other: take the class before it.
        against = labels[rivals] - (labels[rivals] == labels[rows])
        weights = network.weights.T[labels[rows]] - network.weights.T[against]
        parts = integrated_gradients(network.units, weights, X[rivals], X[rows])
        amounts += np.abs(by_feature(model, parts)).sum(axis=0)
    features = pd.Index(list(model.schema.features), name="feature")
    shares = pd.Series(amounts / (amounts.sum() or 1), features, name="relevance")
    return shares.sort_values(ascending=False, kind="stable")


def _rivals(X: Floats, labels: Ints, rows: Ints, rng: np.random.Generator) -> Ints:
    """For each of these rows, one of the nearest with another label; if there is none, any row."""
    differs = labels[rows, None] != labels
    if not differs.any():
        return rng.integers(len(X), size=len(rows))
    nearest = np.where(differs, euclidean_distances(X[rows], X), np.inf).argsort(axis=1)
    return nearest[np.arange(len(rows)), rng.integers(differs.sum(axis=1).clip(max=_NEAREST))]
