"""Cross-validate one recipe on one data set: make the folds, then fit and score each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Ints
from rbfflow.data.dataset import Dataset
from rbfflow.data.errors import InputError, listing, note
from rbfflow.data.frames import as_ids
from rbfflow.data.queue import Capacity, capacities, judged_cases, periods_of
from rbfflow.io.writing import write_table
from rbfflow.model.info import ReasonCode
from rbfflow.model.seen import SeenRows
from rbfflow.plugin.arguments import Predictions, take
from rbfflow.training.building import CHOOSING_SHARE
from rbfflow.training.fitting import Fit, Runner, fit, run_directly
from rbfflow.training.plan import Plan
from rbfflow.training.settling import Given, settle_dataset
from rbfflow.training.splits import Dependence, Fold, holdout, k_folds
from rbfflow.training.training_set import TrainingSet
from rbfflow.validation.importance import mean_importance, permutation_importance
from rbfflow.validation.keys import Validation
from rbfflow.validation.scores import (
    CVScores,
    Metrics,
    Scored,
    clusters_of,
    metric_column,
    predict,
)
from rbfflow.validation.segments import Segmenting

_DEFAULT_FOLDS = 5
_NUMBERS = re.compile(r"\d[\d,.]*")
OUT_OF_FOLD = "out_of_fold.csv"


@dataclass(frozen=True, eq=False)
class Folding:
    """The folds of every repeat, one after the other, and a description of them for reports."""

    folds: tuple[Fold, ...]
    repeats: int
    description: str

    @property
    def held_out_ratio(self) -> float:
        """Held-out rows over training rows."""
        folds = self.folds
        return sum(len(fold.held_out) for fold in folds) / sum(len(fold.train) for fold in folds)


@dataclass(frozen=True, eq=False)
class FoldResult:
    """One fold's scores, with the sizes and the time of its fit."""

    scored: Scored
    train_rows: int
    resampled_rows: int
    units: int
    fit_seconds: float
    importance: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """A data set, its folds and a recipe, checked and ready to run."""

    dataset: Dataset
    training_set: TrainingSet
    folding: Folding
    plan: Plan
    metrics: Metrics
    seed: int
    keep_rows: int = 0
    notes: tuple[str, ...] = ()
    by: dict[str, Segmenting] = field(default_factory=dict)
    protected: dict[str, Segmenting] = field(default_factory=dict)
    reason_codes: tuple[ReasonCode, ...] = ()

    def __post_init__(self) -> None:
        self.plan.check_positive(self.training_set)

    @cached_property
    def as_scored(self) -> Dataset:
        return as_scored(self.dataset, self.training_set)

    def run_fold(
        self, index: int, runner: Runner = run_directly, permute: bool = False
    ) -> FoldResult:
        """Fit on the fold's training rows alone, and score on its held-out rows.

        With `permute`, also measure each feature's importance on the held-out rows.
        """
        fold, training_set = self.folding.folds[index], self.training_set
        fitted = fit(training_set.take(fold.train), self.plan, self.seed + 1 + index, runner)

        def score() -> Scored:
            labels, positive = training_set.labels, training_set.positive
            predictions = predict(fitted.model, self.as_scored, fold.held_out, labels, positive)
            scored = Scored.of(predictions, self.metrics)
            if self.plan.needs_held_out or fitted.held_rows_out:
                return scored
            # To spare inner folds, these probabilities were fitted on the training rows.
            return replace(scored, scores=scored.scores | {"brier": None})

        def shuffle() -> dict[str, float]:
            count = len(self.folding.folds)
            return permutation_importance(fitted.model, training_set, fold.held_out, count)

        return FoldResult(
            scored=runner("score", score),
            train_rows=len(fold.train),
            resampled_rows=int(fitted.resampled_counts.sum()),
            units=len(fitted.model.network.units),
            fit_seconds=fitted.seconds,
            importance=runner("permute", shuffle) if permute else {},
        )

    def refit(self, results: Sequence[FoldResult] = (), runner: Runner = run_directly) -> Fit:
        """Fit the final model on all rows. RBFClassifier makes the same one from the same seed."""
        plan = replace(self.plan, calibrates=True)
        fitted = fit(self.training_set, plan, self.seed, runner, self.keep_rows)
        seen = SeenRows.of(self.dataset, self.training_set.features)
        importance = mean_importance([result.importance for result in results])
        info = replace(
            fitted.model.info,
            seen=seen,
            importance=importance,
            reason_codes=self.reason_codes,
            capacities=self._capacities(results),
        )
        return replace(fitted, model=replace(fitted.model, info=info))

    def _capacities(self, results: Sequence[FoldResult]) -> tuple[Capacity, ...]:
        """Measure daily capacities, if the folds held out whole days of the table."""
        dependence, clock = self.training_set.dependence, self.dataset.schema.time
        whole_days = dependence.times is not None and dependence.groups is None
        if not (results and whole_days and clock and clock.dates):
            return ()
        rows, held_out = pooled(self, self.score_folds(list(results)))
        days = periods_of(self.dataset.columns[[clock.column]].iloc[rows], "day", clock)
        scores, hits = (
            held_out.probabilities[:, held_out.positive],
            held_out.truth == held_out.positive,
        )
        return capacities(judged_cases(scores, hits, held_out.stands_for, days))

    def all_notes(self, of_folds: list[str], of_refit: list[str]) -> list[str]:
        """Merge the notes. A fold's is dropped if it differs from another only in its numbers."""
        by_wording = {_NUMBERS.sub("", text): text for text in of_refit}
        for text in of_folds:
            by_wording.setdefault(_NUMBERS.sub("", text), f"In a fold: {text}")
        return [*self.notes, *by_wording.values()]

    def score_folds(self, results: list[FoldResult]) -> CVScores:
        return CVScores(tuple(result.scored for result in results), self.folding.repeats)


def as_scored(dataset: Dataset, training_set: TrainingSet) -> Dataset:
    """Return the data set as the folds' fits are scored on it."""
    if not training_set.dependence.fading:
        return dataset
    return replace(dataset, features=training_set.dependence.as_scored(dataset.features))


def split(
    dataset: Dataset, validation: Validation, positive: str | None
) -> tuple[Dataset, TrainingSet, Folding]:
    """Settle how the rows depend on each other, and make their folds.

    The source's own partition is used, and nothing is guessed, unless the job asks for folds or a
    holdout, or names groups or times.
    """
    own = () if validation.folds or validation.holdout else dataset.folds
    given = Given(
        gap=validation.gap,
        labels_as_of=validation.labels_as_of,
        split="random" if own else validation.split,
        positive=positive,
    )
    dataset, training_set = settle_dataset(dataset, given)
    if own and training_set.dependence.independent:
        dependence = Dependence(reason="Split as the source's own folds are.")
        training_set = replace(training_set, dependence=dependence)
    return dataset, training_set, make_folds(training_set, validation, own)


def make_folds(
    training_set: TrainingSet, validation: Validation, given: tuple[Ints, ...] = ()
) -> Folding:
    """Make the folds that the job asks for, or use those `given` as each one's held-out rows."""
    y, dependence = training_set.y, training_set.dependence
    rng = np.random.RandomState(validation.seed)
    use_given = bool(given) and dependence.independent
    repeats = validation.repeats
    if repeats > 1 and (use_given or dependence.times is not None):
        # Copies of one split would count as fresh evidence in a standard deviation or a test.
        note("These folds are fixed, by time or by the source, so they were not repeated.")
        repeats = 1
    if dependence.times is not None:
        kind = "time-ordered" if dependence.groups is None else "time-ordered, grouped"
    else:
        kind = "stratified" if dependence.independent else "grouped"
    if (share := validation.holdout) is not None:
        folds = [fold for _ in range(repeats) for fold in holdout(y, dependence, share, rng)]
    elif use_given:
        kind, every = "given", np.arange(len(y))
        folds = [Fold(np.setdiff1d(every, rows), rows) for rows in given]
    else:
        count = validation.folds or _DEFAULT_FOLDS
        chosen_on = CHOOSING_SHARE if training_set.schema.history else 0
        folds = [f for _ in range(repeats) for f in k_folds(y, dependence, count, rng, chosen_on)]
        if 0 < len(folds) < count * repeats:
            note(f"The rows allow only {len(folds) // repeats} of the {count} folds.")
    folds = _usable_folds(folds, training_set)
    if share is not None:
        description = f"a {kind} holdout of {share * 100:g}%"
    else:
        count = round(len(folds) / repeats)
        description = f"{count} {kind} fold{'' if count == 1 else 's'}"
    times = f", {repeats} times" if repeats > 1 else ""
    return Folding(tuple(folds), repeats, description + times)


def fold_table(results: list[FoldResult]) -> pd.DataFrame:
    """Tabulate the folds, one a row: its sizes, its time and its scores."""
    rows = []
    for number, result in enumerate(results, start=1):
        facts = {
            "fold": number,
            "train_rows": result.train_rows,
            "resampled_rows": result.resampled_rows,
            "held_out_rows": len(result.scored.predictions.truth),
            "units": result.units,
            "fit_seconds": result.fit_seconds,
        }
        scores = {metric_column(name, facts): v for name, v in result.scored.scores.items()}
        rows.append({**facts, **scores})
    return pd.DataFrame(rows)


def pooled(cv: CrossValidation, cv_scores: CVScores) -> tuple[Ints, Predictions]:
    """Return the rows that were held out, and the first prediction of each across repeats."""
    held_out = np.concatenate([fold.held_out for fold in cv.folding.folds])
    rows, first = np.unique(held_out, return_index=True)
    folds = [fold.predictions for fold in cv_scores.folds]
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(fold, name) for fold in folds])[first]
        for name in ("truth", "predicted", "scores", "probabilities", "sample_weight", "stands_for")
        if getattr(folds[0], name) is not None
    }
    arrays["clusters"] = clusters_of(cv.dataset, rows)
    return rows, replace(folds[0], **arrays)


def save_out_of_fold(cv: CrossValidation, cv_scores: CVScores, folder: Path) -> None:
    """Write every fold's held-out predictions to out_of_fold.csv.

    The column `row` counts the table's labeled rows from 1. A copy has its original's
    prediction. The id columns come last.
    """
    labels, ids = cv_scores.classes, as_ids(cv.dataset.carried[[*cv.dataset.schema.ids]])
    sample = cv.dataset.sample

    def table(index: int) -> pd.DataFrame:
        rows, predictions = cv.folding.folds[index].held_out, cv_scores.folds[index].predictions
        if (copies := cv.training_set.dependence.copies) is not None:
            places = pd.Index(copies[rows]).get_indexer(copies)
            rows = np.flatnonzero(places >= 0)
            blank = pd.DataFrame(index=range(len(predictions.truth)))
            predictions = take(replace(predictions, columns=blank), places[rows])
        own = {
            "row": cv.dataset.table_rows[rows] + 1,
            "fold": index + 1,
            "actual": pd.Categorical.from_codes(predictions.truth, labels),
            "prediction": pd.Categorical.from_codes(predictions.predicted, labels),
        }
        own |= {f"probability_{k}": predictions.probabilities[:, n] for n, k in enumerate(labels)}
        if sample is not None:
            own["stands_for"] = sample.stands_for[rows]
        theirs = {f"{n}_id" if n in own else n: ids[n].array[rows] for n in ids}
        return pd.DataFrame(own | theirs)

    write_table(map(table, range(len(cv_scores.folds))), folder / OUT_OF_FOLD)


def _usable_folds(folds: list[Fold], training_set: TrainingSet) -> list[Fold]:
    """Drop the folds that train on one class only, and note the classes that go unscored."""

    def classes_in(rows: Ints) -> Ints:
        return np.bincount(training_set.y[rows], minlength=len(training_set.classes)).clip(max=1)

    usable = [fold for fold in folds if classes_in(fold.train).sum() > 1]
    held_out = np.array([classes_in(fold.held_out) for fold in usable])
    if not usable or held_out.sum(axis=1).max() < 2:
        raise InputError(_why_unsplittable(training_set))
    if len(usable) < len(folds):
        note(f"Left out {len(folds) - len(usable)} folds whose training rows are of one class.")
    labels = np.array(training_set.labels)
    if len(never := labels[~held_out.any(axis=0)]):
        note(f"No row of {listing(never)} could be held out, so the scores leave that class out.")
    if len(scarce := labels[held_out.any(axis=0) & ~held_out.all(axis=0)]):
        note(
            f"Some folds hold out no row of {listing(scarce)}. Each fold is scored on the classes "
            "that it has, and left out of a mean where a score is undefined."
        )
    return usable


def _why_unsplittable(training_set: TrainingSet) -> str:
    rarest = training_set.counts.argmin()
    if training_set.dependence.times is not None:
        fix = "It needs rows both early and late in time, further apart than any gap."
    elif training_set.dependence.groups is not None:
        fix = "It needs rows in at least two groups."
    else:
        fix = "It needs at least two."
    return (
        "No split leaves two classes on both sides, so nothing can be validated. The class "
        f"{training_set.labels[rarest]!r} has {training_set.counts[rarest]:,} of the rows. {fix}"
    )
