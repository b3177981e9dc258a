"""The rows on which a challenger and a champion can be compared fairly."""

from dataclasses import replace

import numpy as np

from rbfflow.data.arrays import Bools, Ints
from rbfflow.data.dataset import Dataset
from rbfflow.model.model import Model
from rbfflow.model.seen import hash_features
from rbfflow.training.splits import Fold, holdout
from rbfflow.training.training_set import TrainingSet

# The challenger learns from the new rows that are not judged. Without any, it could not adapt.
_JUDGED_SHARES = (0.5, 0.75)


def new_rows(champion: Model, dataset: Dataset, training_set: TrainingSet) -> Ints:
    """Those that the champion never saw, of groups that it never saw, and from after its time."""
    memory, dependence = champion.info.seen, training_set.dependence
    assert memory is not None
    seen = memory.rows_in(dataset, champion.schema) | memory.groups_in(dataset)
    if dependence.groups is not None:
        seen = np.isin(dependence.groups, dependence.groups[seen])
    if dependence.times is not None:
        if (latest := memory.latest_in(dataset)) is None:
            latest = dependence.times[seen].max(initial=-np.inf)
        seen |= dependence.times <= latest + dependence.gap
    return np.flatnonzero(~seen)


def split_for_judging(
    training_set: TrainingSet, new: Ints, fewest: int, seed: int, twins_leak: bool
) -> Fold | None:
    """Hold out half of the new rows, or as many more as it takes. None if all are too few.

    The held-out rows have at least `fewest` of the positive class, and as many of the others.
    """
    if not _suffice(training_set, new, fewest):
        return None
    dependence = replace(training_set.dependence.take(new), gap=0.0)
    rng = np.random.RandomState(seed)
    parts = (
        new[fold.held_out]
        for share in _JUDGED_SHARES
        for fold in holdout(training_set.y[new], dependence, share, rng)
    )
    judged = next((part for part in parts if _suffice(training_set, part, fewest)), new)
    return Fold(np.flatnonzero(_apart_from(judged, training_set, twins_leak)), judged)


def _suffice(training_set: TrainingSet, rows: Ints, fewest: int) -> bool:
    positives = int(np.count_nonzero(training_set.y[rows] == training_set.positive))
    return min(positives, len(rows) - positives) >= fewest


def _apart_from(judged: Ints, training_set: TrainingSet, twins_leak: bool) -> Bools:
    apart = np.ones(len(training_set), dtype=bool)
    apart[judged] = False
    if (times := training_set.dependence.times) is not None:
        apart &= times < times[judged].min() - training_set.dependence.gap
    if twins_leak:
        # A batch that was loaded twice would otherwise be learned and then judged.
        hashes = hash_features(training_set.features)
        apart &= ~np.isin(hashes, hashes[judged])
    return apart
