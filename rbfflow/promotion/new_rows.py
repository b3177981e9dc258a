"""Select the rows on which a challenger and a champion can be compared fairly."""

import numpy as np

from rbfflow.data.arrays import Bools, Ints
from rbfflow.data.dataset import Dataset
from rbfflow.model.model import Model
from rbfflow.model.seen import hash_features
from rbfflow.training.splits import Fold, k_folds, stretches
from rbfflow.training.training_set import TrainingSet

# Each costs a fit. Every one learns from all the old rows, so few are needed.
_FOLDS = 3


def new_rows(champion: Model, dataset: Dataset, training_set: TrainingSet) -> Ints:
    """Return the rows that the champion never saw, outside its groups and after its time.

    A copy is no new evidence, so only its original is among them.
    """
    seen_rows, dependence = champion.info.seen, training_set.dependence
    assert seen_rows is not None
    seen = seen_rows.rows_in(dataset, champion.schema) | seen_rows.groups_in(dataset)
    for codes in (dependence.copies, dependence.groups):
        if codes is not None:
            seen = np.isin(codes, codes[seen])
    if dependence.times is not None:
        if (latest := seen_rows.latest_in(dataset)) is None:
            latest = dependence.times[seen].max(initial=-np.inf)
        seen |= dependence.times <= latest + dependence.gap
    return np.intersect1d(np.flatnonzero(~seen), dependence.originals(len(seen)))


def cross_fitting_folds(
    training_set: TrainingSet, new: Ints, seed: int, exclude_copies: bool
) -> list[Fold]:
    """Make folds that hold out the new rows in turn, and train on all rows that do not leak.

    A training's own folds would not do. They leave out old rows too, so on a table that grows
    slowly the challenger would always have learned from fewer rows than the champion.
    """
    dependence = training_set.dependence.take(new)
    if dependence.times is None:
        rng = np.random.RandomState(seed)
        parts = [new[f.held_out] for f in k_folds(training_set.y[new], dependence, _FOLDS, rng)]
    else:
        periods = stretches(dependence.times, _FOLDS)
        parts = [new[periods == period] for period in np.unique(periods)]
    folds = (
        Fold(np.flatnonzero(_independent_of(part, training_set, exclude_copies)), part)
        for part in parts or [new]
    )
    return [fold for fold in folds if len(np.unique(training_set.y[fold.train])) > 1]


def _independent_of(judged: Ints, training_set: TrainingSet, exclude_copies: bool) -> Bools:
    """Mark the rows that a fit may learn from if it is to be judged on `judged`."""
    allowed = np.ones(len(training_set), dtype=bool)
    allowed[judged] = False
    dependence = training_set.dependence
    if (times := dependence.times) is not None:
        allowed &= times < times[judged].min() - dependence.gap
    for codes in (dependence.copies, dependence.groups):
        if codes is not None:
            allowed &= ~np.isin(codes, codes[judged])
    if exclude_copies:
        # A batch that was loaded twice would otherwise be learned and then judged.
        hashes = hash_features(training_set.features)
        allowed &= ~np.isin(hashes, hashes[judged])
    return allowed
