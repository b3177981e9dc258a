"""How much of a change in the probabilities is due to each feature's drift."""

import numpy as np

from rbfflow.data.arrays import Floats
from rbfflow.model.background import Players
from rbfflow.model.model import Model

# Each feature costs a scoring of the rows.
MAX_FEATURES = 50
_ROWS = 1_000


def effects(model: Model, X: Floats, drifted: list[str]) -> dict[str, float]:
    """For each feature, the mean change in probability when it alone is left as it came.

    All the others are restored, since one broken feature can put a row beyond every unit, and so
    hide what the rest do. Empty for a model that has no training values to restore them to.

    Args:
        X: Encoded rows, in random order.
    """
    X, drifted = X[:_ROWS], drifted[:MAX_FEATURES]
    if not drifted or (training := _training_rows(model)) is None:
        return {}
    players, names = Players.of(model.encoding, model.schema.features), list(model.schema.features)
    own = players.shares[:, [names.index(name) for name in drifted]] > 0
    restored = X.copy()
    for player in np.flatnonzero(own.any(axis=1)):
        columns = players.of_columns == player
        restored[:, columns] = _matched_by_rank(X[:, columns], training[0][:, columns], training[1])

    def probabilities(rows: Floats) -> Floats:
        return model.calibration.probabilities(model.network.outputs(rows))

    sound, found = probabilities(restored), {}
    for name, columns in zip(drifted, own[players.of_columns].T, strict=True):
        change = probabilities(np.where(columns, X, restored)) - sound
        # What one class gains, others lose. With two classes this is the change in either.
        found[name] = float(np.abs(change).sum(axis=1).mean() / 2)
    return found


def _training_rows(model: Model) -> tuple[Floats, Floats] | None:
    """Encoded values as they were in training, with a weight for each row."""
    if (kept := model.info.kept) is not None:
        weights = np.array(model.info.class_counts)[kept.y] / np.bincount(kept.y)[kept.y]
        return kept.encoded(model.encoding), weights
    if (background := model.info.background) is None:
        return None
    values = np.concatenate(list(background.values))
    return values, np.ones(len(values))


def _matched_by_rank(values: Floats, training: Floats, weights: Floats) -> Floats:
    """Each row's training value of the same quantile, which undoes a change of unit."""
    order, matched = np.lexsort(training.T), np.empty_like(values)
    quantiles = (np.arange(len(values)) + 0.5) / len(values)
    places = np.searchsorted(weights[order].cumsum(), quantiles * weights.sum())
    matched[np.lexsort(values.T)] = training[order[places]]
    return matched
