"""The rows on which a challenger and a champion can be compared fairly."""

from dataclasses import replace

import numpy as np

from rbfflow.data.arrays import Bools, Ints
from rbfflow.data.dataset import Dataset
from rbfflow.model.model import Model
from rbfflow.model.seen import hash_features
from rbfflow.training.splits import Fold, k_folds
from rbfflow.training.training_set import TrainingSet

# Each costs a fit. Every one learns from all the old rows, so few are needed.
_FOLDS = 3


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


def cross_fitting_folds(
    training_set: TrainingSet, new: Ints, seed: int, twins_leak: bool
) -> list[Fold]:
    """Folds that hold out the new rows in turn, and train on all else that may fairly be known.

    A training's own folds would not do. They leave out old rows too, so on a table that grows
    slowly the challenger would always have learned from fewer rows than the champion.
    """
    dependence = replace(training_set.dependence.take(new), gap=0.0)
    if dependence.times is None:
        rng = np.random.RandomState(seed)
        parts = [new[f.held_out] for f in k_folds(training_set.y[new], dependence, _FOLDS, rng)]
    else:
        starts = np.quantile(dependence.times, np.arange(_FOLDS) / _FOLDS, method="higher")
        periods = np.searchsorted(starts, dependence.times, side="right")
        parts = [new[periods == period] for period in np.unique(periods)]
    folds = (
        Fold(np.flatnonzero(_apart_from(part, training_set, twins_leak)), part)
        for part in parts or [new]
    )
    return [fold for fold in folds if len(np.unique(training_set.y[fold.train])) > 1]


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
