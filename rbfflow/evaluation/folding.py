"""The folds that a job asks for, checked against the classes that the table has."""

from dataclasses import dataclass

import numpy as np

from rbfflow.core.arrays import Ints
from rbfflow.core.errors import InputError, listing, note
from rbfflow.jobs.kinds import Validation
from rbfflow.learning.examples import Examples
from rbfflow.learning.splits import Fold, holdout, k_folds

_DEFAULT_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Folding:
    """The folds of every repeat, one after the other, and how they were made in words."""

    folds: tuple[Fold, ...]
    repeats: int
    description: str


def make_folds(examples: Examples, validation: Validation, given: tuple[Ints, ...] = ()) -> Folding:
    """`given` is the source's own partition, which serves unless the job asks for another."""
    y, dependence = examples.y, examples.dependence
    rng = np.random.RandomState(validation.seed)
    own = bool(given) and dependence.independent and not (validation.folds or validation.holdout)
    repeats = validation.repeats
    if repeats > 1 and (own or dependence.times is not None):
        # Copies of one split would count as fresh evidence in a standard deviation or a test.
        note("These folds are fixed, by time or by the source, so they were not repeated.")
        repeats = 1
    kind = "stratified" if dependence.independent else "grouped"
    kind = kind if dependence.times is None else "time-ordered"
    if (share := validation.holdout) is not None:
        folds = [fold for _ in range(repeats) for fold in holdout(y, dependence, share, rng)]
    elif own:
        kind, every = "given", np.arange(len(y))
        folds = [Fold(np.setdiff1d(every, rows), rows) for rows in given]
    else:
        count = validation.folds or _DEFAULT_FOLDS
        folds = [fold for _ in range(repeats) for fold in k_folds(y, dependence, count, rng)]
        if 0 < len(folds) < count * repeats:
            note(f"The rows allow only {len(folds) // repeats} of the {count} folds.")
    folds = _usable(folds, examples)
    if share is not None:
        description = f"a {kind} holdout of {share * 100:g}%"
    else:
        count = round(len(folds) / repeats)
        description = f"{count} {kind} fold{'' if count == 1 else 's'}"
    times = f", {repeats} times" if repeats > 1 else ""
    return Folding(tuple(folds), repeats, description + times)


def _usable(folds: list[Fold], examples: Examples) -> list[Fold]:
    def classes_in(rows: Ints) -> Ints:
        return np.bincount(examples.y[rows], minlength=len(examples.classes)).clip(max=1)

    usable = [fold for fold in folds if classes_in(fold.train).sum() > 1]
    held_out = np.array([classes_in(fold.held_out) for fold in usable])
    if not usable or held_out.sum(axis=1).max() < 2:
        raise InputError(_why_unsplittable(examples))
    if len(usable) < len(folds):
        note(f"Left out {len(folds) - len(usable)} folds whose training rows are of one class.")
    labels = np.array(examples.labels)
    if len(never := labels[~held_out.any(axis=0)]):
        note(f"No row of {listing(never)} could be held out, so the scores leave that class out.")
    if len(scarce := labels[held_out.any(axis=0) & ~held_out.all(axis=0)]):
        note(
            f"Some folds hold out no row of {listing(scarce)}. Each fold is scored on the classes "
            "that it has, and left out of a mean where a score is undefined."
        )
    return usable


def _why_unsplittable(examples: Examples) -> str:
    rarest = examples.counts.argmin()
    if examples.dependence.times is not None:
        fix = "It needs rows both early and late in time, further apart than any gap."
    elif examples.dependence.groups is not None:
        fix = "It needs rows in at least two groups."
    else:
        fix = "It needs at least two."
    return (
        "No split leaves two classes on both sides, so nothing can be validated. The class "
        f"{examples.labels[rarest]!r} has {examples.counts[rarest]:,} of the rows. {fix}"
    )
