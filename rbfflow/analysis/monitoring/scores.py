"""A table's scores and decisions as counts, and the training table's to set them against."""

from dataclasses import dataclass

import numpy as np

from rbfflow.analysis.intervals import effective_size
from rbfflow.data.arrays import Floats, Ints
from rbfflow.jobs.results import ClassEstimate
from rbfflow.model.model import Model
from rbfflow.model.profile import Shift

# Deciles, and finer at the top, where the rare class is.
_QUANTILES = (*np.arange(1, 10) / 10, 0.95, 0.98)


class ScoreCounts:
    """Sums over rows, from which the shares and the estimates follow.

    Attributes:
        bins: The rows between the `cuts` of the positive class's probability.
        given: The rows that were given each class.
        expected: Each class's probabilities, summed over all rows.
        hits: The same, over the rows that were given that class.
    """

    def __init__(self, model: Model, cuts: Floats) -> None:
        self.model, self.cuts, self.bins = model, cuts, np.zeros(len(cuts) + 1)
        self.given, self.expected, self.hits = np.zeros((3, len(model.labels)))

    def add(
        self, outputs: Floats, amounts: Floats | None = None, weights: Floats | None = None
    ) -> None:
        model, classes = self.model, len(self.given)
        weights = np.ones(len(outputs)) if weights is None else weights
        probabilities = model.calibration.probabilities(outputs)
        winners = model.winners(outputs, amounts)
        own = probabilities[np.arange(len(winners)), winners]
        bins = np.searchsorted(self.cuts, probabilities[:, model.positive])
        self.bins += np.bincount(bins, weights, len(self.bins))
        self.given += np.bincount(winners, weights, classes)
        self.hits += np.bincount(winners, weights * own, classes)
        self.expected += weights @ probabilities

    def estimates(self) -> dict[str, ClassEstimate]:
        sums = zip(self.model.labels, self.given, self.hits, self.expected, strict=True)
        return {
            label: ClassEstimate(
                rate=given / self.given.sum(),
                estimated_precision=hits / given if given else None,
                estimated_recall=hits / expected if expected else None,
            )
            for label, given, hits, expected in sums
        }

    def shifts_from(self, training: "ScoreCounts") -> list[Shift]:
        """Of the probabilities and, unless each row has a cut of its own, of the decisions."""
        decisions = [Shift.between(training.given, self.given)] * (self.model.costs is None)
        return [Shift.between(training.bins, self.bins), *decisions]


@dataclass(frozen=True, eq=False)
class TrainingScores:
    """Outputs for a sample of each class's training rows.

    Attributes:
        weights: They restore the classes' frequencies, and sum to the sample's effective size.
    """

    outputs: Floats
    weights: Floats

    @classmethod
    def of(cls, model: Model, outputs: Floats, y: Ints) -> "TrainingScores":
        weights = np.array(model.info.class_counts)[y] / np.bincount(y)[y]
        return cls(outputs.astype(np.float64), weights * effective_size(weights) / weights.sum())

    def counted(self, model: Model, cuts: Floats) -> ScoreCounts:
        counts = ScoreCounts(model, cuts)
        counts.add(self.outputs, weights=self.weights)
        return counts


def training_scores(model: Model) -> list[TrainingScores]:
    """The held-out scores, then those of the kept rows, as far as the model has them.

    Neither is quite how later rows will score. The first may come from folds' networks, and the
    second are of rows that the network has learned.
    """
    found = []
    if (held_out := model.info.held_out) is not None:
        found.append(TrainingScores.of(model, held_out.outputs, held_out.y))
    if (kept := model.info.kept) is not None:
        outputs = model.network.outputs(kept.encoded(model.encoding))
        found.append(TrainingScores.of(model, outputs, kept.y))
    return found


def score_cuts(model: Model, known: list[TrainingScores]) -> Floats:
    if not known:
        return np.empty(0)
    probability = model.calibration.probabilities(known[0].outputs)[:, model.positive]
    order = np.argsort(probability)
    ranks = known[0].weights[order].cumsum() / known[0].weights.sum()
    # Rows that tie must not be parted by the last digits of their scores.
    return np.unique(probability[order[np.searchsorted(ranks, _QUANTILES)]]) * (1 + 1e-4)
