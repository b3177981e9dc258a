"""Which features a model's decisions depend on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.metrics.pairwise import euclidean_distances

from rbfflow.analysis.explanation.decoding import by_feature
from rbfflow.analysis.explanation.gradients import integrated_gradients
from rbfflow.data.arrays import Floats, Ints
from rbfflow.model.model import Model

MAX_ROWS = 1_500


@dataclass(frozen=True, eq=False)
class Reference:
    """Some of a model's kept rows, encoded and shuffled. If it kept none, its centers stand in.

    Attributes:
        y: Each row's class; for a center, the one that the model gives it.
    """

    X: Floats
    y: Ints

    @classmethod
    def of(cls, model: Model) -> "Reference":
        if (kept := model.info.kept) is not None:
            X, y = model.encoding.transform(kept.features), kept.y
        else:
            X = np.unique(model.network.units.centers, axis=0)
            y = model.winners(model.network.outputs(X))
        rng = np.random.default_rng(0)
        order = rng.permutation(len(y))
        # Classes take turns, so that the cut falls on the large ones.
        turns = np.empty(len(y))
        for label in np.unique(y):
            members = order[y[order] == label]
            turns[members] = np.arange(len(members))
        chosen = rng.permutation(np.argsort(turns, kind="stable")[:MAX_ROWS])
        return cls(X[chosen], y[chosen])

    @property
    def weights(self) -> Floats:
        """Row weights that sum to 1, under which every class counts the same."""
        weights = 1 / np.bincount(self.y)[self.y]
        return weights / weights.sum()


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
