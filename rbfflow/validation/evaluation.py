"""Evaluate a trained model on a labeled table."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.special import logit

from rbfflow.data.arrays import Ints
from rbfflow.data.dataset import Dataset
from rbfflow.data.errors import InputError, listing
from rbfflow.data.schema import Features
from rbfflow.io.locations import Spread
from rbfflow.io.reading import read_dataset
from rbfflow.io.source import Source
from rbfflow.model.model import Model, for_scoring, is_unanswered
from rbfflow.model.reliance import NO_ANSWER, note_unanswered
from rbfflow.training.training_set import find_class
from rbfflow.validation.comparison import Comparison, compare_on_rows
from rbfflow.validation.fairness import GroupFairness, measure_fairness
from rbfflow.validation.keys import Scoring
from rbfflow.validation.scores import (
    CVScores,
    Metrics,
    Scored,
    choose_metrics,
    predict,
)
from rbfflow.validation.segments import Segment, Segmenting, score_segments

_NOTABLE_SEEN_SHARE = 0.01
# How much the positive class's share of seen rows must exceed the table's to get its own note.
_SEEN_POSITIVE_MARGIN = 0.25
# The edges of the bands by which a large table is sampled.
_LOG_ODDS = np.arange(-12, 5)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A model and a labeled table, checked and ready to score.

    Attributes:
        classes: The model's classes, then those that only the table has.
    """

    model: Model
    dataset: Dataset
    classes: tuple[str, ...]
    positive: int
    metrics: Metrics
    notes: tuple[str, ...]
    by: dict[str, Segmenting]
    protected: dict[str, Segmenting]

    @classmethod
    def prepare(
        cls,
        model: Model,
        dataset: Dataset,
        scoring: Scoring,
        by: dict[str, Segmenting],
        protected: dict[str, Segmenting],
    ) -> "Evaluation":
        """Match the table's classes with the model's, and choose the metrics."""
        unknown = [label for label in dataset.class_counts if label not in model.labels]
        if len(unknown) == len(dataset.class_counts):
            raise InputError(
                f"The column {dataset.y.name!r} holds {listing(unknown)}, but the model's "
                f"classes are {listing(model.labels)}. Name the right column with --target."
            )
        notes = list(dataset.notes)
        if unknown:
            notes.append(f"The model never saw {listing(unknown)}: those rows count as errors.")
        if absent := [label for label in model.labels if label not in dataset.class_counts]:
            notes.append(f"No row is of {listing(absent)}, so the scores leave that class out.")
        if used := [name for name in protected if name in model.schema.features]:
            notes.append(f"The model was trained on the protected {listing(used)}.")
        classes = (*model.labels, *unknown)
        positive = (
            model.positive
            if scoring.positive is None
            else find_class(scoring.positive, np.array(classes))
        )
        metrics = choose_metrics(scoring.metric)
        return cls(model, dataset, classes, positive, metrics, tuple(notes), by, protected)

    @cached_property
    def rows(self) -> Ints:
        """The rows that the model answers, which are those that are scored."""
        return answered_rows(self.model, self.dataset)

    def score(self) -> CVScores:
        rows = self.rows if len(self.rows) < len(self.dataset.y) else slice(None)
        predictions = predict(self.model, self.dataset, rows, self.classes, self.positive)
        return CVScores((Scored.of(predictions, self.metrics),))

    def compare(self, other: Model, name: str) -> list[Comparison]:
        """Compare the model with another, on the rows that both answer."""
        dataset, classes = self.dataset, tuple(dict.fromkeys([*self.classes, *other.labels]))
        if absent := other.schema.lacking(list(dataset.columns)):
            raise InputError(f"{name} needs the columns {listing(absent)}. Add them to the table.")
        rows = self.rows[~other.unanswered(dataset.read_by(other.schema))[self.rows]]
        ours, theirs = (
            predict(model, dataset, rows, classes, self.positive) for model in (self.model, other)
        )
        return compare_on_rows(ours, theirs, name, self.metrics)

    def segments(self, cv_scores: CVScores) -> list[Segment]:
        return score_segments(self.by, self.rows, cv_scores.folds[0].predictions)

    def fairness(self, cv_scores: CVScores) -> list[GroupFairness]:
        return measure_fairness(self.protected, self.rows, cv_scores.folds[0].predictions)


def answered_rows(model: Model, dataset: Dataset) -> Ints:
    """Return the positions of the rows that the model answers, and note how many it does not."""
    empty = model.unanswered(dataset.read_by(model.schema))
    if empty.all():
        raise InputError(f"No row gets an answer: {NO_ANSWER}. Check the table's source.")
    counted = empty * (1 if dataset.stands_for is None else dataset.stands_for)
    label = model.labels[model.positive]
    positive = counted[(dataset.y == label).to_numpy()].sum()
    left_out = f"The scores leave them out, with {positive:,.0f} of {label!r}."
    note_unanswered(counted.sum(), dataset.rows, left_out)
    return np.flatnonzero(~empty)


def read_labeled(
    source: Source, model: Model, password: str | None = None, spread: Spread | None = None
) -> Dataset:
    """Read the table as the model does. Amounts that are no feature are carried as numbers."""
    bands = partial(_bands, for_scoring(model))
    dataset = read_dataset(source, model.input_schema, password, bands, spread)
    if model.costs is None or model.input_schema is model.schema or dataset is source.in_memory:
        return dataset
    amounts = dataset.features[[model.costs.column]]
    return replace(
        dataset,
        schema=model.schema,
        features=dataset.features.drop(columns=amounts.columns),
        carried=dataset.carried.join(amounts),
    )


def training_overlap(model: Model, dataset: Dataset) -> tuple[float | None, list[str]]:
    """Return the share of a table that the model was trained on, and notes if it is notable.

    The share is None if the model does not remember its training rows.
    """
    if model.info.seen is None:
        return None, []
    seen = model.info.seen.rows_in(dataset, model.schema)
    weights = np.ones(len(seen)) if dataset.stands_for is None else dataset.stands_for
    share = float(np.average(seen, weights=weights))
    notable = {"these rows": share} if share >= _NOTABLE_SEEN_SHARE else {}
    # A model of a sampled table has seen few of its rows, but all of the rare ones.
    if (positive := (dataset.y == model.labels[model.positive]).to_numpy()).any():
        positive_share = np.average(seen[positive], weights=weights[positive])
        if positive_share > share + _SEEN_POSITIVE_MARGIN:
            notable["the positive class's rows here"] = positive_share
    return share, [
        f"The model was trained on {part:.0%} of {rows}, so its scores are too high."
        for rows, part in notable.items()
    ]


def _bands(model: Model, columns: Features) -> Ints:
    """Return each row's stratum for sampling: its predicted class and the size of its odds.

    Rows of one class and band are right or wrong together, so the confusion matrix is exact. The
    few common rows that score high, which decide the precision, have bands to themselves.
    """
    features, amounts = model.read(columns)
    outputs = model.outputs(features)
    log_odds = logit(model.calibration.probabilities(outputs)[:, model.positive])
    steps = np.searchsorted(_LOG_ODDS, log_odds)
    winners = np.where(is_unanswered(outputs), len(model.labels), model.winners(outputs, amounts))
    return winners * (len(_LOG_ODDS) + 1) + steps
