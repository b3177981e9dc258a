"""Accumulate the counts and the sample that drift is measured on, one batch at a time."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
from pydantic import BaseModel

from rbfflow.data.arrays import Floats
from rbfflow.data.schema import Features, names_of
from rbfflow.io.reservoir import Reservoir
from rbfflow.model.held_out import ValidationScores
from rbfflow.model.model import Model, is_unanswered
from rbfflow.model.profile import Shift
from rbfflow.validation.significance import effective_size

# Deciles, and finer at the top, where the rare class is.
_QUANTILES = (*np.arange(1, 10) / 10, 0.95, 0.98)
# A share of this many rows is within about 0.003 of the whole table's.
_SAMPLE_ROWS = 20_000
_SAMPLE_CELLS = 4_000_000
_MAX_NEW_CATEGORIES = 100


class ClassEstimate(BaseModel):
    """How often a class is predicted, and the precision and recall that the scores imply.

    Attributes:
        rate: The share of rows that are predicted as the class.
        estimated_precision: The precision to expect, if the probabilities are right.
        estimated_recall: The recall to expect, on the same condition.
    """

    rate: float
    estimated_precision: float | None
    estimated_recall: float | None


class ScoreCounts:
    """Running sums of a model's scores and predictions.

    Attributes:
        bins: The rows between the `edges` of the positive class's probability.
        predicted: The rows that were predicted to be of each class.
        expected: Each class's probabilities, summed over all rows.
        hits: The same, over the rows that were predicted to be of that class.
    """

    def __init__(self, model: Model, edges: Floats) -> None:
        self.model, self.edges, self.bins = model, edges, np.zeros(len(edges) + 1)
        self.predicted, self.expected, self.hits = np.zeros((3, len(model.labels)))

    def add(
        self, outputs: Floats, amounts: Floats | None = None, weights: Floats | None = None
    ) -> None:
        model, classes = self.model, len(self.predicted)
        weights = np.ones(len(outputs)) if weights is None else weights
        probabilities = model.calibration.probabilities(outputs)
        winners = model.winners(outputs, amounts)
        own = probabilities[np.arange(len(winners)), winners]
        bins = np.searchsorted(self.edges, probabilities[:, model.positive])
        self.bins += np.bincount(bins, weights, len(self.bins))
        self.predicted += np.bincount(winners, weights, classes)
        self.hits += np.bincount(winners, weights * own, classes)
        self.expected += weights @ probabilities

    def estimates(self) -> dict[str, ClassEstimate]:
        sums = zip(self.model.labels, self.predicted, self.hits, self.expected, strict=True)
        return {
            label: ClassEstimate(
                rate=predicted / (self.predicted.sum() or 1),
                estimated_precision=hits / predicted if predicted else None,
                estimated_recall=hits / expected if expected else None,
            )
            for label, predicted, hits, expected in sums
        }

    def shifts_from(self, training: "ScoreCounts") -> list[Shift]:
        """Return the shift of the probabilities and that of the predicted classes."""
        shifts = [Shift.between(training.bins, self.bins)]
        # A threshold that depends on amounts cannot be applied to the training scores.
        if self.model.costs is None:
            shifts.append(Shift.between(training.predicted, self.predicted))
        return shifts


class Tally:
    """Running counts over a table's batches. Its size does not grow with the rows.

    Attributes:
        counts: Each feature's rows in the bins of its training histogram.
        new_rows: For each nominal feature, the rows with a category that training never saw.
        new_categories: The commonest of those categories.
        unanswered: The rows that get no answer. They count in the columns, and not in `scores`.
        training: The training table's scores, counted as `scores` are.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.rows, self.unanswered = model, 0, 0
        self.counts = {name: np.zeros(len(h.counts), int) for name, h in model.info.profile.items()}
        self.new_rows = dict.fromkeys(names_of(model.schema.features, "nominal"), 0)
        self.new_categories: dict[str, Counter[str]] = {name: Counter() for name in self.new_rows}
        known = _training_scores(model)
        edges = _bin_edges(model, known[0]) if known else np.empty(0)
        self.training = [_count_training(model, scores, edges) for scores in known]
        self.scores = ScoreCounts(model, edges)
        self._reservoir = Reservoir(min(_SAMPLE_ROWS, _SAMPLE_CELLS // model.encoding.width))
        self._rng = np.random.default_rng(0)

    def add(self, table: object) -> None:
        features, amounts = self.model.read(table)
        if not len(features):
            return
        self.rows += len(features)
        for name, histogram in self.model.info.profile.items():
            self.counts[name] += histogram.count(features.column(name))
        self._add_new_categories(features)
        outputs = self.model.outputs(features)
        answered = ~is_unanswered(outputs)
        self.unanswered += len(answered) - int(answered.sum())
        self.scores.add(outputs[answered], None if amounts is None else amounts[answered])
        self._reservoir.add(
            pd.DataFrame({"key": self._rng.random(len(features))}),
            lambda rows: pd.DataFrame(self.model.encoding.transform_unclipped(features.take(rows))),
        )

    def sample(self) -> Floats:
        """Return a sample of unclipped encoded rows in random order, the same for any batching."""
        rows, tickets = self._reservoir.drawn()
        return rows.to_numpy()[tickets["key"].argsort()]

    def _add_new_categories(self, features: Features) -> None:
        for name, lookup in zip(self.new_rows, self.model.encoding.lookups, strict=True):
            column = features.column(name)
            new = column[lookup.codes(column) > len(lookup.levels)]
            if len(new):
                self.new_rows[name] += len(new)
                found = Counter(new.value_counts().nlargest(_MAX_NEW_CATEGORIES).to_dict())
                merged = self.new_categories[name] + found
                self.new_categories[name] = Counter(dict(merged.most_common(_MAX_NEW_CATEGORIES)))


def _training_scores(model: Model) -> list[ValidationScores]:
    """Return the held-out scores, then the network's own, as far as the model has them.

    Neither is quite how later rows will score. The first may come from the networks of inner folds,
    and the second are of rows that the network has learned.
    """
    found, counts = [], np.array(model.info.class_counts)
    if (held_out := model.info.held_out) is not None:
        # Monitored rows have no weights, so these must not have any either.
        found.append(replace(held_out.widened(), counts=counts, sample_weight=None))
    if (in_sample := model.info.in_sample) is not None:
        found.append(in_sample.widened())
    elif (kept := model.info.kept) is not None:
        outputs = model.network.outputs(kept.encoded(model.encoding))
        found.append(ValidationScores(kept.y, outputs, counts))
    return found


def _bin_edges(model: Model, scores: ValidationScores) -> Floats:
    """Return quantiles of the positive class's probability in training."""
    probability = model.calibration.probabilities(scores.outputs)[:, model.positive]
    edges = np.quantile(probability, _QUANTILES, weights=scores.weights, method="inverted_cdf")
    # Rows that tie must not be separated by the last digits of their scores.
    return np.unique(edges) * (1 + 1e-4)


def _count_training(model: Model, scores: ValidationScores, edges: Floats) -> ScoreCounts:
    """Count training scores, scaled to their effective size so that tests do not overrate them."""
    counts, weights = ScoreCounts(model, edges), scores.weights
    counts.add(scores.outputs, weights=weights * effective_size(weights) / weights.sum())
    return counts
