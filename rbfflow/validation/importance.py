"""Permutation importance: how much worse held-out rows are scored when one feature is shuffled."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.sampling import balanced_sample
from rbfflow.model.model import Model
from rbfflow.model.parallel import SERIAL_BLAS
from rbfflow.plugin.arguments import balanced_weights
from rbfflow.training.shuffling import Shuffler, balanced_probabilities
from rbfflow.training.training_set import TrainingSet

# Rows × features, for all folds together.
_MAX_CELLS = 30_000
_MIN_ROWS, _MAX_ROWS = 40, 1_000


def permutation_importance(
    model: Model, training_set: TrainingSet, held_out: Ints, folds: int
) -> dict[str, float]:
    """Return how much the class-balanced Brier score rises when each feature is shuffled.

    Args:
        held_out: Rows that the model has not seen, of which a sample is used.
        folds: How many such calls will be averaged. The more there are, the smaller the sample.
    """
    rng, features = np.random.default_rng(0), training_set.features
    y = pd.Index(model.labels).get_indexer(pd.Index(training_set.labels))[training_set.y]
    known = held_out[y[held_out] >= 0]
    if len(np.unique(y[known])) < 2:
        return {}
    size = np.clip(_MAX_CELLS // folds // len(features.kinds), _MIN_ROWS, _MAX_ROWS)
    rows = rng.permutation(known[balanced_sample(y[known], size, rng)])
    sample = features.take(rows)
    with SERIAL_BLAS:
        shuffler = Shuffler(model, sample, model.encoding.transform(sample))
        before = _balanced_brier(model, shuffler.outputs, y[rows])
        return {
            name: _balanced_brier(model, shuffler.outputs_with(name), y[rows]) - before
            for name in features.kinds
        }


def mean_importance(of_folds: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Average each feature's importance over the folds that measured it."""
    return {str(name): float(mean) for name, mean in pd.DataFrame(of_folds).mean().items()}


def _balanced_brier(model: Model, outputs: Floats, y: Ints) -> float:
    """Return the Brier score as it would be if the classes were equally frequent."""
    errors = balanced_probabilities(model, outputs) - (y[:, None] == np.arange(outputs.shape[1]))
    return float(balanced_weights(y) @ (errors**2).sum(axis=1))
